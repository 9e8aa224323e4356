"""Runs that train together: side by side on an accelerator, and in turn on a CPU.

There batched products are slower, and each run keeps arrays of its own, so that taking turns
copies no replay.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from jaxswarm import cpu
from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner
from jaxswarm.learners.stats import Stats
from jaxswarm.runs import chunk, hosts
from jaxswarm.runs.records import rows


@dataclasses.dataclass
class Groups:
    """A learner and its states, [run, ...], for each call of the compiled program."""

    learners: list[Learner]
    states: list[Any]

    @classmethod
    def start(
        cls, learner: Learner, env: Env, seeds: np.ndarray, meanwhile: Callable[[], object]
    ) -> Self:
        """See `chunk.start`. The leaves of `learner` are [run], as `seeds` is."""
        learners, (first, *others) = _split(learner), _split(seeds)
        states = [chunk.start(learners[0], env, first, meanwhile)]
        pairs = zip(learners[1:], others, strict=True)
        return cls(learners, states + [chunk.init_seeds(each, env, own) for each, own in pairs])

    @classmethod
    def load(
        cls, learner: Learner, env: Env, seeds: np.ndarray, read: Callable[[Any], Any]
    ) -> Self:
        """`read(like)` gives all runs' states on the host; `like` has the shapes of some."""
        learners = _split(learner)
        like = chunk.shapes(learners[0], env, _split(seeds)[0])
        return cls(learners, [chunk.place(states, like) for states in _split(read(like))])

    def advance(self, num_updates: int) -> tuple[Stats, np.ndarray]:
        """What `chunk.advance` reports, [run, ...], on the host."""
        reports = []
        for index, learner in enumerate(self.learners):
            self.states[index], *report = chunk.advance(
                learner, self.states[index], np.int32(num_updates)
            )
            reports.append(jax.device_get(tuple(report)))
        return joined(reports)

    def on_host(self, part: Callable[[Any], Any] = lambda states: states) -> Any:
        """That part of all states, [run, ...]. The next `advance` may write over it."""
        parts = [part(states) for states in self.states]
        if len(parts) == 1 or hosts.several():
            return joined(hosts.gather(parts))
        return jax.tree.map(_stacked, *parts)


def joined(trees: list[Any]) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *x: np.concatenate(x), *trees)


def _stacked(*runs: jax.Array) -> np.ndarray:
    """Straight from the devices' pieces: to gather each run first would copy every replay twice."""
    whole = np.empty((len(runs), *runs[0].shape), runs[0].dtype)
    for place, run in enumerate(runs):
        for piece in run.addressable_shards:
            whole[place][piece.index] = piece.data
    return whole[:, 0]


def _split(tree: Any) -> list[Any]:
    if cpu.on_accelerator():
        return [tree]
    return [rows(tree, slice(run, run + 1)) for run in range(len(jax.tree.leaves(tree)[0]))]
