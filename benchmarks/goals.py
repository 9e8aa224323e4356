"""The project's speed goals, each beside what a folder of results measured."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.report import figure

MPE = "MPE_simple_spread_v3"
OURS = "jaxswarm"
USUAL_WORLDS = 1024
ONE_DEVICE, OUR_START = "one device", "with our start-up settings"
PLAY, PLAIN = "play", "plain"  # The loops that step worlds: `jaxswarm.play`, or a bare `jax.jit`.


@dataclasses.dataclass(frozen=True)
class Goal:
    about: str
    value: float | None  # None: the score was not reached
    unit: str
    must: float
    aim: float | None = None
    at_most: bool = False

    def meets(self, bound: float | None) -> bool:
        if self.value is None or bound is None:
            return False
        return self.value <= bound if self.at_most else self.value >= bound

    def cells(self) -> list[str]:
        sign = "≤" if self.at_most else "≥"
        bounds = [
            f"{sign} {bound:g}{self.unit}" if bound else "" for bound in (self.must, self.aim)
        ]
        measured = "not reached" if self.value is None else figure(self.value) + self.unit
        met = "aim" if self.meets(self.aim) else "must" if self.meets(self.must) else "no"
        return [self.about, measured, *bounds, met]


def throughput(rows: list[Row]) -> Iterator[Goal]:
    rates: dict[tuple[str, str], dict[int, float]] = {}
    for row in rows:
        rates.setdefault((row["task"], row["loop"]), {})[row["worlds"]] = row["steps_per_second"]
    tasks = [task for task, loop in rates if loop == PLAY and task != MPE and "×" not in task]
    for task in tasks if (MPE, PLAIN) in rates else ():
        aim = 30 if task == "navigation" else 2
        for own, peer in ((PLAY, PLAIN), (PLAIN, PLAIN), (PLAY, PLAY)):
            pair = [rates.get(key, {}).get(USUAL_WORLDS) for key in ((task, own), (MPE, peer))]
            if pair[0] and pair[1]:
                about = f"Stepping {task} ({own}) against MPE ({peer}), {USUAL_WORLDS:,} worlds"
                yield Goal(about, pair[0] / pair[1], "×", 1, aim)
        about = f"Stepping {task} ({PLAY}) against MPE ({PLAIN}), each at its best size"
        ratio = max(rates[task, PLAY].values()) / max(rates[MPE, PLAIN].values())
        yield Goal(about, ratio, "×", 1, aim)
    for row in (row for row in rows if row["task"] in tasks and row.get("tenfold")):
        yield _tenfold(f"worlds, stepping {row['task']} ({row['loop']})", row["tenfold"])


def equal_work(rows: list[Row]) -> Iterator[Goal]:
    for ours in (r for r in rows if r["library"] == OURS and r["variant"] in (None, ONE_DEVICE)):
        for peer in _like(ours, rows, "learner", "task"):
            if peer["library"] == "rejax" and not (ours["variant"] and peer["variant"]):
                own = f" ({ours['variant']})" if ours["variant"] else ""
                name = " ".join(filter(None, ("rejax", peer["variant"])))
                about = f"{ours['learner'].upper()}{own} on {ours['task']} against {name}"
                yield Goal(about, ours["steps_per_second"] / peer["steps_per_second"], "×", 1.3, 2)


def time_to_score(rows: list[Row]) -> Iterator[Goal]:
    for ours in (row for row in rows if row["library"] == OURS):
        seconds, command = ours["seconds"], f"{ours['task']}, {ours['options']} options"
        peers = [row for row in _like(ours, rows, "task") if row["library"] != OURS]
        for lent, how in ((False, ""), (True, f" {OUR_START}")):
            times = [r["seconds"] for r in peers if r["options"].endswith(OUR_START) == lent]
            if fastest := min(filter(None, times), default=None):
                about = f"Time to 95% on {command}, against the faster peer{how}"
                yield Goal(about, seconds and fastest / seconds, "×", 2, 5)
        if ours["task"] != "navigation":
            yield Goal(f"Time to the published result on {command}", seconds, " s", 60, 20, True)


def startup(rows: list[Row]) -> Iterator[Goal]:
    for row in (row for row in rows if row["cache"] == "warm"):
        about = f"Command to first update, warm cache, {row['task']}"
        yield Goal(about, row["seconds"], " s", 10, 5, True)


def learners(rows: list[Row]) -> Iterator[Goal]:
    for key, what in (("tenfold", "steps"), ("tenfold_worlds", "worlds")):
        if worst := max((row for row in rows if key in row), key=lambda r: r[key], default=None):
            name = f"{worst['learner'].upper()} on {worst['task']}"
            yield _tenfold(f"{what}, training; the worst is {name}", worst[key])


def evaluation(rows: list[Row]) -> Iterator[Goal]:
    worst = max(rows, key=lambda row: row["tenfold"])
    yield _tenfold(f"episodes, evaluating; the worst is {worst['task']}", worst["tenfold"])


def table(folder: Path) -> list[list[str]]:
    """Headings and a line for each goal that the folder's results decide; nothing for none."""
    lines = []
    for part in (throughput, equal_work, time_to_score, startup, learners, evaluation):
        if (path := folder / f"{part.__name__}.json").exists():
            lines += [goal.cells() for goal in part(json.loads(path.read_text())["results"])]
    return [["Goal", "Measured", "Must", "Aim", "Met"], *lines] if lines else []


def _tenfold(about: str, ratio: float) -> Goal:
    return Goal(f"Time for ten times the {about}", ratio, "×", 12, at_most=True)


def _like(row: Row, rows: list[Row], *keys: str) -> list[Row]:
    return [other for other in rows if all(other[key] == row[key] for key in keys)]
