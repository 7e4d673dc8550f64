"""Finds the changes that blocks made to imported modules, so that a snapshot can restore or name them.

The globals of a workspace module are compared with their values after its import. A library changes its own globals,
as caches, so there only the targets of the blocks' assignments count.
"""

from __future__ import annotations

import ast
import importlib
import os
import pickle
import sys
from collections import deque
from contextlib import suppress
from types import ModuleType, SimpleNamespace

from .modulestate import suppress_warnings
from .pickling import LimitedWriter, format_qualified_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from typing import Any

    from .modules import WorkspaceModules

    # A module's name, or in a target a variable's, and then steps: an attribute's name or a 1-tuple with an item's key.
    Path = tuple[Any, ...]

MAX_FINGERPRINT_BYTES = 256 << 10
COMPUTED_STEP = ()  # an attribute or an item whose name is not a constant
ABSENT, UNKNOWN = object(), object()


def parse_target(node: ast.expr) -> Path | None:
    """Returns None unless node is a chain of attributes and items of a variable."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if not isinstance(node, (ast.Attribute, ast.Subscript)) or not (owner := parse_target(node.value)):
        return None
    if isinstance(node, ast.Attribute):
        return *owner, node.attr
    return *owner, (node.slice.value,) if isinstance(node.slice, ast.Constant) else COMPUTED_STEP


def parse_assignment(node: ast.AST) -> Path | None:
    """Returns the target that node assigns or deletes, unless that is a plain variable."""
    if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
        return parse_target(node)
    is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("setattr", "delattr")
    arguments = getattr(node, "args", []) if is_call else []
    if len(arguments) < 2 or not (owner := parse_target(arguments[0])):
        return None
    return *owner, str(arguments[1].value) if isinstance(arguments[1], ast.Constant) else COMPUTED_STEP


def format_path(path: Path) -> str:
    steps = (f".{step}" if isinstance(step, str) else f"[{step[0]!r}]" if step else "[...]" for step in path[1:])
    return f"{path[0]}{''.join(steps)}"


def get_member(owner: Any, step: Any) -> Any:
    """Returns ABSENT if owner lacks the member, and UNKNOWN if it cannot be read without side effects."""
    if isinstance(step, str):
        is_namespace = isinstance(owner, (type, ModuleType))
        return vars(owner).get(step, ABSENT) if is_namespace else getattr(owner, step, ABSENT)
    if step and isinstance(owner, dict):
        return owner.get(step[0], ABSENT)
    return owner[step[0]] if step and isinstance(owner, list) else UNKNOWN


def get_value(path: Path) -> Any:
    """Is like get_member, for a path from a module."""
    value = sys.modules.get(path[0], ABSENT)
    try:
        for index, step in enumerate(path[1:], 2):
            if value is ABSENT or value is UNKNOWN:
                break
            is_owner = index < len(path) and isinstance(step, str)  # which may be inherited, or loaded lazily
            value = getattr(value, step, ABSENT) if is_owner else get_member(value, step)
    except Exception:
        return UNKNOWN
    return value


def set_value(path: Path, value: Any) -> None:
    """Deletes the member if value is ABSENT."""
    if get_value(path) is value:
        return
    owner, step = get_owner(path), path[-1]
    if isinstance(step, str) and value is ABSENT:
        delattr(owner, step)
    elif isinstance(step, str):
        setattr(owner, step, value)
    elif value is ABSENT:
        del owner[step[0]]
    else:
        owner[step[0]] = value


def get_owner(path: Path) -> Any:
    owner: Any = sys.modules[path[0]]
    for step in path[1:-1]:
        owner = getattr(owner, step) if isinstance(step, str) else owner[step[0]]
    return owner


def update_in_place(target: Any, source: Any) -> bool:
    """Gives target the content of source if it can, so that every reference to target sees it."""
    if type(target) is not type(source):
        return False
    if target is source:
        return True
    if type(target) is list:
        target[:] = source
        return True
    if not isinstance(target, (dict, set)):
        create_instance: object = type(target).__new__
        if create_instance is not object.__new__ or not hasattr(target, "__dict__"):
            return False
        target, source = vars(target), vars(source)
    content = list(source.items()) if isinstance(source, dict) else list(source)
    target.clear()
    if isinstance(target, set):
        target.update(content)
    else:
        for key, value in content:  # Counter.update would count the pairs
            target[key] = value
    return True


def has_type(value: Any, kinds: type | tuple[type, ...]) -> bool:
    """Is like isinstance, which would make a lazy proxy evaluate itself."""
    return issubclass(type(value), kinds)


def is_comparable(value: Any, workspace_modules: Collection[str]) -> bool:
    """Reports whether value is a container, or an instance of a class of the workspace."""
    is_own_instance = type(value).__module__ in workspace_modules and not has_type(value, type)
    return is_own_instance or has_type(value, dict) or type(value) in (list, set, bytearray, deque, SimpleNamespace)


class FingerprintPickler(pickle.Pickler):
    """Writes the content of what is comparable, and the identity of the rest. It calls no method of a user's class."""

    workspace_modules: Collection[str]

    def reducer_override(self, value: Any) -> Any:
        if value is int:
            return NotImplemented
        content = None
        if has_type(value, dict):
            content = list(dict.items(value))
        elif type(value) is deque:
            content = list(value)
        elif is_comparable(value, self.workspace_modules):
            with suppress(AttributeError):  # it has slots
                content = object.__getattribute__(value, "__dict__")
        return int, (id(value),), content


def compute_fingerprint(value: Any, workspace_modules: Collection[str]) -> int | None:
    """Returns a hash of the content of value, or None if it is not comparable or is too large."""
    if not is_comparable(value, workspace_modules):
        return None
    chunks: list[bytes] = []
    writer: Any = LimitedWriter(lambda view: chunks.append(bytes(view)), MAX_FINGERPRINT_BYTES)
    pickler = FingerprintPickler(writer, protocol=5)
    pickler.workspace_modules = workspace_modules
    try:
        pickler.dump(value)
    except Exception:
        return None
    return hash(b"".join(chunks))


def list_globals(module: ModuleType) -> dict[str, Any]:
    items = list(vars(module).items())
    return {k: v for k, v in items if isinstance(k, str) and not k.startswith("__") and not has_type(v, ModuleType)}


class ModuleAttributes:
    def __init__(self, namespace: dict[str, Any], modules: WorkspaceModules) -> None:
        self.namespace, self.modules = namespace, modules
        self.targets: dict[Path, None] = {}  # of the blocks' assignments
        self.imported: dict[str, Path] = {}  # what each name in an import statement stands for
        self.originals: dict[Path, Any] = {}  # the value at each resolved target before its assignment
        # For each workspace module, the value and the fingerprint of each global after its import.
        self.baselines: dict[str, dict[str, tuple[Any, int | None]]] = {}
        modules.on_import = self.note_import

    def note_import(self, module: ModuleType) -> None:
        items = list_globals(module).items()
        self.baselines[module.__name__] = {k: (v, compute_fingerprint(v, self.modules.loaded)) for k, v in items}
        self.originals = {path: value for path, value in self.originals.items() if path[0] != module.__name__}

    def note_nodes(self, nodes: list[ast.AST]) -> None:
        """Takes the nodes of a block that is about to execute."""
        self.note_resolved_targets()
        targets: dict[Path, None] = {}
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    package = alias.name.partition(".")[0]
                    self.imported[alias.asname or package] = (alias.name if alias.asname else package,)
            elif isinstance(node, ast.ImportFrom) and node.module:
                self.imported.update({alias.asname or alias.name: (node.module, alias.name) for alias in node.names})
            elif target := parse_assignment(node):
                targets[target] = None
        self.targets |= targets
        self.note_originals(targets)

    def note_resolved_targets(self) -> None:
        """Adds the targets whose modules were imported by the block that assigned them."""
        for path in self.resolve_targets(self.targets):
            self.originals.setdefault(path, UNKNOWN)

    def note_originals(self, targets: dict[Path, None]) -> None:
        for path in self.resolve_targets(targets):
            with suppress_warnings():
                self.originals.setdefault(path, get_value(path))

    def resolve_targets(self, targets: dict[Path, None]) -> Iterator[Path]:
        """Yields the path from a module of each target that has one."""
        for name, *steps in list(targets):
            root, source = self.namespace.get(name, ABSENT), self.imported.get(name)
            if has_type(root, ModuleType):
                source = (getattr(root, "__name__", ""),)
            elif has_type(root, type) and root.__module__ != "__main__":
                source = root.__module__, *root.__qualname__.split(".")
            if source and source[0] in sys.modules and (root is ABSENT or root is get_value(source)):
                yield *source, *(steps[: steps.index(COMPUTED_STEP) + 1] if COMPUTED_STEP in steps else steps)

    def list_changed_globals(self) -> Iterator[tuple[Path, bool]]:
        """Yields each changed global of the workspace's modules, and whether it is still the same object."""
        for module_name, baseline in list(self.baselines.items()):
            if (module := sys.modules.get(module_name)) is None:
                continue
            current = list_globals(module)
            for name in {**baseline, **current}:
                (original, fingerprint), value = baseline.get(name, (ABSENT, None)), current.get(name, ABSENT)
                if value is not original:
                    yield (module_name, name), False
                elif fingerprint is not None and compute_fingerprint(value, self.modules.loaded) != fingerprint:
                    yield (module_name, name), True

    def is_saved_otherwise(self, path: Path, changed_globals: dict[Path, bool]) -> bool:
        """Reports whether another part of the snapshot has the value at path."""
        if path[0] in self.baselines:
            fingerprint = self.baselines[path[0]].get(path[1], (ABSENT, None))[1]
            is_compared = fingerprint is not None and is_comparable(get_value(path[:-1]), self.modules.loaded)
            return len(path) == 2 or path[:2] in changed_globals or is_compared
        saved = os.environ, sys.path, getattr(sys.modules.get("matplotlib"), "rcParams", None)
        return any(value is other for value in (get_value(path), get_value(path[:-1])) for other in saved if other)

    def get_source_version(self, module_name: str) -> Any:
        """Returns the size and the modification time of a workspace module's file, and None for a library."""
        stamp = self.modules.loaded.get(module_name, ("", None))[1]
        return stamp and stamp[1:3]

    def capture(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
        """Returns plain data for apply, the values to pickle like variables, and the changes that cannot be saved."""
        self.note_resolved_targets()
        paths = dict(self.list_changed_globals())
        for path, original in list(self.originals.items()):
            value = get_value(path)
            # An augmented assignment changes a container in place.
            may_differ = original is UNKNOWN or value is not original or type(value) in (list, set, dict)
            if may_differ and not self.is_saved_otherwise(path, paths):
                paths[path] = value is original
        changes, values, lost = {}, {}, {}
        for path, is_in_place in paths.items():
            name, value = format_path(path), get_value(path)
            if value is UNKNOWN or is_decorated_in_place(path, value):
                lost[name] = "the changes to it"
                continue
            changes[name] = path, self.get_source_version(path[0]), is_in_place, value is ABSENT
            if value is not ABSENT:
                values[name] = value
        # A target that is reported as lost now must not be reported again after the restore.
        targets = [t for t in self.targets if not any(format_path(p) in lost for p in self.resolve_targets({t: None}))]
        state = {"changes": changes, "aliases": self.list_aliases(), "targets": targets, "imported": self.imported}
        return state, values, lost

    def list_aliases(self) -> dict[str, tuple[Path, Any]]:
        """Returns the variables that are data of a module, of which a pickle has only a copy."""
        paths: dict[int, Path] = {}
        for module_name, baseline in self.baselines.items():
            for name, (value, fingerprint) in baseline.items():
                current = get_value((module_name, name))
                if fingerprint is not None or current is not value:
                    paths[id(current)] = module_name, name
        for path in self.imported.values():
            if len(path) == 2 and path[0] not in self.baselines:
                paths[id(get_value(path))] = path
        immutable = str, bytes, int, float, type(None)  # which unrelated variables may share
        names = [(k, id(v)) for k, v in list(self.namespace.items()) if id(v) in paths and not has_type(v, immutable)]
        return {name: (paths[key], self.get_source_version(paths[key][0])) for name, key in names}

    def apply(self, state: dict[str, Any], values: dict[str, Any]) -> dict[str, str]:
        """Is called once the variables are loaded. Returns the changes that it could not make, each with the reason."""
        self.targets, self.imported, lost = dict.fromkeys(state["targets"]), state["imported"], {}
        self.note_originals(self.targets)
        for name, (path, version, is_in_place, is_deleted) in state["changes"].items():
            if not is_deleted and name not in values:  # it is already listed as lost
                continue
            try:
                if not self.import_version(path[0], version):
                    lost[name] = "its module has changed"
                    continue
                value, original = values.get(name, ABSENT), get_value(path)
                self.originals.setdefault(path, original)
                if not (is_in_place and update_in_place(original, value)):
                    set_value(path, value)
            except Exception as error:
                lost[name] = type(error).__name__
        for name, (path, version) in state["aliases"].items():
            with suppress(Exception):  # the variable keeps its copy
                if self.import_version(path[0], version) and type(get_value(path)) is type(self.namespace[name]):
                    self.namespace[name] = get_value(path)
        return lost

    def import_version(self, module_name: str, version: Any) -> bool:
        """Imports a module, and reports whether its source has that version."""
        importlib.import_module(module_name)
        return bool(self.get_source_version(module_name) == version)


def is_decorated_in_place(path: Path, value: Any) -> bool:
    """Reports whether value is a library's wrapper of the function at path, which would be pickled as that function."""
    with suppress(Exception):  # a proxy may raise
        if callable(value) and getattr(value, "__globals__", {}).get("__name__") != "__main__":
            return hasattr(value, "__wrapped__") and format_qualified_name(value) == format_path(path)
    return False
