"""Replaces smolagents and pydantic-ai with lazy proxies while a file loads, whether or not they are installed.

The file's decorators then only register its tools, and the agents and models that it builds need no key and do nothing.
If a tool later uses such an object, the real package is imported, and the object is built after all.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, NamedTuple

from errand_docstrings import parse_docstring

PACKAGES = ("smolagents", "pydantic_ai")
REGISTRATION_METHODS = ("tool", "tool_plain", "Tool", "add_function")
RUN_METHODS = (
    "run",
    "run_sync",
    "run_stream",
    "run_stream_sync",
    "run_stream_events",
    "iter",
    "launch",
    "to_cli",
    "to_cli_sync",
)


class ProgramStarted(BaseException):
    """Raised where the file would run its own agent or start a server."""


class Registration(NamedTuple):
    target: Any
    options: dict[str, Any]


class LoadState:
    """What the proxies recorded while the file was loading."""

    def __init__(self) -> None:
        self.active = True
        self.registrations: list[Registration] = []
        self.hooks: list[Any] = []  # functions that are not themselves tools, such as a system prompt
        self.deps: list[Any] = []
        self.notices: list[str] = []

    def omit(self, name: str, reason: str) -> None:
        notice = f"{name} is not loaded: {reason}"
        if notice not in self.notices:
            self.notices.append(notice)

    def register_listed(self, tool: Any) -> None:
        """Register an item of an agent's tools or toolsets."""
        if not isinstance(tool, Proxy):
            if callable(tool):
                self.register(tool, {})
            else:
                self.omit(type(tool).__name__, "it is neither a function nor a subclass of Tool")
        elif "FunctionToolset" not in repr(tool):  # whose functions are registered one by one
            self.omit(repr(tool).replace("()", ""), "it is an object of the package itself")

    def register(self, target: Any, options: dict[str, Any]) -> Any:
        self.registrations.append(Registration(target, options))
        return target


class Tool:
    """The base of a smolagents tool that is written as a class."""

    package_base = ""  # the built-in tool that the class extends, whose methods are not available

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.is_initialized = False

    def setup(self) -> None:
        """Runs before the first call."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not getattr(self, "is_initialized", False):
            self.setup()
            self.is_initialized = True
        return self.forward(*args, **kwargs)  # type: ignore[attr-defined]


class FunctionTool:
    """The result of smolagents' @tool and of pydantic-ai's Tool(function). The file may read and set its attributes."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.forward = self.function = function
        names = list(inspect.signature(function).parameters)
        summary, notes = parse_docstring(inspect.getdoc(function) or "", names)
        self.name = options.get("name") or getattr(function, "__name__", type(function).__name__)
        self.description = options.get("description") or summary
        self.inputs = {name: {"description": notes[name]} if notes.get(name) else {} for name in names}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class Proxy:
    """A lazy reference to an object of one of the packages."""

    def __init__(self, load_state: LoadState, path: str, build: Callable[[], Any]) -> None:
        vars(self).update(_load_state=load_state, _path=path, _build=build, _resolved=[])

    def __repr__(self) -> str:
        return str(self._path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not self._load_state.active:
            return getattr(resolve_proxies(self), name)
        return Proxy(self._load_state, f"{self._path}.{name}", lambda: getattr(resolve_proxies(self), name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        def call() -> Any:
            return resolve_proxies(self)(*resolve_proxies(args), **resolve_proxies(kwargs))

        load_state, name = self._load_state, self._path.rpartition(".")[2]
        if not load_state.active:
            return call()
        if name in RUN_METHODS:
            load_state.deps += [kwargs["deps"]] if "deps" in kwargs else []
            raise ProgramStarted
        if name in REGISTRATION_METHODS:
            is_pydantic_ai = self._path.startswith("pydantic_ai")
            options = {"takes_ctx": name == "tool" and is_pydantic_ai, **kwargs}

            def register(function: Any) -> Any:
                if name == "Tool" or not is_pydantic_ai:  # these return a tool object; the others return the function
                    load_state.hooks.append(function)
                    function = FunctionTool(function, options)
                return load_state.register(function, options)

            target = args[0] if args else kwargs.get("function", kwargs.get("func"))
            return register(target) if target else register
        positional_tools = args[0] if args and isinstance(args[0], list) and name.endswith(("Agent", "Toolset")) else ()
        for keyword in ("tools", "toolsets", "builtin_tools", "mcp_servers", "managed_agents"):
            values = kwargs.get(keyword) or (positional_tools if keyword == "tools" else ())
            for tool in values if isinstance(values, (list, tuple)) else [values]:
                load_state.register_listed(tool)
        load_state.hooks += [value for value in (*args, *kwargs.values()) if inspect.isfunction(value)]
        return Proxy(load_state, self._path + "()", call)

    def __getitem__(self, _: Any) -> Any:
        return self

    __or__ = __ror__ = __getitem__

    def __setitem__(self, _: Any, value: Any) -> None:
        if self._path.endswith(".tools"):  # agent.tools["name"] = tool
            self._load_state.register_listed(value)

    def __mro_entries__(self, _: Any) -> tuple[type, ...]:
        if self._path.startswith("smolagents") and self._path.endswith("Tool"):
            return (type("PackageTool", (Tool,), {"package_base": self._path}),)
        return ()


def resolve_proxies(value: Any) -> Any:
    """Replace each Proxy in value with the real object."""
    if type(value) in (list, tuple):
        return type(value)(map(resolve_proxies, value))
    if type(value) is dict:
        return {key: resolve_proxies(item) for key, item in value.items()}
    if not isinstance(value, Proxy):
        return value
    if not value._resolved:
        value._resolved.append(value._build())
    return value._resolved[0]


class ProxyFinder:
    """Imports a module of proxies for each name in the packages."""

    def __init__(self, load_state: LoadState) -> None:
        self.load_state = load_state
        self.errors: dict[str, type] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] in PACKAGES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        common = ["tool", "Tool", "Agent", "RunContext", "ModelRetry", "CodeAgent", "ToolCallingAgent"]
        models = [kind + "Model" for kind in ("InferenceClient", "HfApi", "LiteLLM", "OpenAI", "OpenAIServer")]
        vars(module).update(__all__=common + models, __getattr__=lambda name: self.get_attribute(module.__name__, name))

    def get_attribute(self, module: str, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "Tool" and module.startswith("smolagents"):
            return Tool
        if name.endswith(("Error", "Exception", "Retry")):
            return self.errors.setdefault(name, type(name, (Exception,), {}))
        return Proxy(self.load_state, f"{module}.{name}", lambda: getattr(importlib.import_module(module), name))


@contextmanager
def install_proxies() -> Iterator[LoadState]:
    load_state = LoadState()
    finder = ProxyFinder(load_state)
    sys.meta_path.insert(0, finder)
    try:
        yield load_state
    finally:
        load_state.active = False
        sys.meta_path.remove(finder)
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]
