"""The one training loop: compiled chunks, with logging and saving between them."""

import contextlib
import re
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxswarm import registry
from jaxswarm.hardware import chunk, memory
from jaxswarm.networks.policy import NetworkPolicy, param_shapes
from jaxswarm.nodes import named_leaves
from jaxswarm.progress import TrainingMeter, next_count
from jaxswarm.runs import hosts, logs, signals
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.groups import Groups, joined
from jaxswarm.runs.policies import POLICY_FILE
from jaxswarm.runs.records import Callback, Recorder, mean, rows

NUM_LOG_POINTS = 100
CHUNK_SECONDS = 2.0  # A chunk is cut to about this long, so that a signal is soon answered.

Outcome = list[NetworkPolicy] | FloatingPointError  # A policy for each seed, or why not.


class Training:
    """Runs under way: their states, [folder × seed, ...], and the host's count of their updates."""

    def __init__(self, folders: Sequence[RunFolder]) -> None:
        self.folders, self.config = folders, folders[0].config
        self.began, seconds = time.monotonic(), folders[0].saved_seconds
        self.began -= seconds or 0
        described = repr([seconds, *(folder.config.to_document() for folder in folders)])
        hosts.check_same(
            re.sub(registry.MADE_UP, "", described),
            "the job's processes differ in their options, or do not see the same run folder",
        )
        num_seeds = self.config.run.num_seeds
        self.learner = jax.tree.map(
            lambda *values: np.repeat(np.array(values, np.float32), num_seeds),
            *(folder.config.learner for folder in folders),
        )
        seeds = np.tile(np.array(self.config.seeds, np.uint32), len(folders))
        inputs = self.learner, self.config.env, seeds, self.config.run
        if seconds is None:
            for folder in folders if hosts.leads() else ():
                folder.prepare()
            self.groups = Groups.start(*inputs, self._starting_weights(), logs.preload)
        else:
            memory.check_memory(self.config.learner, self.config.env, len(seeds), self.config.run)
            self.groups = Groups.load(*inputs, self._read)
            self.groups.advance(0)  # Compiles now, while a signal need wait for nothing.
        self.updates = int(self.groups.on_host(lambda states: states.num_updates)[0])
        self.saved_at, self.saved_steps = time.monotonic(), self.steps
        self.unlogged: list[chunk.Sums] = []
        self.failures: dict[int, FloatingPointError] = {}  # by the folder's place
        self.recorders: dict[int, Recorder] = {}  # of those still sound, on the leading host

    def _starting_weights(self) -> chunk.Weights:
        """Those of `init_from` that fit, [run, ...]: a central critic's may not, and start anew."""
        wanted = named_leaves(param_shapes(self.config.env, self.config.learner.network))
        policies = self.config.starting_policies() * len(self.folders)
        each = [named_leaves(policy.params) for policy in policies]
        return {
            name: np.stack([weights[name] for weights in each])
            for name, leaf in wanted.items()
            if each and name in each[0] and each[0][name].shape == leaf.shape
        }

    def _read(self, like: Any) -> Any:
        count = self.config.run.num_seeds
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *x.shape[1:]), x.dtype), like)
        return joined([folder.load_checkpoint(one) for folder in self.folders])

    @property
    def steps(self) -> int:
        return self.updates * self.learner.steps_per_update

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def finish(self, resume_from: Path, callbacks: Sequence[Callback]) -> list[Outcome]:
        """Trains to the end, or until a callback says stop, and saves the final policies."""
        run, total = self.config.run, self.learner.total_updates
        evaluations = _milestones(total, run.num_evaluations)
        log_points = _milestones(total, NUM_LOG_POINTS) | evaluations
        headline = next(iter(self.config.env.metrics))
        with contextlib.ExitStack() as stack:
            for place, folder in enumerate(self.folders if hosts.leads() else ()):
                self.recorders[place] = Recorder(folder, self.steps, callbacks, stack)
            total_steps = total * self.learner.steps_per_update
            bar = TrainingMeter(self.steps, total_steps, headline, hosts.leads())
            stack.enter_context(bar)
            received, count = stack.enter_context(signals.deferred()), 1
            while True:
                if self.updates in evaluations:  # On resuming too: a signal may have cut it short.
                    self._evaluate(received)
                # Only the writer's clock knows when the last checkpoint was done.
                old = hosts.leads() and time.monotonic() - self.saved_at >= run.checkpoint_seconds
                told = any(recorder.told_to_stop for recorder in self.recorders.values())
                flags = old, told or self.updates == total, max(received, default=0)
                count, due, ended, stop = hosts.highest([count, *flags])
                if (due or ended or stop) and self.steps > self.saved_steps:
                    self._save_checkpoints()
                if stop:
                    hosts.highest([0])  # No process may end the job before the checkpoint is whole.
                    advice = f"go on with --resume {resume_from}"
                    raise signals.Stopped(f"stopped after {self.steps:,} steps; {advice}", stop)
                if ended or len(self.failures) == len(self.folders):
                    break
                goal = min(point for point in log_points if point > self.updates)
                count = self._advance(count, goal)
                bar.update(self.steps, self._log().get(headline) if self.updates == goal else None)
        for place, recorder in self.recorders.items():
            recorder.folder.shelve_ending(self.steps)
            recorder.save_policies(self.steps, self._policies(place), POLICY_FILE)
        return [self.failures.get(n) or self._policies(n) for n in range(len(self.folders))]

    def _evaluate(self, received: list[int]) -> None:
        """Saves the policies and logs their scores. A signal to any process drops the episodes."""

        def goes_on(busy: bool = True) -> bool:
            anyone_busy, stop = hosts.highest([busy, max(received, default=0)])
            return bool(anyone_busy and not stop)

        with contextlib.suppress(CancelledError):
            for place, recorder in self.recorders.items():
                recorder.evaluate(self.steps, self.seconds, self._policies(place), goes_on)
            while goes_on(busy=False):  # The others wait for the first process.
                pass

    def _advance(self, planned: int, goal: int) -> int:
        """Runs the `planned` updates, but not past `goal`. Returns the next plan."""
        began, count = time.monotonic(), min(planned, goal - self.updates)
        stats, finite = self.groups.advance(count)
        self.updates += count
        self.unlogged.append(stats)
        for index in np.flatnonzero(~finite).tolist():
            place, seed = divmod(index, self.config.run.num_seeds)
            self.recorders.pop(place, None)
            self.failures.setdefault(place, self._failure(self.config.seeds[seed]))
        return next_count(planned, count, time.monotonic() - began, CHUNK_SECONDS)

    def _failure(self, seed: int) -> FloatingPointError:
        kept = f"The checkpoint at {self.saved_steps:,} steps is kept. " * (self.saved_steps > 0)
        return FloatingPointError(
            f"training reached a NaN or an infinity within {self.steps:,} steps (seed {seed}). "
            f"{kept}Try a lower learning rate or smaller rewards."
        )

    def _log(self) -> dict[str, float | None]:
        """Logs each seed's statistics since the last time, and returns those of all together."""
        sums = {name: np.sum([s[name] for s in self.unlogged], 0) for name in self.unlogged[0]}
        self.unlogged.clear()
        for place, recorder in self.recorders.items():
            recorder.log(self.steps, self.seconds, self._own(place, sums))
        return {name: mean(*np.nansum(totals, 0)) for name, totals in sums.items()}

    def _save_checkpoints(self) -> None:
        states, seconds = self.groups.on_host(), self.seconds
        for place in self.recorders:
            self.folders[place].save_checkpoint(self._own(place, states), seconds)
        self.saved_at, self.saved_steps = time.monotonic(), self.steps

    def _policies(self, place: int) -> list[NetworkPolicy]:
        config = self.folders[place].config
        params = self.groups.on_host(lambda states: states.policy.params)
        params = jax.tree.map(np.copy, self._own(place, params))  # The next chunk reuses these.
        return [
            NetworkPolicy(config.env, jax.device_put(rows(params, index)), config.learner.network)
            for index in range(config.run.num_seeds)
        ]

    def _own(self, place: int, tree: Any) -> Any:
        """A folder's part of host arrays, [seed, ...]."""
        count = self.config.run.num_seeds
        return rows(tree, slice(place * count, (place + 1) * count))


def _milestones(total: int, count: int) -> set[int]:
    """Up to `count` numbers of updates, evenly spread and ending at `total`."""
    return {-(-total * index // count) for index in range(1, count + 1)}
