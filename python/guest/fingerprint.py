"""Hashes values by content, so that a replayed block can be compared with the original."""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
import threading
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

from .snapshot import list_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from types import FrameType
    from typing import Any


def hash_parts(parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(b"%d:" % len(part))
        digest.update(part)
    return digest.digest()[:16]


def hash_value(value: Any, ancestors: set[int]) -> bytes:
    """Raises an exception for a value that cannot be serialized. Identity and the order of a set do not matter."""
    kind = type(value)
    if kind is int:
        return hex(value).encode()
    if value is None or kind in (bool, float, complex, str):
        return repr(value).encode(errors="backslashreplace")
    if kind in (bytes, bytearray, pickle.PickleBuffer):
        return hashlib.sha256(value.raw() if kind is pickle.PickleBuffer else value).digest()
    if isinstance(value, (type, FunctionType, ModuleType, MethodType, BuiltinFunctionType)):
        return str(getattr(value, "__qualname__", value.__name__)).encode()
    if id(value) in ancestors:
        return b"cycle"
    ancestors.add(id(value))
    parts = [hash_value(part, ancestors) for part in list_parts(value)]
    ancestors.remove(id(value))
    return hash_parts([kind.__name__.encode(), *(sorted(parts) if isinstance(value, (set, frozenset)) else parts)])


def list_parts(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple) or isinstance(value, (set, frozenset)):
        return value  # type: ignore[no-any-return]
    if type(value) is dict:
        return value.items()
    if isinstance(value, io.IOBase) and not isinstance(value, (io.StringIO, io.BytesIO)):
        raise TypeError("a file has no comparable value")
    # pandas and numpy may lay equal values out differently after a restore.
    package = type(value).__module__.partition(".")[0]
    if package == "pandas" and hasattr(value, "columns") and hasattr(value, "iloc"):
        return [value.index, value.columns, *(value.iloc[:, i].to_numpy() for i in range(value.shape[1]))]
    if package == "pandas" and hasattr(value, "to_numpy"):
        return [getattr(value, "name", None), getattr(value, "index", None), value.to_numpy()]
    if package == "numpy" and hasattr(type(value), "tobytes"):
        return [str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()]
    reduced = value.__reduce_ex__(5)
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(items and list(items) for items in reduced[3:5])]


def walk_block_frames() -> Iterator[tuple[bool, FrameType]]:
    """Yields each frame of a block's code, innermost first, and whether it belongs to the main thread."""
    for thread_id, innermost in sys._current_frames().items():
        frame: FrameType | None = innermost
        while frame is not None:
            if frame.f_code.co_filename.startswith("<block "):
                yield thread_id == threading.main_thread().ident, frame
            frame = frame.f_back


def hash_variables(namespace: dict[str, Any]) -> dict[str, str]:
    """Returns a hash for each serializable global, and for each local of the functions on the stack."""
    groups = {name: [value] for name, value in list_variables(namespace).items()}
    for _, frame in walk_block_frames():
        if frame.f_locals is not namespace:
            for name, value in list(frame.f_locals.items()):
                groups.setdefault(f"{frame.f_code.co_name}.{name}", []).append(value)
    hashes = {}
    for name, values in groups.items():
        try:
            hashes[name] = hash_parts(sorted(hash_value(value, set()) for value in values)).hex()
        except Exception:
            hashes[name] = ""
    return hashes
