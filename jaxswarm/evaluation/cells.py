"""Plays many pairs of a task and a policy on the same episodes, and turns them into rows."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np
from jax import Array
from rich.console import Console
from rich.progress import track

from jaxswarm import cpu
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import evaluate
from jaxswarm.evaluation.intervals import differences, summarise
from jaxswarm.evaluation.table import Point, Row, distinct

Episodes = dict[str, np.ndarray]  # What `evaluate` returns.

MAX_THREADS = 4  # XLA spreads one evaluation over cores poorly; several at once fill them.
MAX_PARTS = 12  # A metric with more values than this is split at its quartiles.


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """The work behind one row."""

    env: Env
    point: Point
    name: str
    policy: Policy
    num_episodes: int


@dataclasses.dataclass(frozen=True, eq=False)
class Played:
    env: Env
    point: Point
    name: str
    episodes: Episodes


def play(cells: Sequence[Cell], key: Array) -> list[Played]:
    """Evaluates the cells, several at once. Those with the same task and policy objects share
    one evaluation. A terminal shows the progress."""

    def identity(cell: Cell) -> tuple[int, int, int]:
        return id(cell.env), id(cell.policy), cell.num_episodes

    pool = futures.ThreadPoolExecutor(min(cpu.num_cores(), MAX_THREADS))
    console = Console(stderr=True)
    try:
        jobs = {
            identity(cell): pool.submit(evaluate, cell.env, cell.policy, key, cell.num_episodes)
            for cell in _compilations_first(list({identity(c): c for c in cells}.values()))
        }
        finished = futures.as_completed(jobs.values())
        quiet = not console.is_terminal
        for job in track(finished, "evaluating", len(jobs), console=console, disable=quiet):
            job.result()  # So that a failure stops the rest.
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [Played(c.env, c.point, c.name, jobs[identity(c)].result()) for c in cells]


def _compilations_first(cells: list[Cell]) -> list[Cell]:
    """One cell of each compiled program in turn, so that no thread waits for another's."""
    met: collections.Counter[Any] = collections.Counter()
    turns = {}
    for cell in cells:
        leaves, structure = jax.tree.flatten((cell.env, cell.policy))
        program = structure, tuple(map(np.shape, leaves))
        turns[cell] = met[program]
        met[program] += 1
    return sorted(cells, key=turns.__getitem__)


def compared(played: Sequence[Played]) -> list[Row]:
    """A row for each, with its differences from the first that was played at its point."""
    rows = []
    for each in played:
        first = next(p for p in played if (p.env.name, p.point) == (each.env.name, each.point))
        row = _row(each, each.episodes)
        if first is not each:
            found = differences(each.env, each.episodes, first.episodes)
            row = dataclasses.replace(row, against=first.name, differences=found)
        rows.append(row)
    return rows


def split(played: Sequence[Played], metric: str) -> list[Row]:
    """A row for each value of `metric`, over the episodes that ended with it.

    Each policy sorts the instances in its own way, so these rows are not paired.
    """
    parts = _parts(np.concatenate([each.episodes[metric] for each in played]))
    rows = []
    for label, (low, stop) in parts.items():
        for each in played:
            chosen = (each.episodes[metric] >= low) & (each.episodes[metric] < stop)
            if chosen.any():
                part = {name: values[chosen] for name, values in each.episodes.items()}
                rows.append(dataclasses.replace(_row(each, part), among={metric: label}))
    points = distinct(each.point for each in played)
    return sorted(rows, key=lambda row: points.index(row.point))


def _parts(values: np.ndarray) -> dict[Any, tuple[float, float]]:
    """Each part's label, and its range, which leaves out its upper end."""
    values = values[~np.isnan(values)]
    starts = np.unique(values)
    labels: list[Any] = [int(x) if x.is_integer() else float(str(x)) for x in starts]
    if len(starts) > MAX_PARTS:
        starts = np.unique(np.quantile(values, [0, 0.25, 0.5, 0.75], method="lower"))
        labels = [f"from {start!s}" for start in starts]
    ranges = zip(starts, [*starts[1:], np.inf], strict=False)
    return dict(zip(labels, ranges, strict=True))


def _row(played: Played, episodes: Mapping[str, np.ndarray]) -> Row:
    count = len(next(iter(episodes.values())))
    return Row(played.env.name, played.point, played.name, count, summarise(played.env, episodes))
