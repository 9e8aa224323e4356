"""The learning-curve picture of a run."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxswarm.envs.contract import Env
from jaxswarm.runs import files, logs

# Blue and orange, which colour-blind readers can tell apart.
STYLES: dict[str, dict[str, str]] = {
    "train": {"color": "#0072B2", "label": "training episodes"},
    "evaluation": {"color": "#E69F00", "label": "evaluations", "marker": "o"},
}
COLUMNS = 3
# Statistics that share another's panel, with their own label and colour.
BESIDE = {"learner/predicted_q": "learner/realised_return"}


def draw(folder: Path, env: Env) -> None:
    """Writes `curves.png`: a panel for each statistic, with a faint line for each seed."""
    records = {kind: logs.read(folder, kind) for kind in STYLES}
    if not records["train"]:
        return
    names = [name for name, metric in env.metrics.items() if metric.shown]
    names += [name for name in records["train"][0] if "/" in name and name not in BESIDE.values()]
    num_rows = -(-len(names) // COLUMNS)
    figure = Figure(figsize=(4 * COLUMNS, 2.6 * num_rows), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(num_rows, COLUMNS, place, title=name, xlabel="steps")
        axes.xaxis.set_major_formatter(EngFormatter())
        if name in BESIDE:
            for statistic, style in zip((name, BESIDE[name]), STYLES.values(), strict=True):
                _plot(axes, records["train"], statistic, color=style["color"], label=statistic)
        else:
            for kind, style in STYLES.items():
                _plot(axes, records[kind], name, **style)
        if (place == 1 or name in BESIDE) and axes.lines:
            axes.legend()
    figure.suptitle(env.name, parse_math=False)
    with files.atomic(folder / "curves.png") as file:
        figure.savefig(file, format="png", dpi=90)


def _plot(axes: Axes, records: list[logs.Record], name: str, **style: str) -> None:
    points = [(r["seed"], r["steps"], r[name]) for r in records if r.get(name) is not None]
    if not points:
        return
    seeds, steps, values = np.array(points).T
    for seed in np.unique(seeds):
        axes.plot(steps[seeds == seed], values[seeds == seed], color=style["color"], alpha=0.2)
    ticks = np.unique(steps)
    axes.plot(ticks, [values[steps == tick].mean() for tick in ticks], **style)  # type: ignore[arg-type]
