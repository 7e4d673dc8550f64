"""Saves and restores the state that a block can leave outside its variables."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from contextlib import contextmanager
from itertools import islice

from .loggers import get_logging_state, set_logging_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from .libraries import Libraries

MAX_LISTED_FILES = 10


@contextmanager
def suppress_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def walk_options(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the key and the value of each option under group, which is pandas.options or a part of it."""
    for name in dir(group):
        value = getattr(group, name)
        if type(value) is type(group):
            yield from walk_options(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def get_pandas_options(pandas: Any) -> dict[str, Any]:
    with suppress_warnings():
        return dict(walk_options(pandas.options))


def set_pandas_options(pandas: Any, options: dict[str, Any]) -> None:
    with suppress_warnings():
        for key, value in walk_options(pandas.options):
            if options.get(key, value) != value:
                pandas.set_option(key, options[key])


def get_changed_rc_params(matplotlib: Any) -> dict[str, Any]:
    params, defaults = matplotlib.rcParams, matplotlib.rcParamsOrig
    return {key: params[key] for key in params if key != "backend" and params[key] != defaults[key]}


def set_warning_filters(module: Any, filters: list[Any]) -> None:
    module.resetwarnings()
    module.filters[:] = filters


def walk_visible_files(root: str) -> Iterator[str]:
    """Yields the relative paths of the regular files under root, except dot files, where libraries keep caches."""
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths = (os.path.join(directory, name) for name in sorted(names) if not name.startswith("."))
        yield from (os.path.relpath(path, root) for path in paths if os.path.isfile(path))


# For each module that has state: how to get it, and how to set it.
ACCESSORS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], object]]] = {
    "random": (lambda m: m.getstate(), lambda m, state: m.setstate(state)),
    "decimal": (lambda m: m.getcontext(), lambda m, context: m.setcontext(context)),
    "sys": (lambda m: m.getrecursionlimit(), lambda m, limit: m.setrecursionlimit(limit)),
    "numpy": (lambda m: m.get_printoptions(), lambda m, options: m.set_printoptions(**options)),
    "numpy.random": (lambda m: m.get_state(), lambda m, state: m.set_state(state)),
    "pandas": (get_pandas_options, set_pandas_options),
    "matplotlib": (get_changed_rc_params, lambda m, params: m.rcParams.update(params)),
    "logging": (get_logging_state, set_logging_state),
    "warnings": (lambda m: list(m.filters), set_warning_filters),
}


class ModuleState:
    def __init__(self, libraries: Libraries, workspace: str) -> None:
        self.libraries, self.workspace = libraries, workspace
        self.initial_path, self.initial_environment = list(sys.path), dict(os.environ)
        self.imports: dict[str, None] = {}  # the modules that the blocks named, in order

    def capture_process(self) -> dict[str, Any]:
        """Returns plain data, which must be applied before any variable is loaded."""
        try:
            directory = os.path.relpath(os.getcwd(), self.workspace)
        except OSError:  # it was deleted
            directory = "."
        return {
            "directory": directory,
            "path": [(i, entry) for i, entry in enumerate(sys.path) if entry not in self.initial_path],
            "environment": {k: v for k, v in os.environ.items() if self.initial_environment.get(k) != v},
            "imports": [name for name in self.imports if name in sys.modules],
            "seed": self.libraries.seed,
        }

    def apply_process(self, state: dict[str, Any]) -> list[str]:
        """Returns a description of each part that could not be applied."""
        failures = []
        self.libraries.set_seed(state["seed"])
        os.environ.update(state["environment"])
        for index, entry in state["path"]:
            sys.path.insert(index, entry)
        try:
            os.chdir(os.path.join(self.workspace, state["directory"]))
        except OSError:
            failures.append("the working directory")
        for name in state["imports"]:
            try:
                importlib.import_module(name)
                self.imports[name] = None
            except Exception:
                failures.append(f"the import of {name}")
        return failures

    def describe_temporary_files(self) -> dict[str, str]:
        """Returns the entry for them among what a snapshot lacks, if there are any."""
        names = list(islice(walk_visible_files(self.initial_environment["TMPDIR"]), MAX_LISTED_FILES + 1))
        names[MAX_LISTED_FILES:] = ["and more"] if len(names) > MAX_LISTED_FILES else []
        listing = os.fsencode(", ".join(names)).decode(errors="replace")
        return {"the files in the temporary directory": listing} if names else {}

    def capture_modules(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Returns values to pickle like variables, by names that no variable can have, and those that it lacks."""
        state, lost = {"<numpy entropy>": self.libraries.entropy}, {}
        for name, (get_state, _) in ACCESSORS.items():
            module = sys.modules.get(name)
            if module is not None and not str(getattr(module, "__file__", "")).startswith(f"{self.workspace}/{name}"):
                try:
                    state[f"<{name}>"] = get_state(module)
                except Exception as error:
                    lost[f"<{name}>"] = type(error).__name__
        return state, lost

    def apply_module(self, key: str, state: Any) -> None:
        if key == "<numpy entropy>":
            self.libraries.entropy = state
        else:
            ACCESSORS[key[1:-1]][1](importlib.import_module(key[1:-1]), state)
