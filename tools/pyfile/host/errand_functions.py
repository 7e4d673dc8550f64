"""Finds the tools in a module, and derives each one's schema from its signature and docstring."""

from __future__ import annotations

import inspect
from types import ModuleType
from typing import Any

from errand_docstrings import parse_docstring
from errand_hints import (
    Schema,
    SchemaBuilder,
    TypeMapping,
    annotate_schema,
    build_object_schema,
    is_pydantic_field,
    resolve_hint,
    to_json_value,
)
from errand_proxies import FunctionTool, LoadState, Proxy, Registration, Tool

JSON_TYPES = ("string", "boolean", "integer", "number", "array", "object", "null")


class Context:
    """The RunContext argument of a pydantic-ai tool."""

    retry = 0

    def __init__(self, deps: list[Any]) -> None:
        self.values = deps

    @property
    def deps(self) -> Any:
        if not self.values:
            raise RuntimeError("ctx.deps is not set: define a variable named deps in the tools' file")
        return self.values[0]


class Function:
    """One tool: its listing, and the conversion of JSON arguments to a call."""

    def __init__(self, registration: Registration, context: Context) -> None:
        self.target, options = registration
        is_object = isinstance(self.target, Tool)
        if is_object or isinstance(self.target, FunctionTool):  # the file may have changed these attributes
            keys = ("name", "description", "inputs", "output_type")
            options = {**options, **{key: getattr(self.target, key, None) for key in keys}}
        function = self.target.forward if is_object else self.target
        self.name: str = options.get("name") or getattr(function, "__name__", type(function).__name__)
        signature = inspect.signature(function)
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        self.parameters = list(signature.parameters.values())
        self.leading = []
        if self.parameters and (options.get("takes_ctx") or "RunContext" in repr(self.parameters[0].annotation)):
            self.parameters, self.leading = self.parameters[1:], [context]
        summary, notes = parse_docstring(inspect.getdoc(function) or "", [p.name for p in self.parameters])
        inputs, result = options.get("inputs") or {}, SchemaBuilder()
        returns = result.add_definitions(result.map_type(resolve_hint(signature.return_annotation, namespace)).schema)
        self.mappings: dict[str, TypeMapping] = {}
        self.listing = {
            "name": self.name,
            "description": options.get("description") or summary,
            "parameters": self.build_parameter_schema(namespace, notes, inputs),
            "returns": returns or convert_declared_input({"type": options.get("output_type")}),
        }

    def build_parameter_schema(
        self, namespace: dict[str, Any], notes: dict[str, str], inputs: dict[str, Schema]
    ) -> Schema:
        builder, required = SchemaBuilder(), []
        is_open = any(p.kind is p.VAR_KEYWORD for p in self.parameters)
        self.parameters = [p for p in self.parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        for parameter in self.parameters:
            name, default = parameter.name, parameter.default
            self.mappings[name] = mapping = builder.map_type(resolve_hint(parameter.annotation, namespace))
            if notes.get(name):
                annotate_schema(mapping.schema, notes[name])
            mapping.schema.update(convert_declared_input(inputs.get(name, {}), typed=bool(mapping.schema)))
            if is_pydantic_field(default):
                annotate_schema(mapping.schema, default)
                default = parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
            if default is parameter.empty:
                required.append(name)
            elif default is not None and not hasattr(default, "__next__"):
                mapping.schema["default"] = to_json_value(default)
        properties = {name: mapping.schema for name, mapping in self.mappings.items()}
        if isinstance(self.target, Tool):  # its forward may take the declared inputs as **kwargs
            properties.update({name: convert_declared_input(inputs[name]) for name in inputs if name not in properties})
        return builder.add_definitions({**build_object_schema(properties, required), "additionalProperties": is_open})

    def is_duplicate_of(self, other: Function) -> bool:
        """Report whether both are instances of one Tool class with equal state, as when two agents each get one."""
        if not isinstance(self.target, Tool) or type(self.target) is not type(other.target):
            return False
        return repr(vars(self.target)) == repr(vars(other.target))

    def call(self, arguments: dict[str, Any]) -> Any:
        positional = list(self.leading)
        for parameter in self.parameters:
            name = parameter.name
            if arguments.get(name) is not None:
                arguments[name] = self.mappings[name].convert(arguments[name])
            elif name not in arguments and is_pydantic_field(parameter.default):
                arguments[name] = parameter.default.get_default(call_default_factory=True)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(arguments.pop(name, parameter.default))
        return self.target(*positional, **arguments)


def convert_declared_input(entry: Schema, typed: bool = False) -> Schema:
    """Convert an entry of a smolagents tool's inputs, whose types are a superset of JSON's."""
    schema: Schema = {key: entry[key] for key in ("description", "enum", "items") if key in entry}
    if not typed and entry.get("type") in JSON_TYPES:
        schema["type"] = entry["type"]
    return schema


def find_tools(module: ModuleType, load_state: LoadState) -> list[Function]:
    """Return the tools of module. Each tool that is omitted adds a notice to load_state."""
    registrations = {id(registration.target): registration for registration in reversed(load_state.registrations)}
    variables = dict(vars(module))
    objects = [*variables.values(), *(registration.target for registration in load_state.registrations)]
    found: dict[int, Registration] = {}
    for name, value in variables.items():
        public = not name.startswith("_") and name in variables.get("__all__", [name])
        own = "__all__" in variables or getattr(value, "__module__", "") == module.__name__
        if id(value) in registrations:
            found[id(value)] = registrations[id(value)]
        elif not public or not own or isinstance(value, Proxy) or any(value is hook for hook in load_state.hooks):
            continue
        elif isinstance(value, Tool) or name != "main" and is_function(value):
            found.setdefault(id(value), Registration(value, {"name": name}))
        elif is_tool_class(value) and not any(isinstance(instance, value) for instance in objects):
            found[id(value)] = Registration(value(), {})
    for registration in load_state.registrations:
        found.setdefault(id(registration.target), registration)
    context = Context(load_state.deps or ([variables["deps"]] if "deps" in variables else []))
    functions: list[Function] = []
    for target, options in found.values():
        if isinstance(target, Tool) and target.package_base:
            load_state.omit(type(target).__name__, f"it extends {target.package_base}, a tool of the package itself")
            continue
        function = Function(Registration(target, options), context)
        if function.name == "final_answer":
            load_state.omit(function.name, "the agent has its own way to give the answer")
        elif not any(function.is_duplicate_of(other) for other in functions):
            functions.append(function)
    return functions


def is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type) and inspect.isfunction(inspect.unwrap(value))


def is_tool_class(value: Any) -> bool:
    if not inspect.isclass(value) or not issubclass(value, Tool):
        return False
    return bool(value.package_base) or hasattr(value, "forward") and hasattr(value, "name")
