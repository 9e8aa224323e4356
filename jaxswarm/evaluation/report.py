"""Results on one task, as printed tables and as JSON."""

import dataclasses
import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import unusual_settings
from jaxswarm.evaluation.cells import Played
from jaxswarm.evaluation.intervals import Estimate, summarise
from jaxswarm.evaluation.table import Row, describe

CELLS = ("spawn", "target")  # settings whose two numbers are no range
MAX_SETTING = 60  # characters


@dataclasses.dataclass(frozen=True)
class Report:
    env: Env
    num_episodes: int
    seed: int
    results: dict[str, dict[str, Estimate]]  # policy -> metric -> estimate

    @classmethod
    def of(cls, played: Sequence[Played], seed: int) -> Self:
        """From policies that played the same episodes, which `seed` picked."""
        env, values = played[0].env, next(iter(played[0].episodes.values()))
        rows = {each.label: summarise(env, each.episodes) for each in played}
        return cls(env, values.shape[-1], seed, rows)

    @classmethod
    def from_document(cls, env: Env, document: Mapping[str, Any]) -> Self:
        unknown = vars(Estimate(None, None, None, count=0))
        results = {  # A task may have gained a metric since.
            policy: {name: Estimate(**summary.get(name, unknown)) for name in env.metrics}
            for policy, summary in document["policies"].items()
        }
        return cls(env, document["episodes"], document["seed"], results)

    def print(self) -> None:
        shown = [name for name, metric in self.env.metrics.items() if metric.shown]
        print_table(
            f"{self.env.name}: means and 95% intervals, {self.num_episodes:,} episodes"
            + _settings(unusual_settings(self.env)),
            ["policy", *shown],
            (
                [policy, *(cell(row[name]) for name in shown)]
                for policy, row in self.results.items()
            ),
        )

    def to_document(self) -> dict[str, Any]:
        return {
            "task": self.env.name,
            "settings": self.env.settings(),
            "episodes": self.num_episodes,
            "seed": self.seed,
            "policies": self.results,
        }

    def to_json(self) -> str:
        document = self.to_document()
        return json.dumps(document, indent=2, allow_nan=False, default=dataclasses.asdict) + "\n"


def print_rows(rows: Sequence[Row], metrics: Sequence[str], fixed: Mapping[str, Any]) -> None:
    """A sweep's means, under its `fixed` settings, and any paired differences and split."""

    def show(title: str, lines: list[tuple[Row, str, dict[str, Estimate]]]) -> None:
        if lines:
            texts = (
                [*map(str, row.place.values()), name, f"{row.episodes:,}"]
                + [cell(estimates[metric]) for metric in metrics]
                for row, name, estimates in lines
            )
            print_table(title, [*lines[0][0].place, "policy", "episodes", *metrics], texts)

    whole = [(row, row.policy, row.metrics) for row in rows if not row.among]
    paired = [(r, f"{r.policy} - {r.against}", r.differences) for r in rows if r.against]
    parts = [(row, row.policy, row.metrics) for row in rows if row.among]
    show(f"{rows[0].task}: means and 95% intervals{_settings(fixed)}", whole)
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


def _settings(settings: Mapping[str, Any]) -> str:
    """A line for a table's title. A (low, high) pair with equal ends is shown as one number."""
    texts = {}
    for name, value in settings.items():
        single = isinstance(value, list) and len(value) == 2 and value[0] == value[1]
        single &= name not in CELLS
        texts[name] = textwrap.shorten(str(value[0] if single else value), MAX_SETTING)
    return f"\nwith {describe(texts)}" if texts else ""


def print_table(title: str, header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        table.add_column(Text(name))
    for line in lines:
        table.add_row(*map(Text, line))
    console = Console(width=10_000)  # Never cut a figure short to fit.
    console.print(Text(title))
    console.print(table)
