"""Frames as a GIF, or as matplotlib's HTML player."""

import collections
import io
import math
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.animation import HTMLWriter
from matplotlib.figure import Figure
from PIL import Image

LAST_FRAME_MS = 1500  # A GIF rests on its end before it starts again.
NUM_COLOURS = 255  # A GIF needs one more for the pixels that stay as they were.

# matplotlib fetches its buttons' icons from the web. These are plain text, and show offline.
ICONS = {
    "minus": "−",
    "fast-backward": "|◄◄",
    "step-backward": "|◄",
    "play fa-flip-horizontal": "◄",
    "pause": "▌▌",
    "play": "►",
    "step-forward": "►|",
    "fast-forward": "►►|",
    "plus": "+",
}
STYLE = (
    "<style>.anim-buttons button {min-width: 44px; height: 26px} "
    ".animation img {max-width: 100%}</style>"
)


def palette(frames: Iterable[Image.Image]) -> Image.Image:
    """The most frequent colours of RGB frames, with none close to a more frequent one.

    Flat areas then keep their exact colour in every frame, and a GIF stores only what moves.
    """
    counts: collections.Counter[Any] = collections.Counter()
    for frame in frames:
        counts.update({rgb: count for count, rgb in frame.getcolors(2**24) or ()})
    distinct: dict[tuple[int, ...], Any] = {}
    for rgb, _ in counts.most_common():
        distinct.setdefault(tuple(channel // 16 for channel in rgb), rgb)
    result = Image.new("P", (1, 1))
    result.putpalette([channel for rgb in [*distinct.values()][:NUM_COLOURS] for channel in rgb])
    return result


def gif(frames: Sequence[Image.Image], fps: float) -> bytes:
    file, durations = io.BytesIO(), [round(1000 / fps)] * len(frames)
    durations[-1] += LAST_FRAME_MS
    frames[0].save(file, "gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def player(frames: Sequence[Image.Image], fps: float) -> str:
    """A piece of HTML that holds all it needs."""
    writer = HTMLWriter(fps, embed_frames=True, embed_limit=math.inf)  # type: ignore[arg-type]
    screen = _Screen()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "player.html")
        with writer.saving(screen, path, screen.dpi):
            for screen.frame in frames:
                writer.grab_frame()
        html = re.sub(r"<link [^>]*>", STYLE, path.read_text(encoding="utf-8"), count=1)
    for name, icon in ICONS.items():
        html = html.replace(f'<i class="fa fa-{name}"></i>', icon)
    return html


def page(frames: Sequence[Image.Image], fps: float) -> bytes:
    head = '<!DOCTYPE html>\n<meta charset="utf-8">\n<title>jaxswarm</title>\n'
    return (head + player(frames, fps)).encode()


class _Screen(Figure):
    """Hands matplotlib's writer a finished frame, where it would draw a whole figure."""

    frame: Image.Image

    def savefig(self, fname: Any, **options: Any) -> None:
        self.frame.save(fname, "png")
