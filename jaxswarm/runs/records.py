"""What a run leaves in its folder while it trains: logs, evaluations, policies, checkpoints."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxswarm.evaluation.episodes import evaluate, periodic_key
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.logs import Logs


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

    def evaluate(self, steps: int, seconds: float, policies: Sequence[NetworkPolicy]) -> None:
        self.save_policies(steps, policies, final=False)
        env, run = self.config.env, self.config.run
        if not run.evaluation_episodes:
            return
        for seed, policy in zip(self.config.seeds, policies, strict=True):
            episodes = evaluate(env, policy, periodic_key(run.seed), run.evaluation_episodes)
            values = {key: mean(np.nansum(x), np.isfinite(x).sum()) for key, x in episodes.items()}
            self.logs.write("evaluation", seed, steps, seconds, values)

    def save_policies(self, steps: int, policies: Sequence[NetworkPolicy], final: bool) -> None:
        for seed, policy in zip(self.config.seeds, policies, strict=True):
            self.folder.save_policy(seed, steps, policy, final)


def mean(total: float, count: float) -> float | None:
    return float(total / count) if count else None


def rows(tree: Any, index: int | slice) -> Any:
    return jax.tree.map(lambda x: x[index], tree)
