"""Learning curves: the picture of one run, and the parts with which runs are compared."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxswarm.colours import BLACK, BLUE, ORANGE
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation import plots
from jaxswarm.runs import files, logs

FILE = "curves.png"
COLUMNS = 3
DPI = 90
BAND_ALPHA = 0.2
# The label and the look of each log.
KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "train": ("training episodes", {}),
    "evaluation": ("evaluations", {"marker": "o", "linestyle": "none"}),
}
# Statistics that share another's panel.
BESIDE = {"learner/predicted_q": "learner/realised_return"}

History = dict[str, list[logs.Record]]  # A run's records of each of `KINDS`.


def draw(folder: Path, env: Env) -> None:
    """Writes `curves.png`: a panel for each of the task's metrics and the learner's statistics."""
    history = read(folder)
    if not history["train"]:
        return
    own = [name for name in history["train"][0] if "/" in name and name not in BESIDE.values()]
    figure = Figure()
    for name, axes in panels(figure, env, metrics(env) + own).items():
        plot(axes, history, name, color=BLUE, label=name)
        if name in BESIDE:
            plot(axes, history, BESIDE[name], color=ORANGE, label=BESIDE[name])
            axes.legend(handles=axes.lines)
    legend(figure, [history], {})
    with files.atomic(folder / FILE) as file:
        figure.savefig(file, format="png", dpi=DPI)


def read(folder: Path) -> History:
    return {kind: logs.read(folder, kind) for kind in KINDS}


def metrics(env: Env) -> list[str]:
    """The task's return, if it reports one, and then the metrics that its tables show."""
    shown = [name for name, metric in env.metrics.items() if metric.shown]
    return list(dict.fromkeys(returns(env) + shown))


def returns(env: Env) -> list[str]:
    return [name for name in env.metrics if name.endswith("return")]


def panels(figure: Figure, env: Env, names: Sequence[str]) -> dict[str, Axes]:
    """Fills `figure` with empty axes, one for each statistic."""
    num_rows = -(-len(names) // COLUMNS)
    num_columns = -(-len(names) // num_rows)
    figure.set_size_inches(4 * max(num_columns, 2), 2.6 * num_rows + 1)
    figure.set_layout_engine("constrained")
    figure.suptitle(env.name, parse_math=False)
    result = {}
    for place, name in enumerate(names, 1):
        result[name] = axes = figure.add_subplot(num_rows, num_columns, place, xlabel="steps")
        axes.set_title(name, parse_math=False)
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params("x", nbins=5)
    return result


def plot(axes: Axes, history: History, name: str, **style: Any) -> None:
    """The mean over seeds, and their range: a band for training and bars for evaluations."""
    for kind, records in history.items():
        points = [(r["steps"], r[name]) for r in records if r.get(name) is not None]
        if not points:
            continue
        steps, values = np.array(points, float).T
        ticks = np.unique(steps)
        groups = [values[steps == tick] for tick in ticks]
        low, mean, high = np.array([(each.min(), each.mean(), each.max()) for each in groups]).T
        if kind == "train":
            axes.fill_between(ticks, low, high, color=style["color"], alpha=BAND_ALPHA, linewidth=0)
        else:
            axes.vlines(ticks, low, high, color=style["color"])
        axes.plot(ticks, mean, **style | KINDS[kind][1])


def legend(figure: Figure, histories: Sequence[History], runs: dict[str, dict[str, Any]]) -> None:
    """Explains the marks, after the `runs`, which map labels to the styles of their lines."""
    colour = BLACK if runs else BLUE
    styles = dict(runs)
    for kind, (label, look) in KINDS.items():
        if any(history[kind] for history in histories):
            styles[label] = {"color": colour, **look}
    if any(num_seeds(history) > 1 for history in histories):
        styles["lowest to highest seed"] = {"color": colour, "alpha": BAND_ALPHA, "linewidth": 7}
    with plots.plain_text():
        plots.legend(figure, styles)


def num_seeds(history: History) -> int:
    return len({record["seed"] for record in history["train"]})
