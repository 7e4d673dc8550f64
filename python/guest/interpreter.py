"""Executes a model's blocks in one namespace, with the tools as functions."""

from __future__ import annotations

import ast
import builtins
import contextvars
import importlib
import os
import signal
import sys
import threading
from types import ModuleType

from .errors import StopBlock, ToolError, explain_denial, format_frames, format_message, list_locations
from .libraries import Libraries, ignore_archive_owners
from .modules import WorkspaceModules
from .openfiles import open_files
from .values import to_json_value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .link import Link, Message


class Interpreter:
    def __init__(self, link: Link, sandboxed: bool) -> None:
        self.link, self.sandboxed = link, sandboxed
        self.libraries, self.open_files = Libraries(), open_files
        if sandboxed and os.geteuid() == 0:
            self.libraries.after_import("tarfile", ignore_archive_owners)
        self.tools: dict[str, Callable[..., Any]] = {}
        self.sources: dict[str, str] = {}  # of the blocks, by file name
        self.filename = ""  # of the latest block
        self.running = self.stopping = False
        self.answer: list[Any] = []
        self.notes: list[str] = []
        # Of the block's thread, for a snapshot that another thread takes: decimal and numpy keep settings there.
        self.context = contextvars.copy_context()
        self.rules: Any = None  # of small-model mode
        self.on_parse: Callable[[ast.Module, str], None] = lambda *_: None
        self.builtins = dict(vars(builtins), ToolError=ToolError, __import__=self.import_module)
        self.builtins["__check_stop__"] = self.check_stop
        sys.modules["__main__"] = ModuleType("__main__")
        self.namespace = vars(sys.modules["__main__"])
        self.namespace["__builtins__"] = self.builtins
        self.modules = WorkspaceModules(self.namespace)

    def handle_interrupt(self, *_: object) -> None:
        self.stopping = self.running
        if not self.link.write_lock.locked():  # a partial message would break the link
            self.check_stop()

    def check_stop(self) -> None:
        if self.running and self.stopping:
            raise StopBlock

    def final_answer(self, answer: Any = ..., *more: Any) -> None:
        self.check_stop()
        if answer is ...:  # the model is shown what the block did, and answers then
            return
        if "PIL.Image" in sys.modules:  # matplotlib imports it too
            from .charts import save_figures

            answer, *others = save_figures([answer, *more])
            more = tuple(others)
        self.answer = [" ".join(map(str, (answer, *more))) if more else to_json_value(answer)]
        self.stopping = True
        raise StopBlock

    def import_module(self, name: str, *args: Any, **keywords: Any) -> Any:
        if name.partition(".")[0] in self.modules.loaded:
            self.notes += self.modules.reload_outdated()
        return builtins.__import__(name, *args, **keywords)

    def define_tool(self, definition: Message) -> None:
        name, params = definition["name"], definition["params"]
        by_python_name = {
            "".join(c if c.isalnum() else "_" for c in param) + end: param for end in ("_", "") for param in params
        }

        def call_tool(*args: Any, **keywords: Any) -> Any:
            self.check_stop()
            is_lone = self.rules is not None and len(args) == 1 and not keywords
            if is_lone and (unpacked := self.rules.unpack_arguments(args[0], definition)):
                args, keywords = (), unpacked
            named = {key if key in params else by_python_name.get(key, key): value for key, value in keywords.items()}
            if len(args) > len(params) or named.keys() & params[: len(args)]:
                raise TypeError(f"wrong arguments for {definition['doc']}")
            if not self.running and threading.current_thread() is threading.main_thread():
                raise ToolError(f"{name} cannot be called between blocks")
            self.context = contextvars.copy_context()
            response = self.link.request({"tool": name, "args": dict(zip(params, args)) | named})
            if response.get("stop"):
                raise StopBlock
            if "error" in response:
                raise ToolError(response["error"])
            return response["value"]

        call_tool.__name__ = call_tool.__qualname__ = name
        call_tool.__doc__ = definition["doc"]
        if self.rules is not None:
            setattr(call_tool, name, call_tool)  # for a model that takes the tool for a module
        self.tools[name] = self.builtins[name] = call_tool

    def configure(self, command: Message) -> None:
        """Applies the settings that come with a command."""
        if "seed" in command:
            self.libraries.set_seed(command["seed"])
        if command.get("widenTables"):
            self.libraries.widen_tables()
        if "tools" in command:
            self.rules = None
            if command["smallModel"]:
                self.rules = importlib.import_module(".smallmodel", __package__).Rules(self.namespace, self.tools)
            if command["answers"]:
                self.tools["final_answer"] = self.builtins["final_answer"] = self.final_answer
            for definition in command["tools"]:
                self.define_tool(definition)
        self.namespace.update(command.get("vars", {}))

    def execute(self, source: str) -> Message:
        """Executes a block. Its value is that of its last statement, if that is an expression."""
        self.filename = filename = f"<block {len(self.sources) + 1}>"
        self.sources[filename] = source
        tree = ast.parse(source, filename)
        self.notes += self.modules.reload_outdated()
        self.on_parse(tree, source)
        if self.rules is not None:
            self.rules.adapt_block(tree)
        for node in ast.walk(tree) if "except" in source else ():
            if isinstance(node, ast.ExceptHandler):  # no handler may swallow StopBlock
                check = ast.Expr(ast.Call(ast.Name("__check_stop__", ast.Load()), [], []))
                node.body.insert(0, ast.copy_location(check, node))
        if self.rules is not None or "except" in source:  # only then can the tree have new nodes
            ast.fix_missing_locations(tree)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
            expression = compile(ast.Expression(last.value), filename, "eval", dont_inherit=True)
        exec(compile(tree, filename, "exec", dont_inherit=True), self.namespace)
        if isinstance(last, ast.Expr):
            value = eval(expression, self.namespace)
            return {} if value is None else {"value": str(value)}
        return {} if self.rules is None else {"assigned": self.rules.preview_assignment(last)}

    def describe_error(self, error: BaseException) -> Message:
        workspace = os.path.join(self.modules.root, "")
        lines = format_frames(list_locations(error), self.sources, self.filename, workspace)
        if not isinstance(error, StopBlock):
            lines.append(format_message(error) + (self.rules.get_hint(error) if self.rules is not None else ""))
            if self.sandboxed and (explanation := explain_denial(error, workspace)):
                lines.append(explanation)
        return {"error": "\n".join(lines), "errorType": type(error).__name__}

    def run_block(self, source: str) -> Message:
        self.stopping, self.answer, self.notes = False, [], []
        signal.signal(signal.SIGINT, self.handle_interrupt)
        result: Message = {}
        try:
            try:
                self.running = True
                result = self.execute(source)
            finally:
                self.running, self.context = False, contextvars.copy_context()
        except SystemExit as error:
            result = self.describe_error(error) if error.code else {}
        except StopBlock as error:
            result = {"answer": self.answer} if self.answer else self.describe_error(error)
        except BaseException as error:  # even after final_answer: closing a file may have failed
            result, self.answer = self.describe_error(error), []
        if self.answer:
            result = {"answer": self.answer}
        try:
            self.open_files.flush_all()
        except OSError as error:
            result = {"error": "\n".join(filter(None, [result.get("error"), format_message(error)]))}
        if outdated := self.modules.list_outdated():
            self.notes.append(f"{', '.join(outdated)} changed after it was imported. The next block reloads it.")
        return result | {"notes": self.notes}
