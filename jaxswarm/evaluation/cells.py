"""Plays many pairs of a task and a policy on the same episodes, and turns them into rows."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxswarm import cpu
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import evaluate
from jaxswarm.evaluation.intervals import differences, stacked, summarise
from jaxswarm.evaluation.table import Point, Row, distinct
from jaxswarm.progress import Meter

Episodes = dict[str, np.ndarray]  # What `evaluate` returns.

MAX_THREADS = 4  # XLA spreads one evaluation over cores poorly; several at once fill them.
WORKER = "jaxswarm-evaluation"  # how those threads' names begin
POLL_SECONDS = 0.1
MAX_PARTS = 12  # A metric with more values than this is split at its quartiles.


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """The work behind one row."""

    env: Env
    point: Point
    name: str
    policy: Policy
    num_episodes: int
    seed: int | None = None  # that trained the policy, if its name stands for several


@dataclasses.dataclass(frozen=True, eq=False)
class Played:
    env: Env
    point: Point
    name: str
    episodes: Episodes  # [seed, episode] for the mean of a name's seeds
    seed: int | None = None

    @property
    def label(self) -> str:
        if self.seed is not None:
            return f"{self.name}, seed {self.seed}"
        values = next(iter(self.episodes.values()))
        return f"{self.name}, over {len(values)} seeds" if values.ndim > 1 else self.name


def play(
    cells: Sequence[Cell],
    key: Array,
    shown: bool = True,
    goes_on: Callable[[], bool] = lambda: True,
) -> list[Played]:
    """Evaluates the cells, several at once. The seeds of a name are led by their mean.

    Cells with the same task and policy objects share one evaluation. If `goes_on`, which is asked
    several times a second, says no, the work is dropped and `futures.CancelledError` is raised.
    """

    def identity(cell: Cell) -> tuple[int, int, int]:
        return id(cell.env), id(cell.policy), cell.num_episodes

    def count(finished: int) -> None:
        if meter.over.is_set():
            raise futures.CancelledError
        meter.advance(finished)

    work = _compilations_first(list({identity(cell): cell for cell in cells}.values()))
    pool = futures.ThreadPoolExecutor(min(cpu.num_cores(), MAX_THREADS), WORKER)
    total = sum(cell.num_episodes for cell in work)
    try:
        with Meter(f"playing {total:,} episodes", total, shown) as meter:
            jobs = {
                identity(c): pool.submit(
                    evaluate, c.env, c.policy, key, c.num_episodes, progress=count
                )
                for c in work
            }
            waiting = set(jobs.values())
            while waiting:
                finished, waiting = futures.wait(waiting, POLL_SECONDS)
                for job in finished:
                    job.result()  # So that a failure stops the rest.
                if waiting and not goes_on():
                    raise futures.CancelledError
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return _with_means(
        [Played(c.env, c.point, c.name, jobs[identity(c)].result(), c.seed) for c in cells]
    )


def _with_means(played: list[Played]) -> list[Played]:
    result = []
    for _, group in itertools.groupby(played, lambda each: (each.point, each.name)):
        first, *others = seeds = list(group)
        if first.seed is not None and others:
            episodes = stacked([each.episodes for each in seeds])
            result.append(dataclasses.replace(first, episodes=episodes, seed=None))
        result += seeds
    return result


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
        if first.name != each.name:
            found = differences(each.env, each.episodes, first.episodes)
            row = dataclasses.replace(row, against=first.label, differences=found)
        rows.append(row)
    return rows


def split(played: Sequence[Played], metric: str) -> list[Row]:
    """A row for each value of `metric`, over the episodes that ended with it.

    Each policy sorts the instances in its own way, so these rows are not paired.
    """
    parts = _parts(np.concatenate([each.episodes[metric].ravel() for each in played]))
    rows = []
    for label, (low, stop) in parts.items():
        for each in played:
            chosen = (each.episodes[metric] >= low) & (each.episodes[metric] < stop)
            if chosen.any():
                anywhere = np.atleast_2d(chosen).any(0)  # Each seed sorts them in its own way too.
                part = {
                    name: np.where(chosen, values, np.nan)[..., anywhere]
                    for name, values in each.episodes.items()
                }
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
    count, metrics = next(iter(episodes.values())).shape[-1], summarise(played.env, episodes)
    return Row(played.env.name, played.point, played.label, count, metrics, seed=played.seed)
