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
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.hardware import chunk, devices
from jaxswarm.hardware.devices import Setup
from jaxswarm.learners.learner import Learner
from jaxswarm.nodes import bare_keys
from jaxswarm.runs import hosts
from jaxswarm.runs.records import rows


@dataclasses.dataclass
class Groups:
    """A learner and its states, [run, ...], for each call of the compiled program."""

    learners: list[Learner]
    states: list[Any]
    setup: Setup

    @classmethod
    def start(
        cls,
        learner: Learner,
        env: Env,
        seeds: np.ndarray,
        setup: Setup,
        given: chunk.Weights,
        meanwhile: Callable[[], object],
    ) -> Self:
        """See `chunk.start`. The leaves of `learner` are [run], as `seeds` is."""
        (first, seed, own), *others = groups = _split((learner, seeds, given))
        states = [chunk.start(first, env, seed, setup, own, meanwhile)]
        states += [chunk.init_seeds(each, env, seed, setup, own) for each, seed, own in others]
        return cls([group[0] for group in groups], states, setup)

    @classmethod
    def load(
        cls, learner: Learner, env: Env, seeds: np.ndarray, setup: Setup, read: Callable[[Any], Any]
    ) -> Self:
        """`read(like)` gives all runs' states on the host; `like` has the shapes of some."""
        learners = _split(learner)
        like = chunk.shapes(learners[0], env, _split(seeds)[0], devices.mesh(learner, setup))
        saved = read(jax.eval_shape(bare_keys, like))
        return cls(learners, [chunk.place(states, like) for states in _split(saved)], setup)

    def advance(self, num_updates: int) -> tuple[chunk.Sums, np.ndarray]:
        """What `chunk.advance` reports, [run, ...], on the host."""
        reports = []
        for index, learner in enumerate(self.learners):
            self.states[index], *report = chunk.advance(
                learner, self.states[index], np.int32(num_updates), self.setup
            )
            _check_copies(learner, self.states[index].policy.params)
            reports.append(jax.device_get(tuple(report)))
        return joined(reports)

    def on_host(self, part: Callable[[Any], Any] = lambda states: states) -> Any:
        """That part of all states, [run, ...]. The next `advance` may write over it."""
        parts = [bare_keys(part(states)) for states in self.states]
        if len(parts) == 1 or hosts.several():
            return joined(hosts.gather(parts))
        return jax.tree.map(_stacked, *parts)


def joined(trees: list[Any]) -> Any:
    return trees[0] if len(trees) == 1 else jax.tree.map(lambda *x: np.concatenate(x), *trees)


def _check_copies(learner: Learner, params: Any) -> None:
    """A learner that did not average its gradients would learn from one device's share alone."""
    first, *others = min(jax.tree.leaves(params), key=np.size).addressable_shards
    if not all(np.allclose(first.data, other.data, equal_nan=True) for other in others):
        raise InputError(
            f"{learner.name} gives each device other weights. Change them with its `fit` or "
            "`descend`, which average the gradients, or set max_devices to 1."
        )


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
