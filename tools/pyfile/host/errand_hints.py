"""Maps type hints to JSON Schema, JSON to the values that they name, and results back to JSON."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import sys
import types
import typing
import uuid
from collections import abc
from typing import Any, Callable, NamedTuple

Schema = dict[str, Any]

SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def identity(value: Any) -> Any:
    return value


class TypeMapping(NamedTuple):
    schema: Schema
    convert: Callable[[Any], Any] = identity


def resolve_hint(hint: Any, namespace: dict[str, Any]) -> Any:
    """Resolve one hint. An unresolvable hint, such as one imported under TYPE_CHECKING, becomes Any."""
    annotated_object: Any = types.SimpleNamespace(__annotations__={"hint": hint})
    try:
        return typing.get_type_hints(annotated_object, namespace, include_extras=True)["hint"]
    except Exception:
        if isinstance(hint, str) and hint.endswith("| None"):  # Python 3.9 cannot evaluate it
            return typing.Optional[resolve_hint(hint.removesuffix("| None").strip(), namespace)]
        return Any


def is_pydantic_field(value: Any) -> bool:
    return type(value).__name__ == "FieldInfo"


def annotate_schema(schema: Schema, note: Any) -> None:
    """Add the description or bounds in note (a string, a pydantic Field or a constraint) to schema."""
    if isinstance(note, str):
        schema["description"] = note
    elif is_pydantic_field(note):
        for inner in (note.description, *note.metadata):
            annotate_schema(schema, inner)
    else:
        for name, keyword in BOUNDS.items():
            if isinstance(getattr(note, name, None), (int, float)):
                schema[keyword] = getattr(note, name)


class SchemaBuilder:
    """Maps the hints of one schema, and collects their shared $defs."""

    def __init__(self) -> None:
        self.definitions: Schema = {}
        self.enclosing_types: list[type] = []

    def add_definitions(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self.definitions} if self.definitions else schema

    def map_type(self, hint: Any) -> TypeMapping:
        origin, args = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Annotated or getattr(origin, "_name", "") in ("Required", "NotRequired"):
            mapping = self.map_type(args[0])
            for note in args[1:]:
                annotate_schema(mapping.schema, note)
            return mapping
        if origin is typing.Literal:
            return map_enum(args)
        if origin is typing.Union or origin is getattr(types, "UnionType", typing.Union):
            return map_union([self.map_type(arg) for arg in args])
        kind = origin or hint
        if not isinstance(kind, type) or kind in self.enclosing_types:
            return TypeMapping({})
        self.enclosing_types += [] if origin else [kind]
        try:
            return self.map_class(kind, args)
        finally:
            self.enclosing_types = [outer for outer in self.enclosing_types if outer is not kind]

    def map_class(self, kind: Any, args: tuple[Any, ...]) -> TypeMapping:
        if kind in SCALARS:
            return TypeMapping({"type": SCALARS[kind]}, kind if kind in (int, float) else identity)
        if issubclass(kind, enum.Enum):
            return map_enum(tuple(kind))
        if hasattr(kind, "model_json_schema"):
            schema = kind.model_json_schema()
            self.definitions.update(schema.pop("$defs", {}))
            return TypeMapping(schema, kind.model_validate)
        if dataclasses.is_dataclass(kind) or hasattr(kind, "__required_keys__"):
            return self.map_record(kind)
        for temporal_type, format_name in (
            (datetime.datetime, "date-time"),
            (datetime.date, "date"),
            (datetime.time, "time"),
        ):
            if issubclass(kind, temporal_type):
                schema = {"type": "string", "format": format_name, "description": f"an ISO 8601 {format_name}"}
                return TypeMapping(schema, lambda text: kind.fromisoformat(text.replace("Z", "+00:00")))
        if issubclass(kind, (pathlib.PurePath, uuid.UUID, decimal.Decimal)):
            return TypeMapping({"type": "string"}, kind)
        if kind is bytes:
            return TypeMapping({"type": "string"}, str.encode)
        if issubclass(kind, abc.Mapping):
            key, value = (self.map_type(arg) for arg in (*args, Any, Any)[:2])
            schema = {"type": "object", **({"additionalProperties": value.schema} if value.schema else {})}
            return TypeMapping(schema, lambda entries: {key.convert(k): value.convert(v) for k, v in entries.items()})
        if kind is tuple and args and args[-1] is not Ellipsis:
            parts = [self.map_type(arg) for arg in args]
            schema = {"type": "array", "items": map_union(parts).schema, "minItems": len(args), "maxItems": len(args)}
            return TypeMapping(schema, lambda value: tuple(part.convert(item) for part, item in zip(parts, value)))
        if kind in (list, tuple, set, frozenset, abc.Sequence, abc.Iterable, abc.Collection, abc.Set):
            item, collect = self.map_type(args[0] if args else Any), kind if kind in (tuple, set, frozenset) else list
            return TypeMapping({"type": "array", "items": item.schema}, lambda value: collect(map(item.convert, value)))
        return TypeMapping({})

    def map_record(self, kind: Any) -> TypeMapping:
        if dataclasses.is_dataclass(kind):
            fields = [field for field in dataclasses.fields(kind) if field.init]
            hints = {field.name: field.type for field in fields}
            required = [f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING]
        else:
            hints, required = kind.__annotations__, sorted(kind.__required_keys__)
        build: Any = kind
        namespace = vars(sys.modules[kind.__module__])
        hints = {name: resolve_hint(hint, namespace) for name, hint in hints.items()}
        # Under postponed annotations, a TypedDict takes all its keys for required.
        required = [name for name in required if "NotRequired[" not in repr(hints[name])]
        parts = {name: self.map_type(hint) for name, hint in hints.items()}
        schema = build_object_schema({name: part.schema for name, part in parts.items()}, required)
        return TypeMapping(schema, lambda value: build(**{name: parts[name].convert(v) for name, v in value.items()}))


def build_object_schema(properties: Schema, required: list[str]) -> Schema:
    schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema


def map_enum(members: tuple[Any, ...]) -> TypeMapping:
    values = [to_json_value(member) for member in members]
    kinds = {SCALARS.get(type(value)) for value in values}
    schema: Schema = {"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}
    return TypeMapping({**schema, "enum": values}, lambda value: members[values.index(value)])


def map_union(mappings: list[TypeMapping]) -> TypeMapping:
    def convert(value: Any) -> Any:
        name = SCALARS.get(type(value)) or ("array" if isinstance(value, list) else "object")
        candidates = [mapping for mapping in mappings if mapping.schema.get("type", name) == name] or mappings
        for mapping in candidates[:-1]:
            try:
                return mapping.convert(value)
            except (TypeError, ValueError, KeyError):
                continue
        return candidates[-1].convert(value)

    schemas = [
        mapping.schema for i, mapping in enumerate(mappings) if all(mapping.schema != s.schema for s in mappings[:i])
    ]
    if {} in schemas:
        return TypeMapping({})
    return TypeMapping(dict(schemas[0]) if len(schemas) == 1 else {"anyOf": schemas}, convert)


def to_json_value(value: Any) -> Any:
    """Convert value to JSON-serializable types."""
    if isinstance(value, enum.Enum):
        return to_json_value(value.value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    if isinstance(value, abc.Mapping):
        return {str(to_json_value(key)): to_json_value(item) for key, item in value.items()}
    if isinstance(value, (abc.Sequence, abc.Set, abc.Iterator, abc.ValuesView)):
        return [to_json_value(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if type(value).__name__ == "DataFrame" and hasattr(value, "index"):
        labelled = any(value.index.names) or value.index.dtype.kind != "i"
        return to_json_value((value.reset_index() if labelled else value).to_dict("records"))
    for method in ("model_dump", "to_dict", "isoformat", "tolist"):
        if hasattr(value, method):
            return to_json_value(getattr(value, method)())
    return str(value)
