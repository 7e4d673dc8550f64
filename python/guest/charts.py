"""Makes matplotlib write Chinese and work without a screen, and previews saved figures for the model."""

from __future__ import annotations

import base64
import contextlib
import functools
import io
import os
import sys
import weakref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CJK_FONTS = ("CJK", "Source Han", "WenQuanYi", "PingFang", "Hiragino", "YaHei", "SimHei", "Droid Sans Fallback")
MAX_PREVIEWS = 8  # for one block
MAX_PREVIEW_PIXELS = 1600  # on the longer side of the figure
MAX_PREVIEW_BYTES = 4 << 20
# The arguments of savefig that change what is drawn, whatever the format.
PREVIEW_OPTIONS = ("bbox_inches", "bbox_extra_artists", "pad_inches", "facecolor", "edgecolor")


class Charts:
    """Wraps Figure.savefig, and keeps a PNG of each figure that a block saves in any format."""

    def __init__(self, figure_type: Any) -> None:
        self.previews: dict[object, str | None] = {}  # base64 by path, or None for one that is left out
        self.saved_figures: weakref.WeakSet[Any] = weakref.WeakSet()
        self.save = figure_type.savefig

        @functools.wraps(self.save)
        def savefig(figure: Any, fname: Any, **options: Any) -> None:
            path = os.fsdecode(fname) if isinstance(fname, (str, os.PathLike)) else None
            content = None
            if path and path.lower().endswith(".png") and options.get("format") in (None, "png"):
                content = self.render_png(figure, options)  # once, for the file and for the preview
                with open(path, "wb") as file:
                    file.write(content)
            else:
                self.save(figure, fname, **options)
            self.saved_figures.add(figure)
            if options.get("format") not in ("raw", "rgba"):  # the frames of an animation
                self.add_preview(path or object(), figure, options, None if options.get("transparent") else content)

        figure_type.savefig = savefig

    def render_png(self, figure: Any, options: dict[str, Any]) -> bytes:
        stream = io.BytesIO()
        self.save(figure, stream, **options | {"format": "png"})
        return stream.getvalue()

    def add_preview(self, key: object, figure: Any, options: dict[str, Any], content: bytes | None) -> None:
        """Keeps content, or renders the figure again if content is None or too large."""
        previous_preview, self.previews[key] = self.previews.get(key), None
        if not previous_preview and len(self.previews) > MAX_PREVIEWS:
            return
        if content is None or len(content) > MAX_PREVIEW_BYTES:
            preview_options = {name: options[name] for name in PREVIEW_OPTIONS if name in options}
            preview_options["dpi"] = min(100, MAX_PREVIEW_PIXELS / max(*figure.get_size_inches(), 1))
            with contextlib.suppress(Exception):  # the block's own savefig has succeeded
                content = self.render_png(figure, preview_options)
        if content and len(content) <= MAX_PREVIEW_BYTES:
            self.previews[key] = base64.b64encode(content).decode()

    def take_previews(self) -> dict[str, Any]:
        """Returns the fields of a block's reply, and resets the previews."""
        previews, self.previews = list(self.previews.values()), {}
        return {"charts": [preview for preview in previews if preview], "omittedChartCount": previews.count(None)}

    def configure_pyplot(self, pyplot: Any) -> None:
        names = {font.name for font in sys.modules["matplotlib.font_manager"].fontManager.ttflist}
        fonts = sorted(
            (name for name in names if any(part in name for part in CJK_FONTS)),
            key=lambda name: ("SC" not in name, "Sans" not in name, name),
        )
        pyplot.rcParams["font.family"] = ["sans-serif", *fonts[:1]]

        def show(*_: Any, **__: Any) -> None:
            """There is no screen, so a chart that would be lost goes to a file."""
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if figure not in self.saved_figures:
                    name = find_unused_name()
                    figure.savefig(name)
                    print("Saved the chart as", name)
            pyplot.close("all")

        pyplot.show = show


def find_unused_name() -> str:
    return next(name for n in range(1, sys.maxsize) if not os.path.exists(name := f"chart{n}.png"))


def save_figures(answer: Any) -> Any:
    """Save each matplotlib figure or Pillow image in answer as a PNG file, and replace it with the file name."""
    if type(answer) in (list, tuple):
        return [save_figures(item) for item in answer]
    if type(answer) is dict:
        return {key: save_figures(item) for key, item in answer.items()}
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None and answer is pyplot:
        answer = pyplot.gcf()
    packages = {base.__module__.partition(".")[0] for base in type(answer).__mro__}
    if packages & {"matplotlib", "seaborn"} and hasattr(getattr(answer, "figure", None), "savefig"):
        answer.figure.savefig(name := find_unused_name())  # a Figure's figure is itself
    elif "PIL" in packages and hasattr(answer, "save"):
        (answer.convert("RGB") if answer.mode == "CMYK" else answer).save(name := find_unused_name())
    else:
        return answer
    return name
