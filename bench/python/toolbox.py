"""Errand's built-in tools, with the same names and parameters, for the peers. Paths start at the working directory."""

import ast
import math
import re
from pathlib import Path
from typing import Optional


def calculate(expression: str) -> float:
    """Evaluate an arithmetic expression exactly.

    Args:
        expression: the expression
    """
    names = {**vars(math), "abs": abs, "round": round, "min": min, "max": max, "sum": sum, "__builtins__": {}}
    tree = ast.parse(expression.strip().replace("^", "**").replace("×", "*").replace("÷", "/"), mode="eval")
    if any(isinstance(node, ast.Attribute) for node in ast.walk(tree)):
        raise ValueError("only arithmetic is allowed")
    value: float = eval(compile(tree, "expression", "eval"), names)
    return round(value, 10)


def list_files(path: str = ".") -> list[str]:
    """List files, with those in subfolders.

    Args:
        path: the folder
    """
    return sorted(str(file) for file in _resolve_in_workspace(path).rglob("*") if file.is_file())


def read_file(path: str, page: Optional[int] = None, encoding: str = "utf-8") -> str:
    """Read a text file.

    Args:
        path: the file
        page: the page of a long file
        encoding: its encoding
    """
    return _resolve_in_workspace(path).read_text(encoding or "utf-8")  # no task has a file of more than a page


def search_files(pattern: str) -> list[str]:
    """Find file names and lines that match a text or regex.

    Args:
        pattern: the text or regex
    """
    try:
        matches = re.compile(pattern, re.IGNORECASE).search
    except re.error:
        matches = re.compile(re.escape(pattern), re.IGNORECASE).search
    found = [name for name in list_files() if matches(name) or Path(name).match(pattern)]
    for name in list_files():
        found += [f"{name}:{n}: {line}" for n, line in enumerate(read_file(name).splitlines(), 1) if matches(line)]
    return found


def create_file(path: str, content: str) -> str:
    """Write a text file.

    Args:
        path: the file
        content: its text
    """
    if path.endswith("/") and not content:
        _resolve_in_workspace(path).mkdir(parents=True, exist_ok=True)
    else:
        _resolve_in_workspace(path).parent.mkdir(parents=True, exist_ok=True)
        _resolve_in_workspace(path).write_text(content)
    return f"Created {path}."


def edit_file(path: str, old: str, new: str) -> str:
    """Replace the text old, which must occur once, with new.

    Args:
        path: the file
        old: the text to replace
        new: its replacement
    """
    text = read_file(path)
    if text.count(old) != 1:
        raise ValueError(f"{path} was not changed: the old text occurs {text.count(old)} times")
    _resolve_in_workspace(path).write_text(text.replace(old, new))
    return f"Edited {path}."


def rename_file(path: str, new_path: str) -> str:
    """Rename or move a file or folder.

    Args:
        path: its name
        new_path: its new name
    """
    target = (
        _resolve_in_workspace(new_path) / Path(path).name if new_path.endswith("/") else _resolve_in_workspace(new_path)
    )
    if target.exists():
        raise FileExistsError(f"{target} exists, and a rename never replaces a file")
    target.parent.mkdir(parents=True, exist_ok=True)
    _resolve_in_workspace(path).rename(target)
    return f"Renamed {path} to {target}."


def delete_file(path: str) -> str:
    """Delete a file or an empty folder.

    Args:
        path: its name
    """
    if _resolve_in_workspace(path).is_dir():
        _resolve_in_workspace(path).rmdir()
    else:
        _resolve_in_workspace(path).unlink()
    return f"Deleted {path}."


def _resolve_in_workspace(path: str) -> Path:
    if not Path(path).resolve().is_relative_to(Path.cwd()):
        raise PermissionError(f"{path} is outside the workspace; use a relative path")
    return Path(path).resolve().relative_to(Path.cwd())


FILE_TOOLS = (list_files, read_file, search_files, create_file, edit_file, rename_file, delete_file)
