"""Pickles a namespace's values, including the functions and classes that its blocks defined."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import io
import marshal
import pickle
import sys
import weakref
from collections import Counter
from types import CellType, FunctionType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator
    from typing import Any, BinaryIO

FUNCTION_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__qualname__", "__doc__", "__module__", "__dict__")


class CloudpickleRequired(BaseException):
    """The value needs cloudpickle, which is installed and not yet imported."""


class SizeLimitError(Exception):
    pass


class LimitedWriter:
    """Passes at most limit bytes to write."""

    def __init__(self, write: Callable[[memoryview], object], limit: int) -> None:
        self.write_view, self.remaining = write, limit

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.remaining -= view.nbytes
        if self.remaining < 0:
            raise SizeLimitError
        self.write_view(view)


def get_namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def get_builtin(name: str) -> Any:
    return get_namespace()["__builtins__"][name]


def create_function(magic: bytes, code: bytes, name: str, cells: tuple[CellType, ...]) -> Any:
    """Returns a function whose globals are the live namespace, not a copy of it."""
    if magic != importlib.util.MAGIC_NUMBER:
        return Missing()
    return FunctionType(marshal.loads(code), get_namespace(), name, None, cells)


def create_cell() -> CellType:
    return CellType()


def set_attributes(owner: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


def create_class(statement: str, name: str, dependencies: dict[str, Any]) -> Any:
    """Executes the statement that defined a class again, with the globals that it reads."""
    namespace = get_namespace()
    hidden = {key: namespace[key] for key in [*dependencies, name] if key in namespace}
    namespace.update(dependencies)
    try:
        exec(compile(statement, "<restored class>", "exec", dont_inherit=True), namespace)
        ClassSources.statements[namespace[name]] = statement, name
        return namespace[name]
    except Exception:
        return Missing()
    finally:
        for key in [*dependencies, name]:
            namespace.pop(key, None)
        namespace.update(hidden)


def create_closed_file() -> io.StringIO:
    with io.StringIO() as file:
        return file


def create_array_view(base: Any, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]) -> Any:
    return sys.modules["numpy"].ndarray(shape, dtype, base, offset, strides)


def import_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception:
        return Missing()


def import_member(module_name: str, qualified_name: str) -> Any:
    try:
        return functools.reduce(getattr, qualified_name.split("."), importlib.import_module(module_name))
    except Exception:
        return Missing()


def format_qualified_name(value: Any) -> str:
    """Returns the name under which pickle would look for a function or a class."""
    return f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '')}"


class Missing:
    """Stands for what cannot be loaded, so that other variables still load. A variable that has one is dropped."""

    count = 0

    def __new__(cls, *_: Any, **__: Any) -> Missing:
        Missing.count += 1
        return super().__new__(cls)

    def ignore(self, *_: Any, **__: Any) -> None:
        pass

    __init__ = __setstate__ = __setitem__ = append = extend = ignore


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except Exception:
            return type(Missing())


class ClassSources:
    """Remembers the top-level statement that defined each class, for a Python without cloudpickle."""

    statements: weakref.WeakKeyDictionary[type, tuple[str, str]] = weakref.WeakKeyDictionary()

    def __init__(self) -> None:
        self.candidates: list[tuple[str, ast.stmt, Any]] = []

    def note_block(self, tree: ast.Module, source: str) -> None:
        """Is called before a block executes."""
        self.source, self.candidates = source, []
        for statement in tree.body:
            if isinstance(statement, ast.ClassDef):
                name = statement.name
            elif isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call):  # namedtuple, Enum…
                name = getattr(statement.targets[0], "id", "")
            else:
                continue
            previous = get_namespace().get(name)
            self.candidates.append((name, statement, previous if isinstance(previous, type) else None))

    def resolve(self) -> None:
        """Matches the statements of the latest block to the classes that they created."""
        counts = Counter(name for name, _, _ in self.candidates)
        for name, statement, previous in self.candidates:
            value = get_namespace().get(name)
            is_new = isinstance(value, type) and value is not previous and value not in self.statements
            if is_new and value.__module__ == "__main__" and counts[name] == 1:
                future = "from __future__ import annotations\n" * ("from __future__ import annotations" in self.source)
                self.statements[value] = future + ast.unparse(statement), name  # type: ignore[index]


def list_definition_names(node: ast.AST) -> Iterator[str]:
    """Yields the names that a statement reads when it executes, which leaves out the bodies of functions."""
    if isinstance(node, ast.Name):
        yield node.id
    for field, value in ast.iter_fields(node):
        if field != "body" or not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            for child in value if isinstance(value, list) else [value]:
                yield from list_definition_names(child) if isinstance(child, ast.AST) else ()


def reduce_function(function: FunctionType) -> tuple[Any, ...]:
    arguments = importlib.util.MAGIC_NUMBER, marshal.dumps(function.__code__), function.__name__, function.__closure__
    attributes = {name: getattr(function, name) for name in FUNCTION_ATTRIBUTES}
    if annotate := getattr(function, "__annotate__", None):  # from Python 3.14, annotations are evaluated lazily
        attributes["__annotate__"] = annotate
    else:
        attributes["__annotations__"] = function.__annotations__
    return create_function, arguments, attributes, None, None, set_attributes


def reduce_cell(cell: CellType) -> tuple[Any, ...]:
    try:
        return create_cell, (), {"cell_contents": cell.cell_contents}, None, None, set_attributes
    except ValueError:  # it is empty
        return create_cell, ()


def reduce_class(cls: type) -> tuple[Any, ...]:
    namespace = get_namespace()
    if cls not in ClassSources.statements:
        raise pickle.PicklingError(f"the class {cls.__qualname__} was not defined at the top level of a block")
    statement, name = ClassSources.statements[cls]
    names = set(list_definition_names(ast.parse(statement))) - {name} - vars(cls).keys()
    dependencies = {key: namespace[key] for key in sorted(names) if key in namespace}
    members = getattr(cls, "__members__", ())
    data = {
        key: value
        for key, value in vars(cls).items()
        if not key.startswith("__") and key != "_abc_impl" and not members and not hasattr(value, "__get__")
    }
    return create_class, (statement, name, dependencies), data, None, None, set_attributes


def find_shared_arrays() -> set[int]:
    """Returns the ids of the numpy arrays whose memory several variables share."""
    array_type = getattr(sys.modules.get("numpy"), "ndarray", None)
    arrays = [value for value in list(get_namespace().values()) if type(value) is array_type]
    counts = Counter(id(array if array.base is None else array.base) for array in arrays)
    return {key for key, count in counts.items() if count > 1}


def reduce_array_view(view: Any) -> Any:
    base = view.base
    if type(base) is not type(view) or base.dtype.hasobject or not base.flags.c_contiguous:
        return NotImplemented
    return create_array_view, (base, view.shape, view.dtype, view.ctypes.data - base.ctypes.data, view.strides)


def create_pickler(file: BinaryIO, use_cloudpickle: bool, reassigned: Collection[str]) -> pickle.Pickler:
    """Returns a pickler. Unless use_cloudpickle is set, it raises CloudpickleRequired for a value that needs it.

    reassigned has the names of the modules' attributes that the blocks changed, and that change only after loading.
    """
    pickler = define_pickler(use_cloudpickle)(file, protocol=5)
    pickler.namespace, pickler.shared_arrays, pickler.reassigned = get_namespace(), find_shared_arrays(), reassigned
    return pickler  # type: ignore[no-any-return]


@functools.cache
def define_pickler(use_cloudpickle: bool) -> Any:
    base: Any = importlib.import_module("cloudpickle").Pickler if use_cloudpickle else pickle.Pickler

    class Pickler(base):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            kind, namespace, shared_arrays = type(value), self.namespace, self.shared_arrays
            predefined = namespace["__builtins__"]
            if kind is FunctionType and value.__globals__ is namespace:
                return reduce_function(value)
            if callable(value) and predefined.get(getattr(value, "__name__", None)) is value and kind is not type:
                return get_builtin, (value.__name__,)  # a tool
            if self.reassigned and callable(value) and format_qualified_name(value) in self.reassigned:
                return import_member, (value.__module__, value.__qualname__)  # the original, which a patch may call
            if kind is CellType:
                return reduce_cell(value)
            if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
                return import_module, (value.__name__,)
            if isinstance(value, io.IOBase) and kind not in (io.StringIO, io.BytesIO) or is_closed_buffer(value):
                if value.closed:
                    return create_closed_file, ()
                raise pickle.PicklingError("an open file")  # cloudpickle would substitute its content
            if shared_arrays and kind.__name__ == "ndarray" and id(value.base) in shared_arrays:
                return reduce_array_view(value)
            if use_cloudpickle:
                return super().reducer_override(value)
            if isinstance(value, type) and value.__module__ == "__main__":
                if has_cloudpickle():
                    raise CloudpickleRequired
                return reduce_class(value)
            return NotImplemented

    return Pickler


def is_closed_buffer(value: Any) -> bool:
    return isinstance(value, (io.StringIO, io.BytesIO)) and value.closed


def has_cloudpickle() -> bool:
    return importlib.util.find_spec("cloudpickle") is not None
