"""Converts the values that leave Python to JSON, without losing data."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
# The json module cannot write a number's exact digits, so they travel as a string with this prefix.
number_prefix = ""


def draw_number_prefix() -> None:
    """Chooses a prefix that no other process, and so no data, has."""
    global number_prefix
    number_prefix = f"number-{os.urandom(8).hex()}:"


draw_number_prefix()
os.register_at_fork(after_in_child=draw_number_prefix)


def encode_json(value: Any) -> str:
    text = encoder.encode(to_json_value(value))
    return re.sub(f'"{number_prefix}([^"]*)"', r"\1", text) if number_prefix in text else text


def to_json_value(value: Any) -> Any:
    """Converts what models compute, such as numpy and pandas values, to the types of JSON."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if type(value) is list:
        return [to_json_value(item) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: to_json_value(item) for key, item in list(value.items())}
    if isinstance(value, Mapping):
        return convert_pairs(list(value.items()), "key", "value")
    type_names = {base.__name__ for base in type(value).__mro__}
    if "DataFrame" in type_names and hasattr(value, "iloc"):
        return convert_data_frame(value)
    if "Series" in type_names and hasattr(value, "iloc"):
        if has_row_labels(value):
            return convert_pairs(
                list(zip(value.index, value.array)), value.index.name or "index", value.name or "value"
            )
        return [to_json_value(item) for item in value.array]
    if "Decimal" in type_names:
        return number_prefix + str(value) if value.is_finite() else None if value.is_nan() else str(value)
    if "Fraction" in type_names:
        return int(value) if value.denominator == 1 else float(value) if float(value) == value else str(value)
    if type_names & {"NAType", "NaTType"}:
        return None
    if type_names & {"datetime64", "timedelta64"}:
        return None if str(value) == "NaT" else str(value)
    if "ndarray" in type_names and value.dtype.kind in "mM":  # tolist gives bare nanoseconds
        return [to_json_value(item) for item in value] if value.ndim else to_json_value(value[()])
    if "Enum" in type_names:
        return to_json_value(value.value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="backslashreplace")
    return convert_object(value)


def convert_object(value: Any) -> Any:
    if isinstance(value, type):
        return str(value)
    for method in ("isoformat", "tolist", "model_dump"):
        if hasattr(value, method):
            converted = getattr(value, method)()
            return str(value) if type(converted) is type(value) else to_json_value(converted)
    if hasattr(value, "__dataclass_fields__"):
        return {name: to_json_value(getattr(value, name)) for name in value.__dataclass_fields__}
    if hasattr(value, "__iter__"):
        return [to_json_value(item) for item in value]
    return str(value)


def format_key(key: Any) -> str:
    converted = to_json_value(key)
    return converted.removeprefix(number_prefix) if isinstance(converted, str) else str(converted)


def convert_pairs(pairs: list[tuple[Any, Any]], key_name: Any, value_name: Any) -> Any:
    """Returns an object or, if keys repeat, a list of objects with the two names."""
    keys = [format_key(key) for key, _ in pairs]
    if len(set(keys)) == len(keys):
        return {key: to_json_value(value) for key, (_, value) in zip(keys, pairs)}
    names = make_unique([format_key(key_name), format_key(value_name)])
    return [dict(zip(names, map(to_json_value, pair))) for pair in pairs]


def make_unique(names: list[str]) -> list[str]:
    """Numbers repeated names as pandas.read_csv does: a, a.1, a.2."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, count = name, 0
        while candidate in unique:
            count += 1
            candidate = f"{name}.{count}"
        unique[candidate] = None
    return list(unique)


def has_row_labels(table: Any) -> bool:
    """Reports whether the index of a DataFrame or Series holds more than the positions of its rows."""
    index = table.index
    if type(index).__name__ != "RangeIndex" or index.name is not None:
        return True
    if table.ndim == 1 and table.name in ("count", "proportion"):  # value_counts of 0, 1, 2…
        return True
    return len(index) > 1 and (index.start, index.step) != (0, 1)


def convert_data_frame(frame: Any) -> list[dict[str, Any]]:
    if has_row_labels(frame):
        frame = frame.reset_index(allow_duplicates=True)
    names = make_unique([format_key(column) for column in frame.columns])
    return [dict(zip(names, map(to_json_value, row))) for row in frame.itertuples(index=False, name=None)]
