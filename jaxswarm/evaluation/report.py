"""Several policies' results on one task, as a table and as JSON."""

import dataclasses
import json

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.intervals import Estimate


@dataclasses.dataclass(frozen=True)
class Report:
    env: Env
    num_episodes: int
    seed: int
    results: dict[str, dict[str, Estimate]]  # policy -> metric -> estimate

    def print(self) -> None:
        shown = [name for name, metric in self.env.metrics.items() if metric.shown]
        table = Table("policy", *shown, box=box.SIMPLE_HEAD, pad_edge=False)
        for policy, summary in self.results.items():
            table.add_row(Text(policy), *(Text(cell(summary[name])) for name in shown))
        console = Console(width=10_000)  # Never cut a figure short to fit.
        console.print(
            Text(f"{self.env.name}: means and 95% intervals, {self.num_episodes:,} episodes")
        )
        console.print(table)

    def to_json(self) -> str:
        document = {
            "task": self.env.name,
            "settings": self.env.settings(),
            "episodes": self.num_episodes,
            "seed": self.seed,
            "policies": self.results,
        }
        return json.dumps(document, indent=2, allow_nan=False, default=dataclasses.asdict) + "\n"


def cell(estimate: Estimate) -> str:
    """The mean, with its interval on a second line."""
    if estimate.mean is None:
        return "-"
    digits = 3 if abs(estimate.mean) < 10 else 1
    mean = f"{estimate.mean:.{digits}f}"
    if estimate.low is None:
        return mean
    return f"{mean}\n[{estimate.low:.{digits}f}, {estimate.high:.{digits}f}]"
