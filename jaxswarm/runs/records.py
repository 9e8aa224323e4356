"""What a run leaves in its folder while it trains: logs, evaluations, policies, checkpoints."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxswarm.evaluation.cells import Cell, play
from jaxswarm.evaluation.episodes import periodic_key
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.logs import Logs, read


class Recorder:
    """Writes one folder. Arrays are on the host, and start with the axis of its seeds."""

    def __init__(self, folder: RunFolder, steps: int, stack: contextlib.ExitStack) -> None:
        self.folder, self.config = folder, folder.config
        self.logs = Logs(folder.path, self.config.seeds, steps)
        stack.callback(self.logs.close)

    def log(self, steps: int, seconds: float, sums: Mapping[str, np.ndarray]) -> None:
        for index, seed in enumerate(self.config.seeds):
            values = {name: mean(*totals[index]) for name, totals in sums.items()}
            self.logs.write("train", seed, steps, seconds, values)

    def evaluate(
        self,
        steps: int,
        seconds: float,
        policies: Sequence[NetworkPolicy],
        goes_on: Callable[[], bool],
    ) -> None:
        """Saves and scores the policies, unless that was done before. `goes_on` is `play`'s."""
        if any(record["steps"] == steps for record in read(self.folder.path, "evaluation")):
            return
        self.save_policies(steps, policies, final=False)
        env, run = self.config.env, self.config.run
        if not run.evaluation_episodes:
            return
        cells = [Cell(env, {}, "", policy, run.evaluation_episodes) for policy in policies]
        played = play(cells, periodic_key(run.seed), shown=False, goes_on=goes_on)
        for seed, each in zip(self.config.seeds, played, strict=True):
            totals = {
                name: (np.nansum(x), np.isfinite(x).sum()) for name, x in each.episodes.items()
            }
            values = {name: mean(*pair) for name, pair in totals.items()}
            self.logs.write("evaluation", seed, steps, seconds, values)

    def save_policies(self, steps: int, policies: Sequence[NetworkPolicy], final: bool) -> None:
        for seed, policy in zip(self.config.seeds, policies, strict=True):
            self.folder.save_policy(seed, steps, policy, final)


def mean(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def rows(tree: Any, index: int | slice) -> Any:
    return jax.tree.map(lambda x: x[index], tree)
