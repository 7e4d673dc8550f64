"""Executes a tool file for its definitions, without running its agent or starting its servers."""

from __future__ import annotations
import __future__

import ast
import functools
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from errand_proxies import REGISTRATION_METHODS, ProgramStarted

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
TOOL_ATTRIBUTES = ("name", "description", "inputs")
# Blocking socket.listen is not enough for these: Gradio retries on other ports, and uvloop does not use that method.
SERVER_ENTRY_POINTS = {"gradio": ("Blocks.launch",), "uvicorn": ("run", "Server.run", "Server.serve")}


def execute_definitions(source: bytes, path: str, namespace: dict[str, Any]) -> None:
    """Execute the top-level statements of source in order.

    A statement that raises ProgramStarted is skipped. Execution then continues only if a later statement defines
    or configures a tool, and it skips each statement that reads a variable which a skipped statement left unbound.
    """
    tree = ast.parse(source, path)
    flags = compile(tree, path, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
    namespace["__doc__"] = ast.get_docstring(tree, clean=False)
    unbound: set[str] = set()
    has_started = False
    for index, statement in enumerate(tree.body):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue  # compiled alone, a string would become the docstring
        code = compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True)
        try:
            exec(code, namespace)
            continue
        except ProgramStarted as error:
            stopped_at = find_top_level_line(error, path)
        except (NameError, EOFError) as error:  # EOFError: a chat loop reads its next task
            is_consequence = isinstance(error, EOFError) or any(repr(name) in str(error) for name in unbound)
            if not has_started or not is_consequence:
                raise
            stopped_at = find_top_level_line(error, path)
        has_started = True
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                unbound.add(node.id)
            elif is_tool_definition(node) and (node is statement or getattr(node, "lineno", 0) > stopped_at):
                raise RuntimeError(
                    f"line {getattr(node, 'lineno', 0)} defines a tool that depends on running the file's own agent "
                    f"or server, at line {stopped_at}; define it before that line"
                )
        if not any(map(affects_tools, tree.body[index + 1 :])):
            return


def find_top_level_line(error: BaseException, path: str) -> int:
    return next(frame.lineno or 0 for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path)


def is_tool_definition(node: ast.AST) -> bool:
    if isinstance(node, ast.ClassDef):
        return any(ast.unparse(base).endswith("Tool") for base in node.bases)
    return any(is_registration(decorator) for decorator in getattr(node, "decorator_list", ()))


def is_registration(node: ast.AST) -> bool:
    callee = node.func if isinstance(node, ast.Call) else node
    return getattr(callee, "attr", getattr(callee, "id", "")) in REGISTRATION_METHODS


def affects_tools(statement: ast.stmt) -> bool:
    """Report whether statement may define, register or configure a tool."""
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return False
    if isinstance(statement, DEFINITIONS):
        return statement.name != "main"
    return any(
        isinstance(node, DEFINITIONS)
        or (isinstance(node, ast.Call) and is_registration(node))
        or (isinstance(node, ast.keyword) and node.arg in ("tools", "toolsets"))
        or (isinstance(node, ast.Attribute) and node.attr in TOOL_ATTRIBUTES and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) and is_tool_table(node.value))
        for node in ast.walk(statement)
    )


def is_tool_table(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Attribute) and part.attr in ("tools", "inputs") for part in ast.walk(node))


def raise_program_started(*args: Any, **kwargs: Any) -> None:
    raise ProgramStarted


class ServerPatcher:
    """An import hook that disables SERVER_ENTRY_POINTS until cleanup is closed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name in SERVER_ENTRY_POINTS else None
        if spec and spec.loader:
            loader: Any = spec.loader
            loader.exec_module = functools.partial(self.execute_and_patch, loader.exec_module)
        return spec

    def execute_and_patch(self, execute: Any, module: ModuleType) -> None:
        execute(module)
        for entry_point in SERVER_ENTRY_POINTS[module.__name__]:
            class_name, _, name = entry_point.rpartition(".")
            owner = getattr(module, class_name, None) if class_name else module
            if hasattr(owner, name):
                self.cleanup.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, raise_program_started)


@contextmanager
def block_servers() -> Iterator[None]:
    """Make listening on a TCP port raise ProgramStarted, within the block and later in the threads that it starts."""
    listen = socket.socket.listen
    is_loading = True
    loading_threads: set[threading.Thread] = set()

    def listen_unless_loading(self: socket.socket, *args: Any) -> None:
        is_blocked = is_loading or threading.current_thread() in loading_threads
        is_socketpair = "socketpair" in sys._getframe(1).f_code.co_name  # asyncio's wake-up channel on Windows
        if is_blocked and self.family in (socket.AF_INET, socket.AF_INET6) and not is_socketpair:
            self.close()
            raise ProgramStarted
        listen(self, *args)

    socket.socket.listen = listen_unless_loading  # type: ignore[method-assign, assignment]
    with ExitStack() as cleanup:
        patcher = ServerPatcher(cleanup)
        sys.meta_path.insert(0, patcher)
        cleanup.callback(sys.meta_path.remove, patcher)
        yield
    loading_threads.update(set(threading.enumerate()) - {threading.current_thread()})
    is_loading = False
