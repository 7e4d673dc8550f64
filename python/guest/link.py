"""Exchanges lines of JSON with the host, on descriptor 3."""

from __future__ import annotations

import array  # noqa: F401  socket.recv_fds imports it, which a fork server does once for all its guests.
import itertools
import json
import os
import socket
import threading
from collections import deque
from queue import SimpleQueue

from .values import encode_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Message = dict[str, Any]

HOST_FD = 3
MAX_MESSAGE_BYTES = 64 << 20
decoder = json.JSONDecoder()  # a block may replace json.loads


class Link:
    """The connection to the host. One thread reads, so that any number of others can wait for responses."""

    def __init__(self) -> None:
        self.socket = socket.socket(fileno=HOST_FD)
        self.commands: SimpleQueue[Message] = SimpleQueue()
        # Runs on the reading thread, so that the host can inspect a block that is waiting.
        self.handle_control: Callable[[Message], None] = self.commands.put
        self.pending: dict[int, SimpleQueue[Message]] = {}
        self.write_lock = threading.Lock()
        self.request_ids = itertools.count(1)
        self.pid = os.getpid()
        threading.Thread(target=self.dispatch_messages, name="errand-link", daemon=True).start()

    def read_messages(self) -> Iterator[Message]:
        """Yields each message. One that has the key "fd" gets the descriptor that came with it."""
        descriptors: deque[int] = deque()
        partial: list[bytes] = []
        while True:
            data, received, _, _ = socket.recv_fds(self.socket, 1 << 16, 1)
            if not data:
                return
            descriptors.extend(received)
            *lines, rest = data.split(b"\n")
            for line in lines:
                message = decoder.decode(b"".join([*partial, line]).decode())
                partial.clear()
                if "fd" in message:
                    message["fd"] = descriptors.popleft()
                    os.set_inheritable(message["fd"], False)
                yield message
            partial.append(rest)

    def dispatch_messages(self) -> None:
        try:
            for message in self.read_messages():
                if "control" in message:
                    self.handle_control(message)
                else:
                    self.pending.pop(message.get("id", 0), self.commands).put(message)
        except BaseException as error:
            os.write(2, f"read a message from the host: {error!r}\n".encode(errors="replace"))
        finally:
            os._exit(1)

    def send(self, message: Message) -> None:
        if os.getpid() != self.pid:
            raise RuntimeError("a tool cannot be called from a child process; use threads, or call it in the parent")
        data = (encode_json(message) + "\n").encode(errors="replace")
        if len(data) > MAX_MESSAGE_BYTES:
            raise ValueError(f"a value that leaves Python may have {MAX_MESSAGE_BYTES >> 20} MiB at most")
        with self.write_lock:
            self.socket.sendall(data)

    def request(self, message: Message) -> Message:
        """Sends message, and waits for the host's response."""
        message["id"] = next(self.request_ids)
        response = self.pending[message["id"]] = SimpleQueue()
        self.send(message)
        return response.get()
