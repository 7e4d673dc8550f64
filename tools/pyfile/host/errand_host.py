"""Loads a user's file, and runs its functions for Errand: one line of JSON in, and one out."""

from __future__ import annotations

import base64
import inspect
import io
import json
import os
import sys
import traceback
from types import ModuleType
from typing import Any, BinaryIO

from errand_functions import Function, find_tools
from errand_hints import to_json_value
from errand_loader import block_servers, execute_definitions
from errand_proxies import install_proxies


def detach_streams() -> tuple[BinaryIO, BinaryIO]:
    """Duplicate stdin and stdout for the protocol, then redirect fd 0 to the null device and fd 1 to stderr."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as devnull:
        os.dup2(devnull.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies


def load_tools(path: str) -> tuple[list[Function], list[str]]:
    name = os.path.splitext(os.path.basename(path))[0]
    module = ModuleType(name if name not in sys.modules else "errand_" + name + "_file")
    module.__file__, sys.argv, sys.modules[module.__name__] = path, [path], module
    sys.path.insert(0, os.path.dirname(path))
    with open(path, "rb") as file:
        source = file.read()
    with install_proxies() as load_state, block_servers():
        execute_definitions(source, path, vars(module))
    return find_tools(module, load_state), load_state.notices


def format_error(error: BaseException, path: str) -> str:
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    text = text.removeprefix("errand_proxies.")
    return f"{text} ({os.path.basename(path)}, line {lines[-1]})" if lines else text


def get_remediation(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"; install it for {sys.executable}, or name another Python in ERRAND_PYTHON"
    if isinstance(error, (EOFError, SystemExit)):
        return '; put the code that runs the file as a program under if __name__ == "__main__":'
    return ""


class CoroutineRunner:
    """Runs coroutines on one loop, so that a client that one call opened still works in the next."""

    loop: Any = None

    def run_to_completion(self, result: Any) -> Any:
        if not inspect.isawaitable(result) and not inspect.isasyncgen(result):
            return result
        import asyncio  # slow to import, and most files never need it

        async def await_result() -> Any:
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        self.loop = self.loop or asyncio.new_event_loop()
        return self.loop.run_until_complete(await_result())


def build_output(result: Any) -> dict[str, Any]:
    if type(result).__module__.startswith("PIL.") and hasattr(result, "save"):
        png = io.BytesIO()
        (result.convert("RGB") if result.mode == "CMYK" else result).save(png, "PNG")
        return {"images": [{"media_type": "image/png", "data": base64.b64encode(png.getvalue()).decode()}]}
    value = to_json_value(result)
    return {"text" if isinstance(value, str) else "value": value}


def encode_reply(reply: dict[str, Any]) -> bytes:
    line = json.dumps({"errand": 1, **reply}, ensure_ascii=False, separators=(",", ":"), default=str)
    return line.encode(errors="replace") + b"\n"


def main(path: str) -> None:
    requests, replies = detach_streams()
    replies.write(b"\n")  # ends whatever a start-up hook has printed
    try:
        functions, notices = load_tools(path)
        replies.write(encode_reply({"tools": [function.listing for function in functions], "notices": notices}))
    except BaseException as error:
        functions = []
        replies.write(encode_reply({"error": format_error(error, path) + get_remediation(error)}))
    replies.flush()
    runner = CoroutineRunner()
    for line in requests:
        try:
            request = json.loads(line)
            os.environ.update(pair.split("=", 1) for pair in request["env"])
            function = [function for function in functions if function.name == request["name"]][request["index"]]
            reply = encode_reply(build_output(runner.run_to_completion(function.call(request["args"]))))
        except BaseException as error:
            reply = encode_reply({"error": format_error(error, path)})
        replies.write(reply)
        replies.flush()
