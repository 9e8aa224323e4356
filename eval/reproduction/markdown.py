"""Figures and tables as Markdown."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from jaxswarm.evaluation.intervals import Estimate


@dataclasses.dataclass(frozen=True)
class Unit:
    title: str
    digits: int = 1
    scale: float = 1


UNITS = {
    "success": Unit("Success, %", scale=100),
    "spl": Unit("SPL", 3),
    "time_to_find": Unit("Time to find"),
    "coverage": Unit("Coverage, %", scale=100),
    "drones_lost": Unit("Drones lost", 2),
    "episode_return": Unit("Return"),
    "collisions": Unit("Collisions", 2),
    "revisits": Unit("Revisits", 2),
    "overlap": Unit("Overlap, %", scale=100),
    "free": Unit("Free cells, %", scale=100),
    "reachable": Unit("Reachable, % of free", scale=100),
    "shortest_path": Unit("Shortest path"),
    "discounted_return": Unit("Return"),
    "length": Unit("Steps"),
    "return_if_success": Unit("Return if successful"),
    "length_if_success": Unit("Steps if successful"),
    "damage": Unit("Damage, %"),
    "tracking": Unit("Tracking, %", scale=100),
    "utilization": Unit("Utilization, %", scale=100),
    "client_survival": Unit("Survival", 3),
    "delivered": Unit("Delivered"),
    "cycles": Unit("Cycles"),
    "idle_fraction": Unit("Idle fraction", 2),
    "task_return": Unit("Sound return"),
}


def figure(metric: str, estimate: Estimate | None, signed: bool = False) -> str:
    """The mean and its interval, or nothing where there is no figure."""
    if estimate is None or estimate.mean is None:
        return ""
    unit = UNITS[metric]

    def number(value: float, sign: str = "") -> str:
        nearly_all = unit.scale == 100 and 0.9995 <= value < 0.99995  # It must not read as 100.
        return f"{value * unit.scale:{sign}z.{unit.digits + nearly_all}f}".replace("-", "−")

    text = number(estimate.mean, "+" * signed)
    if estimate.low is None or estimate.high is None:
        return text
    return f"{text} [{number(estimate.low)}, {number(estimate.high)}]"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    texts = ["| " + " | ".join(line) + " |" for line in (header, *lines)]
    return "\n".join([texts[0], "|" + "---|" * len(header), *texts[1:]])


def code(value: object) -> str:
    """Text from a file, as a span that nothing in it can end. Not for tables."""
    text = " ".join(str(value).split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
