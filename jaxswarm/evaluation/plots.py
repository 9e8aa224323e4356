"""Curves and heat maps of a table's rows."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from jaxswarm.colours import colour
from jaxswarm.evaluation.table import Row, axis_values, describe, distinct

Style = Mapping[str, Any]

PANEL_WIDTH = 3.4  # inches
MARKERS = "os^Dv<>PX"  # A second cue beside colour.
MAX_TICKS = 12  # on a side of a heat map
MAX_LABELLED_COLUMNS = 7  # of a heat map whose cells show their figures


def plain_text() -> contextlib.AbstractContextManager[None]:
    """Draw and save inside this. Names are users' text, where a dollar sign starts no formula."""
    return matplotlib.rc_context({"text.parse_math": False, "font.size": 9})


def style(index: int) -> Style:
    return {"color": colour(index), "marker": MARKERS[index % len(MARKERS)]}


def panels(num_rows: int, num_columns: int, height: float = 2.7) -> tuple[Figure, Any]:
    """A figure and its axes, [row, column]."""
    size = max(PANEL_WIDTH * num_columns, 6), height * num_rows + 0.6
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(num_rows, num_columns, squeeze=False)


def legend(figure: Figure, styles: Mapping[str, Style]) -> None:
    handles = [Line2D([], [], markersize=4, **each) for each in styles.values()]
    columns = max(1, int(figure.get_figwidth() * 12.5) // (max(map(len, styles)) + 8))
    figure.legend(handles, styles, loc="outside lower center", ncols=columns, frameon=False)


def draw_curves(
    axes: Axes, rows: Sequence[Row], axis: str, metric: str, styles: Mapping[str, Style]
) -> None:
    """A line for each policy of `styles`, with its 95% intervals as bars."""
    values = axis_values(rows, axis)
    named = any(isinstance(value, str) for value in values)
    for index, (policy, look) in enumerate(styles.items()):
        own = [row for row in rows if row.policy == policy and metric in row.metrics]
        own.sort(key=lambda row: values.index(row.place[axis]))
        x = [row.place[axis] for row in own]
        if named:  # Nothing lies between names: set the policies side by side, with no line.
            x = [values.index(each) + 0.4 * ((index + 0.5) / len(styles) - 0.5) for each in x]
            look = {**look, "linestyle": "none"}
        mean, low, high = (
            np.array([getattr(row.metrics[metric], field) for row in own], float)
            for field in ("mean", "low", "high")
        )
        axes.plot(x, mean, markersize=4, linewidth=1.2, **look)
        axes.vlines(x, low, high, color=look["color"], linewidth=1)
    if named:
        axes.set_xticks(range(len(values)), map(str, values), rotation=20, ha="right")
    elif values and values[-1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter())
    elif all(isinstance(value, int) for value in values):
        axes.locator_params("x", integer=True)
    axes.set(xlabel=axis, ylabel=metric)
    axes.grid(alpha=0.25)


def draw_heat_maps(
    maps: Sequence[Axes],
    rows: Sequence[Row],
    across: str,
    up: str,
    metric: str,
    policies: Sequence[str],
) -> None:
    """A map of the means for each policy, all on one scale."""
    xs, ys = axis_values(rows, across), axis_values(rows, up)
    means = np.full((len(policies), len(ys), len(xs)), np.nan)
    for row in rows:
        place = policies.index(row.policy), ys.index(row.place[up]), xs.index(row.place[across])
        means[place] = row.metrics[metric].mean
    scale = Normalize()
    scale.autoscale(np.ma.masked_invalid(means) if np.isfinite(means).any() else [0, 1])
    for axes, policy, grid in zip(maps, policies, means, strict=True):
        image = axes.imshow(grid, cmap="cividis", norm=scale, origin="lower", aspect="auto")
        axes.set(title=policy, xlabel=across, ylabel=up)
        for ruler, values in (axes.xaxis, xs), (axes.yaxis, ys):
            step = -(-len(values) // MAX_TICKS)
            ruler.set_ticks(range(len(values))[::step], map(str, values[::step]))
        if sum(len(str(x)) + 1 for x in xs) > 30:
            axes.tick_params("x", rotation=60)
        if len(xs) <= MAX_LABELLED_COLUMNS and len(ys) <= MAX_TICKS:
            for y, x in np.argwhere(np.isfinite(grid)).tolist():
                ink = "black" if scale(grid[y, x]) > 0.5 else "white"
                text = f"{grid[y, x]:.3f}" if abs(grid[y, x]) < 10 else f"{grid[y, x]:.1f}"
                axes.text(x, y, text, ha="center", va="center", color=ink, size=8)
    maps[0].figure.colorbar(image, ax=list(maps), label=metric)


def curves(rows: Sequence[Row], axis: str, metrics: Sequence[str]) -> Figure:
    """A panel for each metric along `axis`, and a row of them for each value of the other axes."""

    def rest(row: Row) -> dict[str, Any]:
        return {name: value for name, value in row.place.items() if name != axis}

    styles = {name: style(i) for i, name in enumerate(distinct(row.policy for row in rows))}
    others = distinct(map(rest, rows))
    figure, grid = panels(len(others), len(metrics))
    for line, other in zip(grid, others, strict=True):
        for axes, metric in zip(line, metrics, strict=True):
            draw_curves(axes, [row for row in rows if rest(row) == other], axis, metric, styles)
            axes.set_title(describe(other))
    figure.suptitle(f"{rows[0].task}: means and 95% intervals")
    legend(figure, styles)
    return figure


def heat_maps(rows: Sequence[Row], across: str, up: str, metrics: Sequence[str]) -> Figure:
    """A row of maps for each metric, and a column for each policy."""
    policies = distinct(row.policy for row in rows)
    figure, grid = panels(len(metrics), len(policies))
    for line, metric in zip(grid, metrics, strict=True):
        draw_heat_maps(line, rows, across, up, metric, policies)
    figure.suptitle(f"{rows[0].task}: means")
    return figure
