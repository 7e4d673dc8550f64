"""A Gradio app with one endpoint for each kind of call. It prints its address, and ends when its input does."""

import socket
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import gradio as gr
from PIL import Image


def greet(name: str, times: float, tone: str) -> tuple[str, float]:
    """Greet someone."""
    return f"{tone} {name}! " * int(times), len(name)


def count(history: list[int], limit: float) -> Iterator[tuple[list[int], str]]:
    for n in range(int(limit)):
        yield history, f"counted {n + 1}"


def shout(paths: list[str], note: str) -> tuple[list[str], str]:
    directory = Path(tempfile.mkdtemp())
    for path in map(Path, paths):
        (directory / path.name).write_text(path.read_text("utf-8").upper(), "utf-8")
    return [str(directory / Path(path).name) for path in paths], note


def mirror(picture: Image.Image) -> tuple[Image.Image, list[tuple[Image.Image, str]]]:
    return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT), [(picture, "before")]


def chat(message: dict[str, list[str]]) -> str:
    return f"{message['text']}: {[Path(path).read_text('utf-8') for path in message['files']]}"


def fail() -> str:
    raise gr.Error("out of paint")


def crash() -> str:
    raise ValueError("hidden")


with gr.Blocks(title="Workshop") as app:
    text, state = gr.Textbox(label="Result"), gr.State([])
    tone = gr.Dropdown(["Hello", "你好"], value="Hello", label="Tone")
    times = gr.Slider(1, 3, value=1, step=1, label="Times")
    gr.Button().click(greet, [gr.Textbox(label="Who"), times, tone], [text, gr.Number(label="Letters")])
    gr.Button().click(count, [state, gr.Number()], [state, text])
    gr.Button().click(shout, [gr.File(file_count="multiple"), gr.Textbox()], [gr.File(file_count="multiple"), text])
    gr.Button().click(mirror, gr.Image(type="pil"), [gr.Image(format="png"), gr.Gallery(format="png")])
    gr.Button().click(chat, gr.MultimodalTextbox(), text)
    gr.Button().click(lambda: gr.update(value="set", visible=True), None, text, api_name="direct", queue=False)
    gr.Button().click(fail, None, text)
    gr.Button().click(crash, None, text)

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
_, address, _ = app.launch(
    server_name="127.0.0.1", server_port=port, prevent_thread_lock=True, quiet=True, ssr_mode=False
)
print(address, flush=True)
sys.stdin.read()
