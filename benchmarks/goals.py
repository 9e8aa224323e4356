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
    rates: dict[str, dict[int, float]] = {}
    for row in rows:
        rates.setdefault(row["task"], {})[row["worlds"]] = row["steps_per_second"]
    peer = rates.pop(MPE, None)
    for task, own in rates.items():
        if peer and not task.endswith("× 10"):
            aim = 30 if task == "navigation" else 2
            if USUAL_WORLDS in own:
                ratio = own[USUAL_WORLDS] / peer[USUAL_WORLDS]
                yield Goal(
                    f"Stepping {task} against MPE, {USUAL_WORLDS:,} worlds", ratio, "×", 1, aim
                )
            ratio = max(own.values()) / max(peer.values())
            yield Goal(f"Stepping {task} against MPE, each at its best size", ratio, "×", 1, aim)
    for task, own in rates.items():
        for size in own.keys() & {size / 10 for size in own}:
            yield _tenfold(f"worlds, stepping {task}", 10 * own[size] / own[10 * size])


def equal_work(rows: list[Row]) -> Iterator[Goal]:
    for ours in (row for row in rows if row["library"] == OURS and not row["variant"]):
        for peer in _like(ours, rows, "learner", "task"):
            if peer["library"] == "rejax":
                name = " ".join(filter(None, ("rejax", peer["variant"])))
                about = f"{ours['learner'].upper()} on {ours['task']} against {name}"
                yield Goal(about, ours["steps_per_second"] / peer["steps_per_second"], "×", 1.3, 2)


def time_to_score(rows: list[Row]) -> Iterator[Goal]:
    for ours in (row for row in rows if row["library"] == OURS):
        seconds, command = ours["seconds"], f"{ours['task']}, {ours['options']} options"
        peers = [
            row["seconds"]
            for row in _like(ours, rows, "task")
            if row["library"] != OURS and row["seconds"]
        ]
        if peers:
            ratio = seconds and min(peers) / seconds
            yield Goal(f"Time to 95% on {command}, against the faster peer", ratio, "×", 2, 5)
        elif ours["task"] != "navigation":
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
