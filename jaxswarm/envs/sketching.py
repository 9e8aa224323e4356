"""The strokes that the tasks' drawings share. Points are [..., axis], with two axes or three."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle

from jaxswarm.colours import BLACK, colour

Style = Mapping[str, Any]  # Keywords of `Axes.plot`, so that a mark and its legend agree.

DARK, GREY, LIGHT = "#404040", "#909090", "#D9D9D9"
MAX_NUMBERED = 16  # More numbers than this would hide the picture.


def marker(shape: str | MarkerStyle, color: str, size: float = 7, **more: Any) -> Style:
    return {"marker": shape, "color": color, "markersize": size, "linestyle": "none", **more}


LOST = marker("X", BLACK, 10, markeredgecolor="white", zorder=5)


def plot(axes: Axes, points: np.ndarray, style: Style, **changes: Any) -> None:
    """Marks points, or a line through them."""
    if points.size:
        axes.plot(*points.reshape(-1, points.shape[-1]).T, **{**style, **changes})


def lines(axes: Axes, points: np.ndarray, style: Style) -> None:
    """A line for each column of `points`, [point, line, axis]. One artist, as each costs time."""
    gaps = np.full((1, *points.shape[1:]), np.nan)
    plot(axes, np.concatenate([points, gaps]).swapaxes(0, 1), style)


def paths(axes: Axes, points: np.ndarray) -> None:
    """A line in each agent's colour, from `points`, [time, agent, axis]."""
    for agent in range(points.shape[1]):
        plot(axes, points[:, agent], {"color": colour(agent), "linewidth": 1.5})


def agents(axes: Axes, points: np.ndarray, shown: np.ndarray, style: Style) -> None:
    """A numbered mark in each agent's colour, for those `shown`, bool[agent]."""
    for agent in np.flatnonzero(shown).tolist():
        plot(axes, points[agent], style, color=colour(agent), zorder=4)
        if len(points) <= MAX_NUMBERED:
            plot(axes, points[agent], _number(agent))


@functools.cache
def _number(number: int) -> Style:
    """A marker, not text, as the same call then serves in 2D and in 3D."""
    shape = MarkerStyle(rf"$\mathbf{{{number}}}$")
    return marker(shape, "white", 6, markeredgewidth=0, zorder=4)


def legend(figure: SubFigure, entries: Mapping[str, Style]) -> None:
    figure.legend(
        [Line2D([], [], **style) for style in entries.values()],
        list(entries),
        loc="outside lower center",
        ncols=len(entries) if len(entries) <= 5 else 4,
        fontsize="small",
        frameon=False,
        columnspacing=1,
        handlelength=1.5,
        handletextpad=0.5,
    )
