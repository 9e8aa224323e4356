"""Episodes side by side on one figure, and their frames."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping

import jax
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import SubFigure
from PIL import Image

from jaxswarm.envs.contract import Env, Episode
from jaxswarm.flags import usual_flags
from jaxswarm.viewing.picture import Picture
from jaxswarm.viewing.recording import describe

PANEL_SIZE = (5.0, 5.4)  # inches
DPI = 88
MAX_COLUMNS = 3
MAX_TITLE = 44  # characters


class Stage:
    """A panel for each episode. One that has ended keeps its last picture."""

    @usual_flags
    def __init__(self, env: Env, episodes: Mapping[str, Episode]) -> None:
        num_rows = math.ceil(len(episodes) / MAX_COLUMNS)
        num_columns = math.ceil(len(episodes) / num_rows)
        size = (PANEL_SIZE[0] * num_columns, PANEL_SIZE[1] * num_rows)
        self.figure = Picture(size, DPI, layout="constrained")
        places = self.figure.add_gridspec(num_rows, num_columns)
        self.panels = [
            _Panel(self.figure.add_subfigure(places[index]), env, str(name), episode)
            for index, (name, episode) in enumerate(episodes.items())
        ]

    @usual_flags
    def draw_step(self, time: int) -> list[Artist]:
        """Adds what is seen after `time` steps, and returns it."""
        return [artist for panel in self.panels for artist in panel.draw_step(time)]

    def frames(self, times: np.ndarray) -> Iterator[Image.Image]:
        """Axes and legends take most of a figure's time, so they are drawn once and copied."""
        canvas = FigureCanvasAgg(self.figure)
        # Limits that a drawing leaves open come to hold the first frame and the last.
        with self._showing(times[0]), self._showing(times[-1]):
            self.figure.draw_without_rendering()
        self.figure.set_layout_engine("none")
        for axes in self.figure.axes:
            axes.set_autoscale_on(False)
        canvas.draw()
        background = canvas.copy_from_bbox(self.figure.bbox)
        for time in times:
            canvas.restore_region(background)
            with self._showing(time) as artists:
                for artist in sorted(artists, key=Artist.get_zorder):
                    if hasattr(artist, "do_3d_projection"):  # What 3D axes do for their artists.
                        artist.do_3d_projection()
                    self.figure.draw_artist(artist)
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    @contextlib.contextmanager
    def _showing(self, time: int) -> Iterator[list[Artist]]:
        artists = self.draw_step(int(time))
        yield artists
        for artist in artists:
            artist.remove()


class _Panel:
    @usual_flags
    def __init__(self, figure: SubFigure, env: Env, name: str, episode: Episode) -> None:
        episode = dataclasses.replace(episode, states=jax.device_get(episode.states))
        self.figure, self.env, self.episode = figure, env, episode
        title = name if len(name) <= MAX_TITLE else "…" + name[1 - MAX_TITLE :]
        # The empty second line keeps room for the status.
        figure.suptitle(title + "\n" * bool(episode.steps), fontweight="bold", parse_math=False)
        self.draw_task = env.draw(figure, episode)

    @usual_flags
    def draw_step(self, time: int) -> list[Artist]:
        time, before = min(time, len(self.episode.states) - 1), set(self._artists())
        self.draw_task(time)
        added = [artist for artist in self._artists() if artist not in before]
        if self.episode.steps:
            status = describe(self.env, self.episode, time)
            added.append(self.figure.text(0.5, 0.928, status, ha="center", parse_math=False))
        return added

    def _artists(self) -> list[Artist]:
        return [artist for axes in self.figure.axes for artist in axes.get_children()]
