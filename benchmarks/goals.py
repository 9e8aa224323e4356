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
        about, aim = f"Stepping {task} against MPE", 30 if task == "navigation" else 2
        for own, peer, how in (
            (PLAY, PLAIN, ""),
            (PLAIN, PLAIN, ", both in the plain loop"),
            (PLAY, PLAY, ", both in `play`"),
        ):
            pair = [rates.get(key, {}).get(USUAL_WORLDS) for key in ((task, own), (MPE, peer))]
            if pair[0] and pair[1]:
                yield Goal(f"{about}, {USUAL_WORLDS:,} worlds{how}", pair[0] / pair[1], "×", 1, aim)
        ratio = max(rates[task, PLAY].values()) / max(rates[MPE, PLAIN].values())
        yield Goal(f"{about}, each at its best size", ratio, "×", 1, aim)
    for task in tasks:
        by_size = rates[task, PLAY]
        for size in (size for size in by_size if 10 * size in by_size):
            yield _tenfold(f"worlds, stepping {task}", 10 * by_size[size] / by_size[10 * size])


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
