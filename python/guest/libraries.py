"""Configures libraries when they are first imported."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from random import Random
    from types import ModuleType
    from typing import Any

    from .charts import Charts

PANDAS_DISPLAY = {"display.max_columns": None, "display.expand_frame_repr": False, "display.max_colwidth": 200}


class Libraries:
    """An import hook that seeds random numbers, widens tables and sets up charts."""

    def __init__(self) -> None:
        self.hooks: dict[str, Callable[[Any], object]] = {}
        self.seed: int | None = None
        self.entropy: Random | None = None  # of the numpy generators that get no seed
        sys.meta_path.insert(0, self)
        self.charts: Charts | None = None
        self.after_import("matplotlib.figure", self.configure_figures)
        self.after_import("matplotlib.pyplot", self.configure_pyplot)

    def after_import(self, name: str, hook: Callable[[Any], object]) -> None:
        if name in sys.modules:
            hook(sys.modules[name])
        else:
            self.hooks[name] = hook

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.hooks:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_configure(module: ModuleType) -> None:
                execute(module)
                self.hooks.pop(name, id)(module)

            spec.loader.exec_module = execute_and_configure
        return spec  # type: ignore[no-any-return]

    def set_seed(self, seed: int) -> None:
        """Makes a replay draw the same random numbers."""
        self.seed = seed
        self.after_import("random", lambda module: module.seed(seed))
        self.after_import("numpy.random", self.seed_numpy)

    def seed_numpy(self, module: Any) -> None:
        import random

        module.seed(self.seed)
        create_generator = module.default_rng

        def default_rng(seed: Any = None) -> Any:
            self.entropy = self.entropy or random.Random(self.seed)
            return create_generator(self.entropy.getrandbits(128) if seed is None else seed)

        default_rng.__module__, default_rng.__qualname__ = module.__name__, "default_rng"
        module.default_rng = default_rng

    def configure_figures(self, module: Any) -> None:
        from .charts import Charts  # only now, since most runs draw nothing

        self.charts = Charts(module.Figure)

    def configure_pyplot(self, pyplot: Any) -> None:
        if self.charts:  # pyplot imports matplotlib.figure
            self.charts.configure_pyplot(pyplot)

    def widen_tables(self) -> None:
        self.after_import("pandas", configure_pandas)


def ignore_archive_owners(tarfile: Any) -> None:
    """Makes root extract as other users do. After a failed chown, tarfile would not set a file's mode and times."""
    if hasattr(tarfile, "TarFile"):  # the workspace may have a module of this name
        tarfile.TarFile.chown = lambda *_, **__: None


def configure_pandas(pandas: Any) -> None:
    if hasattr(pandas, "set_option"):  # the workspace may have a module of this name
        for option, value in PANDAS_DISPLAY.items():
            pandas.set_option(option, value)
