"""Results on one task, as printed tables and as JSON."""

import dataclasses
import json
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.intervals import Estimate
from jaxswarm.evaluation.table import Row


@dataclasses.dataclass(frozen=True)
class Report:
    env: Env
    num_episodes: int
    seed: int
    results: dict[str, dict[str, Estimate]]  # policy -> metric -> estimate

    def print(self) -> None:
        shown = [name for name, metric in self.env.metrics.items() if metric.shown]
        _print(
            f"{self.env.name}: means and 95% intervals, {self.num_episodes:,} episodes",
            ["policy", *shown],
            (
                [policy, *(cell(row[name]) for name in shown)]
                for policy, row in self.results.items()
            ),
        )

    def to_json(self) -> str:
        document = {
            "task": self.env.name,
            "settings": self.env.settings(),
            "episodes": self.num_episodes,
            "seed": self.seed,
            "policies": self.results,
        }
        return json.dumps(document, indent=2, allow_nan=False, default=dataclasses.asdict) + "\n"


def print_rows(rows: Sequence[Row], metrics: Sequence[str]) -> None:
    """A sweep's means, its paired differences, and its split, whichever it has."""

    def show(title: str, lines: list[tuple[Row, str, dict[str, Estimate]]]) -> None:
        if lines:
            texts = (
                [*map(str, row.place.values()), name, f"{row.episodes:,}"]
                + [cell(estimates[metric]) for metric in metrics]
                for row, name, estimates in lines
            )
            _print(title, [*lines[0][0].place, "policy", "episodes", *metrics], texts)

    whole = [(row, row.policy, row.metrics) for row in rows if not row.among]
    paired = [(r, f"{r.policy} - {r.against}", r.differences) for r in rows if r.against]
    parts = [(row, row.policy, row.metrics) for row in rows if row.among]
    show(f"{rows[0].task}: means and 95% intervals", whole)
    show("differences, paired on the same episodes", paired)
    show("split by the episodes' outcome", parts)


def cell(estimate: Estimate) -> str:
    """The mean, with its interval on a second line."""
    if estimate.mean is None:
        return "-"
    digits = 3 if abs(estimate.mean) < 10 else 1
    mean = f"{estimate.mean:.{digits}f}"
    if estimate.low is None:
        return mean
    return f"{mean}\n[{estimate.low:.{digits}f}, {estimate.high:.{digits}f}]"


def _print(title: str, header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(name))
    for line in lines:
        table.add_row(*map(Text, line))
    console = Console(width=10_000)  # Never cut a figure short to fit.
    console.print(Text(title))
    console.print(table)
