"""The pictures of the results page."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eval.reproduction import published
from eval.reproduction.markdown import UNITS
from eval.reproduction.measuring import OURS, SCRIPTS
from eval.reproduction.points import GRIDS, POINTS, SWEEPS, SYMBOLS, label
from jaxswarm.colours import BLACK
from jaxswarm.evaluation import plots
from jaxswarm.evaluation.table import Point, Row, Table

SOURCE = {"color": BLACK, "marker": "x", "linestyle": "--"}
SCATTERED = 400  # episodes of each policy: more would only hide the others


def search_sweeps(table: Table) -> Figure:
    styles = _styles([OURS, SCRIPTS["search"][0]]) | {published.DQN: SOURCE}
    metrics = "success", "spl", "time_to_find"
    figure, grid = plots.panels(len(SWEEPS), len(metrics), height=1.9)
    for line, (sweep, points) in zip(grid, SWEEPS.items(), strict=True):
        axis = sweep if sweep in SYMBOLS else "fault_prob"
        for axes, metric in zip(line, metrics, strict=True):
            plots.draw_curves(axes, _rows(table, "search", points), axis, metric, styles)
            axes.set_xlabel(f"{axis}, {SYMBOLS[axis]}" + ", with auto-nav" * (sweep != axis))
    plots.legend(figure, styles)
    return figure


def search_grids(table: Table) -> Figure:
    policies = [published.GRID, OURS, SCRIPTS["search"][0]]
    figure, grid = plots.panels(len(GRIDS), len(policies))
    for line, ((across, up), points) in zip(grid, GRIDS.items(), strict=True):
        rows = [row for row in _rows(table, "search", points) if row.policy in policies]
        plots.draw_heat_maps(line, rows, across, up, "success", policies)
    return figure


def defense(table: Table) -> Figure:
    """The distribution of damage, and damage against the other two metrics, in each mode."""
    styles = _styles([OURS, *SCRIPTS["defense"]])
    figure, grid = plots.panels(len(POINTS["defense"]), 3)
    for (histogram, *scatters), point in zip(grid, POINTS["defense"], strict=True):
        rows = _rows(table, "defense", [point])
        ours = [row for row in rows if row.values]
        for row in ours:
            counts, edges = np.histogram(row.values["damage"], 40, (0, 100))
            shares, colour = 100 * counts / row.episodes, styles[row.policy]["color"]
            histogram.stairs(shares, edges, color=colour, fill=True, alpha=0.3)
            histogram.stairs(shares, edges, color=colour)
        histogram.set(xlabel=UNITS["damage"].title, ylabel="Episodes, %", xlim=(0, 100))
        for axes, metric in zip(scatters, ("tracking", "utilization"), strict=True):
            for row in ours:
                x, y = (np.array(row.values[name][:SCATTERED]) for name in (metric, "damage"))
                axes.scatter(100 * x, y, s=6, alpha=0.4, linewidths=0, **styles[row.policy])
            axes.set(xlabel=UNITS[metric].title, ylabel=UNITS["damage"].title)
            axes.set(xlim=(0, 100), ylim=(0, 102))
        for row in rows:
            if not row.values:
                _mark_published(row, histogram, scatters)
        for axes in histogram, *scatters:
            axes.set_title(label("defense", point))
    plots.legend(figure, styles | {"published means": SOURCE})
    return figure


def _mark_published(row: Row, histogram: Axes, scatters: Sequence[Axes]) -> None:
    damage, name = row.metrics["damage"].mean or 0, row.policy.removeprefix("published ")
    histogram.axvline(damage, color=BLACK, linestyle="--", linewidth=0.8)
    top = histogram.get_xaxis_transform()
    histogram.text(damage, 0.98, name, transform=top, rotation=90, ha="right", va="top", size=8)
    for axes, metric in zip(scatters, ("tracking", "utilization"), strict=True):
        place = 100 * (row.metrics[metric].mean or 0), damage
        axes.plot(*place, "x", color=BLACK)
        axes.annotate(name, place, (6, 0), textcoords="offset points", va="center", size=8)


def recharge(table: Table) -> Figure:
    styles = _styles([OURS, *SCRIPTS["recharge"][:-1]])
    rows = [
        dataclasses.replace(row, point={"chargers × clients": label("recharge", row.point)})
        for row in _rows(table, "recharge", POINTS["recharge"])
    ]
    metrics = "client_survival", "task_return", "cycles"
    figure, [line] = plots.panels(1, len(metrics))
    for axes, metric in zip(line, metrics, strict=True):
        plots.draw_curves(axes, rows, "chargers × clients", metric, styles)
    plots.legend(figure, styles)
    return figure


def _styles(policies: Sequence[str]) -> dict[str, plots.Style]:
    return {policy: plots.style(index) for index, policy in enumerate(policies)}


def _rows(table: Table, task: str, points: Sequence[Point]) -> list[Row]:
    return [row for row in table.rows if row.task == task and row.place in points]


# A task -> its pictures' files in `images/`, and what draws each.
PICTURES: dict[str, dict[str, Callable[[Table], Figure]]] = {
    "search": {"results_search.png": search_sweeps, "results_search_grids.png": search_grids},
    "navigation": {},
    "defense": {"results_defense.png": defense},
    "recharge": {"results_recharge.png": recharge},
}
