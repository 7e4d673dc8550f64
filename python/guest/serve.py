"""Executes the host's commands, one at a time."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import os
import signal
import sys
import threading

from .errors import format_frames, format_message
from .interpreter import Interpreter
from .link import Link
from .snapshot import Snapshots, list_assigned_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .link import Message


def deny_shell(command: object) -> int:
    raise PermissionError("no shell or other program can be run here; do it in Python")


class Server:
    """Each method named handle_NAME answers the command NAME."""

    def __init__(self, link: Link, settings: Message) -> None:
        self.link, self.mark = link, settings["mark"].encode()
        self.output_fd, self.streams = os.dup(1), [sys.stdout, sys.stderr]
        self.temporary_directory = os.environ["TMPDIR"]
        self.interpreter = Interpreter(link, settings["sandboxed"])
        self.snapshots = Snapshots(self.interpreter)
        self.collects_garbage = True

    def answer_command(self, command: Message) -> None:
        """Sends the reply, after a mark that ends the command's share of the output."""
        is_control = "control" in command
        handle: Callable[[Message], Message] = getattr(
            self, "handle_" + command["control" if is_control else "command"]
        )
        try:
            reply = handle(command)
        except BaseException as error:
            reply = {"error": format_message(error)}
        if os.getpid() != self.link.pid:  # a child that the block forked has reached its end
            os._exit(0)
        for stream in self.streams:
            with contextlib.suppress(ValueError):  # the block closed it
                stream.flush()
        os.write(self.output_fd, self.mark)
        envelope = {"control" if is_control else "done": True}
        try:
            self.link.send(envelope | reply)
        except Exception as error:  # an answer that is too large
            self.link.send(envelope | {"error": str(error)})

    def handle_run(self, command: Message) -> Message:
        self.interpreter.configure(command)
        if self.collects_garbage:
            gc.enable()
        result = self.interpreter.run_block(command["code"])
        # A finalizer, such as SQLite's, may access the workspace, which the host serves only during a block.
        self.collects_garbage = gc.isenabled()
        gc.disable()
        if charts := self.interpreter.libraries.charts:
            result |= charts.take_previews()
        has_threads = any(not thread.name.startswith(("Main", "errand")) for thread in threading.enumerate())
        return result | {"hasOpenFiles": bool(self.interpreter.open_files.list_open()), "hasThreads": has_threads}

    def handle_restore(self, command: Message) -> Message:
        self.interpreter.configure(command)
        lost = self.snapshots.restore(command["fd"])
        self.interpreter.context = contextvars.copy_context()
        return {"lost": lost}

    def handle_save(self, command: Message) -> Message:
        return {"lost": self.interpreter.context.run(self.snapshots.save, command["fd"], command["limit"])}

    def handle_forget(self, command: Message) -> Message:
        """Deletes the variables that blocks which cannot be replayed would have changed."""
        self.interpreter.configure(command)
        names = list_assigned_names(command["sources"])
        for name in names:
            self.interpreter.namespace.pop(name, None)
        return {"names": names}

    def handle_close_files(self, command: Message) -> Message:
        if command.get("databases") and "sqlite3" in sys.modules:
            from .descriptors import close_databases

            close_databases(self.interpreter.modules.root)
        names, errors = self.interpreter.open_files.close_all(self.temporary_directory)
        return {"names": names, "notes": errors}

    # The rest are for a block that is waiting for the host.

    def handle_flush(self, _: Message) -> Message:
        from .descriptors import list_descriptors

        self.interpreter.open_files.flush_all()
        return {"descriptors": list_descriptors()}

    def handle_inspect(self, _: Message) -> Message:
        from .fingerprint import hash_variables, walk_block_frames

        self.interpreter.open_files.flush_all()
        interpreter = self.interpreter
        stack = [(f.f_code.co_filename, f.f_lineno) for is_main, f in walk_block_frames() if is_main]
        location = "\n".join(format_frames(stack[::-1], interpreter.sources, interpreter.filename, os.devnull))
        return {"hashes": hash_variables(interpreter.namespace), "location": location}

    def handle_rebind(self, command: Message) -> Message:
        from .descriptors import rebind_descriptor

        rebind_descriptor(command["target"], command["fd"])
        return {}


def main() -> None:
    link = Link()
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    settings = link.commands.get()
    if settings["sandboxed"] and not settings["subprocesses"]:
        vars(os)["system"] = deny_shell  # the real one only returns a number, which models take for success
    link.send({"missing": [name for name in settings["imports"] if not is_importable(name)]})
    for name in settings["imports"]:
        with contextlib.suppress(Exception):  # the model's own import reports it
            __import__(name)
    server = Server(link, settings)
    link.handle_control = server.answer_command
    command = link.commands.get()
    link.send({})  # the imports are complete, so the first command's time starts
    while True:
        server.answer_command(command)
        command = link.commands.get()


def is_importable(name: str) -> bool:
    import importlib.util

    is_in_workspace = os.path.exists(name + ".py") or os.path.isdir(name)
    return name in sys.modules or is_in_workspace or importlib.util.find_spec(name) is not None
