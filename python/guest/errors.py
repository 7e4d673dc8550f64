"""Describes an exception to the model."""

from __future__ import annotations

import errno
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType

MAX_FRAMES = 8
MAX_MESSAGE_CHARS = 4000
NETWORK_MODULES = {"socket", "ssl", "asyncio", "urllib3", "httpcore"}
PROCESS_MODULES = {"subprocess", "multiprocessing", "pty"}


class ToolError(Exception):
    """A tool failed, or was denied."""


class StopBlock(BaseException):
    """Ends the block, for an answer or at the host's request."""


def walk_traceback(error: BaseException) -> Iterator[tuple[FrameType, int]]:
    trace = error.__traceback__
    while trace is not None:
        yield trace.tb_frame, trace.tb_lineno
        trace = trace.tb_next


def list_locations(error: BaseException) -> list[tuple[str, int]]:
    locations = [(frame.f_code.co_filename, number) for frame, number in walk_traceback(error)]
    if isinstance(error, SyntaxError) and error.filename:
        locations.append((error.filename, error.lineno or 1))
    return locations


def format_frames(locations: list[tuple[str, int]], sources: dict[str, str], current: str, workspace: str) -> list[str]:
    """Quotes the lines of the model's blocks and of the workspace's modules, and none of a library."""
    lines = []
    for filename, number in dict.fromkeys(locations):
        if filename in sources and (line := sources[filename].split("\n")[(number or 0) - 1 : number]):
            origin = "" if filename == current else " of an earlier block"
            lines.append(f"line {number}{origin}: {line[0].strip()[:200]}")
        elif filename.startswith(workspace) and "-packages" not in filename:
            import linecache

            linecache.checkcache(filename)
            text = linecache.getline(filename, number).strip()[:200]
            lines.append(f"line {number} of {filename[len(workspace) :]}: {text}")
    return lines[-MAX_FRAMES:]


def format_message(error: BaseException) -> str:
    try:
        message = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:  # an error in the model's own __str__
        message = ""
    return f"{type(error).__name__}: {str(message)[:MAX_MESSAGE_CHARS]}".removesuffix(": ")


def explain_denial(error: BaseException, workspace: str) -> str:
    """Says why the sandbox denied the system call that caused error, or returns an empty string."""
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None:
            break
        packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in walk_traceback(cause)}
        is_denial = isinstance(cause, OSError) and cause.errno in (errno.EPERM, errno.EACCES, errno.ENOSYS)
        path = getattr(cause, "filename", None)
        if isinstance(cause, socket.gaierror) or is_denial and not path and packages & NETWORK_MODULES:
            return "The sandbox has no network access. Only the tools can reach the network."
        if is_denial and packages & PROCESS_MODULES:
            return "The sandbox did not allow this process to start."
        if is_denial and isinstance(path, str) and path.startswith(("/", "..")) and not path.startswith(workspace):
            return "The sandbox allows files only in the working directory and the temporary directory."
        if is_denial and not path:
            return "The sandbox denies this system call, since it could reach other processes or files."
        cause = cause.__cause__ or cause.__context__
    return ""
