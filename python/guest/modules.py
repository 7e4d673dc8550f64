"""Imports the workspace's own modules, and never leaves an outdated one in use without saying so."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from types import FunctionType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any


def get_stamp(path: str) -> tuple[int, ...] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


class WorkspaceModules:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace, self.root = namespace, os.getcwd()
        self.library_paths = tuple(os.path.join(path, "") for path in sys.path if "-packages" in path)
        self.loaded: dict[str, tuple[str, tuple[int, ...] | None]] = {}  # the path and stamp of each module
        self.on_import: Callable[[ModuleType], None] = lambda _: None
        loaded, modules = self.loaded, self

        class Loader(SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:
                """Ignores cached bytecode, which misses an edit within the same second."""
                loaded[fullname] = self.path, get_stamp(self.path)
                return self.source_to_code(self.get_data(self.path), self.path)

            def exec_module(self, module: ModuleType) -> None:
                super().exec_module(module)
                modules.on_import(module)

        self.loader = Loader
        sys.path_hooks.insert(0, self.create_finder)
        for path in [path for path in sys.path_importer_cache if self.contains(path)]:  # editable installs
            del sys.path_importer_cache[path]
        sys.path.insert(0, self.root)

    def contains(self, path: str) -> bool:
        directory = os.path.join(os.path.abspath(path), "")
        return directory.startswith(os.path.join(self.root, "")) and not directory.startswith(self.library_paths)

    def create_finder(self, path: str) -> FileFinder:
        if not self.contains(path) or not os.path.isdir(path or "."):
            raise ImportError(f"{path} is not a directory of the workspace")
        machinery = importlib.machinery
        return FileFinder(path, (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES), (self.loader, [".py"]))

    def list_outdated(self) -> list[str]:
        """Returns the files that have changed since their modules were imported."""
        imported = (entry for name, entry in list(self.loaded.items()) if name in sys.modules)
        return [os.path.relpath(path, self.root) for path, stamp in imported if get_stamp(path) != stamp]

    def reload_outdated(self) -> list[str]:
        """Imports the workspace's modules again if one has changed, and returns notes for the model."""
        outdated = self.list_outdated()
        if not outdated:
            return []
        # All of them, because a module keeps what it imported from another.
        old = {name: sys.modules.pop(name) for name in self.loaded if name in sys.modules}
        self.loaded.clear()
        importlib.invalidate_caches()
        notes = [f"Reloaded {', '.join(outdated)}, which had changed. Values made earlier keep the old definitions."]
        for name, value in list(self.namespace.items()):
            if isinstance(value, ModuleType) and old.get(value.__name__) is value:
                module_name, attribute = value.__name__, None
            elif isinstance(value, (type, FunctionType)) and value.__module__ in old:
                module_name, attribute = value.__module__, value.__name__
                if getattr(old[module_name], attribute, None) is not value:
                    continue
            else:
                continue
            try:
                module = importlib.import_module(module_name)
                self.namespace[name] = getattr(module, attribute) if attribute else module
                for submodule in old if attribute is None else ():
                    if submodule.startswith(module_name + "."):
                        importlib.import_module(submodule)
            except Exception as error:
                del self.namespace[name]
                notes.append(f"{name} is now undefined: {type(error).__name__}: {error}")
        return notes
