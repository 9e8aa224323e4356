"""What a run leaves in its folder while it trains: logs, evaluations, policies, checkpoints."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxswarm.evaluation.cells import Cell, play
from jaxswarm.evaluation.episodes import periodic_key
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.logs import Logs, Record, read
from jaxswarm.runs.policies import BEST_FILE

Callback = Callable[[Record], object]  # True stops the run.


class Recorder:
    """Writes one folder. Arrays are on the host, and start with the axis of its seeds."""

    def __init__(
        self,
        folder: RunFolder,
        steps: int,
        callbacks: Sequence[Callback],
        stack: contextlib.ExitStack,
    ) -> None:
        self.folder, self.config, self.callbacks = folder, folder.config, callbacks
        self.told_to_stop = False
        self.logs = Logs(folder.path, self.config.seeds, steps)
        stack.callback(self.logs.close)

    def log(self, steps: int, seconds: float, sums: Mapping[str, np.ndarray]) -> None:
        for index, seed in enumerate(self.config.seeds):
            values = {name: mean(*totals[index]) for name, totals in sums.items()}
            self._write("train", seed, steps, seconds, values)

    def evaluate(
        self,
        steps: int,
        seconds: float,
        policies: Sequence[NetworkPolicy],
        goes_on: Callable[[], bool],
    ) -> None:
        """Saves and scores the policies, unless that was done before. `goes_on` is `play`'s."""
        earlier = read(self.folder.path, "evaluation")
        if any(record["steps"] == steps for record in earlier):
            return
        self.save_policies(steps, policies)
        env, run = self.config.env, self.config.run
        if not run.evaluation_episodes:
            return
        cells = [Cell(env, {}, "", policy, run.evaluation_episodes) for policy in policies]
        played = play(cells, periodic_key(run.seed), shown=False, goes_on=goes_on)
        for seed, policy, each in zip(self.config.seeds, policies, played, strict=True):
            totals = {
                name: (np.nansum(x), int(np.isfinite(x).sum())) for name, x in each.episodes.items()
            }
            values = {name: mean(*pair) for name, pair in totals.items()}
            if self._is_best(values, [record for record in earlier if record["seed"] == seed]):
                self.folder.save_policy(seed, steps, policy, BEST_FILE)
            self._write("evaluation", seed, steps, seconds, values)

    def save_policies(self, steps: int, policies: Sequence[NetworkPolicy], name: str = "") -> None:
        for seed, policy in zip(self.config.seeds, policies, strict=True):
            self.folder.save_policy(seed, steps, policy, name)

    def _is_best(self, values: Record, earlier: Sequence[Record]) -> bool:
        """By the task's headline metric. A tie goes to the later policy."""
        name, metric = next(iter(self.config.env.metrics.items()))
        sign = -1 if metric.lower_is_better else 1
        *before, now = (
            -math.inf if r[name] is None else sign * r[name] for r in (*earlier, values)
        )
        return now >= max(before, default=-math.inf)

    def _write(self, kind: str, seed: int, steps: int, seconds: float, values: Record) -> None:
        record = self.logs.write(kind, seed, steps, seconds, values)
        for callback in self.callbacks:
            answer = callback(record | {"kind": kind, "run": str(self.folder.path)})
            # A count of bytes written, say, is no order to stop.
            self.told_to_stop |= answer is True or answer is np.True_


def mean(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def rows(tree: Any, index: int | slice) -> Any:
    return jax.tree.map(lambda x: x[index], tree)
