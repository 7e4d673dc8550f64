"""The rules of small-model mode within the interpreter. Each applies only where plain Python would certainly raise."""

from __future__ import annotations

import ast
import builtins
import importlib
import importlib.util
import math
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MATH_FUNCTIONS = frozenset(
    ["sqrt", "log", "log2", "log10", "exp", "ceil", "floor", "degrees", "radians"]
    + ["sin", "cos", "tan", "asin", "acos", "atan", "atan2"]
)
IMPLICIT_MODULES = {"pd": "pandas", "np": "numpy", "plt": "matplotlib.pyplot"} | {
    name: name for name in ["math", "os", "json", "re", "csv", "random", "statistics", "shutil", "pandas", "numpy"]
}
MAX_PREVIEW_CHARS = 1000


class RejectedBlock(Exception):
    """The block was not executed."""


class Rules:
    def __init__(self, namespace: dict[str, Any], tools: dict[str, Callable[..., Any]]) -> None:
        self.namespace, self.tools = namespace, tools
        namespace["__builtins__"]["__tool__"] = self.resolve_callee

    def resolve_callee(self, value: Any, name: str) -> Any:
        """Returns the tool if a variable that cannot be called has taken its name."""
        return value if callable(value) else self.tools[name]

    def adapt_block(self, tree: ast.Module) -> None:
        """Raises RejectedBlock, or removes the causes of certain errors from tree."""
        for statement in tree.body:
            if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)) and statement.name in self.tools:
                name = statement.name
                raise RejectedBlock(f"nothing was run. {name} exists already: call it, without def {name}")
        nodes = list(ast.walk(tree))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        tree.body = [statement for statement in tree.body if not self.is_futile_import(statement, names)]
        for node in nodes:
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in self.tools:
                lookup = ast.Call(ast.Name("__tool__", ast.Load()), [node.func, ast.Constant(node.func.id)], [])
                node.func = ast.copy_location(lookup, node.func)
        if "NameError" not in names:  # otherwise an undefined name may be intended
            bound = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
            self.import_implicitly(names - bound - self.namespace.keys() - self.tools.keys())

    def is_futile_import(self, statement: ast.stmt, used_names: set[str]) -> bool:
        """Reports an import that would fail, and that either names tools or is not used in the block."""
        if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            module, is_needed = statement.module, any(a.asname or a.name not in self.tools for a in statement.names)
        elif isinstance(statement, ast.Import) and len(statement.names) == 1:
            module = statement.names[0].name
            name = statement.names[0].asname or module.partition(".")[0]
            is_needed = not used_names or name in used_names and name not in self.tools
        else:
            return False
        top = module.partition(".")[0]
        # The block itself may create the module, or extend sys.path.
        if is_needed or used_names & {"sys", "open", "create_file", "Path"}:
            return False
        return top not in sys.modules and importlib.util.find_spec(top) is None

    def import_implicitly(self, undefined_names: set[str]) -> None:
        for name in undefined_names - vars(builtins).keys():
            if name in MATH_FUNCTIONS:
                self.namespace[name] = getattr(math, name)
            elif name in IMPLICIT_MODULES and importlib.util.find_spec(IMPLICIT_MODULES[name].partition(".")[0]):
                self.namespace[name] = importlib.import_module(IMPLICIT_MODULES[name])

    def unpack_arguments(self, value: Any, definition: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the only argument of a call as keywords, if it is a dict that the first parameter cannot accept."""
        is_keywords = isinstance(value, dict) and bool(value) and set(value) <= set(definition["params"])
        return value if is_keywords and definition["scalarFirst"] else None

    def preview_assignment(self, statement: ast.stmt | None) -> str:
        """Shows the value that a block's last statement assigned, since small models forget to print."""
        if not isinstance(statement, ast.Assign) or not isinstance(target := statement.targets[0], ast.Name):
            return ""
        value = self.namespace[target.id]
        if isinstance(value, (list, tuple, set, dict)) and len(value) > 200:
            return f"{target.id} = a {type(value).__name__} of {len(value)} items"
        try:
            text = str(value)
        except Exception:  # the block itself succeeded
            return ""
        return f"{target.id} = {text[:MAX_PREVIEW_CHARS]}{'…' * (len(text) > MAX_PREVIEW_CHARS)}"

    def get_hint(self, error: BaseException) -> str:
        """Returns text to append to the message of error."""
        if isinstance(error, FileNotFoundError):
            return describe_missing_directory(error)
        if isinstance(error, KeyError):
            return describe_columns(error)
        if isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8":
            return '. Give the encoding, such as encoding="gbk" for Chinese or "cp1252" for Western text.'
        return ""


def describe_missing_directory(error: FileNotFoundError) -> str:
    path = error.filename2 or error.filename
    directory = os.path.dirname(path) if isinstance(path, str) else ""
    if not directory or os.path.isabs(directory) or os.path.isdir(directory):
        return ""
    return f". There is no folder {directory!r}. To write in it, call os.makedirs({directory!r}) first."


def describe_columns(error: KeyError) -> str:
    """Names the columns of the DataFrame that raised error, if one did."""
    trace = error.__traceback__
    while trace is not None:
        owner: Any = trace.tb_frame.f_locals.get("self")
        if type(owner).__name__ == "DataFrame":
            return f". The columns are {list(owner.columns[:40])}{suggest_read_options(owner, error.args[:1])}"
        trace = trace.tb_next
    return ""


def suggest_read_options(table: Any, keys: tuple[Any, ...]) -> str:
    """Detects a file with another separator, or with a title above its header."""
    for separator in ";\t|":
        if len(table.columns) == 1 and separator in str(table.columns[0]):
            return f". Read the file with sep={separator!r}."
    if not any(str(name).startswith("Unnamed: ") for name in table.columns):
        return ""
    for row_number, row in enumerate(table.head(10).itertuples(index=False), 1):
        if any(isinstance(cell, str) and cell in keys for cell in row):
            return f". The header is further down: read the file with header={row_number}."
    return ""
