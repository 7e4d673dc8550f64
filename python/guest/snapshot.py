"""Writes the interpreter's state to a file, and restores it.

The file is a sequence of pickles that share one memo, so that aliases survive: a header, then one per variable.
"""

from __future__ import annotations

import ast
import gc
import os
import pickle
import sys
from contextlib import contextmanager, suppress

from .attributes import ModuleAttributes
from .modulestate import ModuleState, suppress_warnings
from .pickling import (
    ClassSources,
    CloudpickleRequired,
    LimitedWriter,
    Missing,
    SizeLimitError,
    Unpickler,
    create_pickler,
    has_cloudpickle,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .interpreter import Interpreter

FORMAT_VERSION = 1
BUFFER_BYTES = 1 << 16


@contextmanager
def suppress_collection() -> Iterator[None]:
    """Disables garbage collection, which makes pickling many small objects several times slower."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def list_variables(namespace: dict[str, Any]) -> dict[str, Any]:
    items = list(namespace.items())
    return {k: v for k, v in items if isinstance(k, str) and not (k.startswith("__") and k.endswith("__"))}


class Snapshots:
    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter, self.namespace = interpreter, interpreter.namespace
        self.module_state = ModuleState(interpreter.libraries, interpreter.modules.root)
        self.attributes = ModuleAttributes(self.namespace, interpreter.modules)
        self.attribute_state: dict[str, Any] = {}  # of the snapshot that is being written
        self.class_sources = ClassSources()
        self.use_cloudpickle = False
        self.failed_before: set[str] = set()
        interpreter.on_parse = self.note_block

    def note_block(self, tree: ast.Module, source: str) -> None:
        self.class_sources.resolve()
        self.class_sources.note_block(tree, source)
        nodes = list(ast.walk(tree))
        self.attributes.note_nodes(nodes)
        for node in nodes:
            if isinstance(node, ast.Import):
                self.module_state.imports.update(dict.fromkeys(alias.name for alias in node.names))
            elif isinstance(node, ast.ImportFrom) and node.module:
                self.module_state.imports[node.module] = None

    def save(self, fd: int, limit: int) -> dict[str, str]:
        """Writes a snapshot of at most limit bytes. Returns the variables that it lacks, each with the reason."""
        self.class_sources.resolve()
        with open(fd, "wb", BUFFER_BYTES) as file, suppress_collection():
            values, lost = self.module_state.capture_modules()
            with suppress_warnings():
                self.attribute_state, attribute_values, lost_attributes = self.attributes.capture()
                values |= list_variables(self.namespace) | attribute_values
                lost |= lost_attributes | self.module_state.describe_temporary_files()
                # Trying the doubtful ones alone first usually saves writing the rest twice.
                lost |= self.find_unserializable({k: v for k, v in values.items() if k in self.failed_before}, limit)
                while failed := self.write(file, {k: v for k, v in values.items() if k not in lost}, lost, limit):
                    names = list(values)
                    later = {name: values[name] for name in names[names.index(failed[0]) + 1 :] if name not in lost}
                    lost |= {failed[0]: failed[1]} | self.find_unserializable(later, limit)
        self.failed_before = set(lost)
        return lost

    def write(self, file: Any, values: dict[str, Any], lost: dict[str, str], limit: int) -> tuple[str, str] | None:
        """Returns the name of the first value that cannot be written and the reason, or None."""
        if file.tell():
            file.seek(0)
            file.truncate()
        writer: Any = LimitedWriter(file.write, limit)
        header = {"version": FORMAT_VERSION, "names": list(values), "lost": lost, "sources": self.interpreter.sources}
        header["attributes"] = self.attribute_state
        pickle.dump(header | self.module_state.capture_process(), writer, protocol=5)
        pickler = create_pickler(writer, self.use_cloudpickle, self.attribute_state["changes"])
        for name, value in values.items():
            try:
                pickler.dump(value)
            except OSError:  # the disk is full
                raise
            except (Exception, CloudpickleRequired) as error:
                if self.enable_cloudpickle(error):
                    return self.write(file, values, lost, limit)
                return name, describe_failure(value, error)
        return None

    def enable_cloudpickle(self, error: BaseException) -> bool:
        """Reports whether error is worth another attempt. Importing cloudpickle is slow, so it waits for a need."""
        if self.use_cloudpickle or isinstance(error, SizeLimitError) or not has_cloudpickle():
            return False
        self.use_cloudpickle = True
        return True

    def find_unserializable(self, values: dict[str, Any], limit: int) -> dict[str, str]:
        reasons = {}
        for name, value in values.items():
            counter: Any = LimitedWriter(lambda _: None, limit)
            try:
                create_pickler(counter, self.use_cloudpickle, self.attribute_state["changes"]).dump(value)
            except (Exception, CloudpickleRequired) as error:
                if self.enable_cloudpickle(error):
                    return self.find_unserializable(values, limit)
                reasons[name] = describe_failure(value, error)
        return reasons

    def restore(self, fd: int) -> dict[str, str]:
        """Loads a snapshot. Returns what could not be saved or loaded, each with the reason."""
        os.lseek(fd, 0, os.SEEK_SET)
        with open(fd, "rb", BUFFER_BYTES) as file, suppress_collection():
            header = pickle.load(file)
            if header["version"] != FORMAT_VERSION:
                raise ValueError(f"the snapshot has format {header['version']}, expected {FORMAT_VERSION}")
            self.interpreter.sources.update(header["sources"])
            lost = header["lost"] | dict.fromkeys(self.module_state.apply_process(header), "failed")
            unpickler = Unpickler(file)
            attribute_state = header.get("attributes")
            attribute_values: dict[str, Any] = {}
            module_states: dict[str, Any] = {}
            for index, name in enumerate(header["names"]):
                missing_count = Missing.count
                try:
                    value = unpickler.load()
                except Exception as error:  # the rest of the stream depends on the memo of this one
                    lost |= dict.fromkeys(header["names"][index:], f"{type(error).__name__} on loading")
                    break
                if Missing.count != missing_count or value is Missing or isinstance(value, Missing):
                    lost[name] = "its definition cannot be loaded"
                elif attribute_state and name in attribute_state["changes"]:
                    attribute_values[name] = value
                else:
                    (module_states if name.startswith("<") else self.namespace)[name] = value
        if attribute_state:
            lost |= self.attributes.apply(attribute_state, attribute_values)
        for key, state in module_states.items():
            try:
                self.module_state.apply_module(key, state)
            except Exception:
                lost[key] = "failed"
        self.use_cloudpickle = "cloudpickle" in sys.modules
        return lost  # type: ignore[no-any-return]


def describe_failure(value: Any, error: BaseException) -> str:
    if isinstance(error, SizeLimitError):
        return "too large"
    with suppress(Exception):  # a closed connection raises
        if isinstance(value, sys.modules["sqlite3"].Connection) and value.in_transaction:
            return "Connection, whose open transaction was rolled back"
    return type(value).__name__


def list_assigned_names(sources: list[str]) -> list[str]:
    """Returns the global names that the blocks bind or modify."""
    import symtable

    names: dict[str, None] = {}
    for source in sources:
        try:
            symbols, tree = symtable.symtable(source, "<block>", "exec").get_symbols(), ast.parse(source)
        except (SyntaxError, ValueError):
            continue
        names |= {s.get_name(): None for s in symbols if s.is_assigned() or s.is_imported()}
        for node in ast.walk(tree):
            if isinstance(node, (ast.Subscript, ast.Attribute)) and not isinstance(node.ctx, ast.Load):
                names |= {node.value.id: None} if isinstance(node.value, ast.Name) else {}
    return [name for name in names if not name.startswith("__")]
