"""The one training loop: compiled chunks, with logging and saving between them."""

import contextlib
import dataclasses
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import evaluate, final_key, periodic_key
from jaxswarm.evaluation.intervals import over_seeds, summarise
from jaxswarm.evaluation.report import Report
from jaxswarm.learners.learner import Stats
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import chunk, curves, files
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.logs import Logs
from jaxswarm.runs.progress import ProgressBar

NUM_LOG_POINTS = 100
CHUNK_SECONDS = 2.0  # A chunk is cut to about this long, so that a signal is soon answered.


class Stopped(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@dataclasses.dataclass(frozen=True)
class Run:
    folder: Path
    policies: list[NetworkPolicy]  # one for each seed
    report: Report | None  # None if the run was asked for no final episodes


def train(
    env: Env,
    learner: str = "ppo",
    recipe: str = "default",
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Trains on a task. `options` are those of the command line, with groups as dictionaries."""
    config = RunConfig.resolve(learner, env, recipe, options)
    return complete(RunFolder.create(None if out is None else Path(out), config))


def resume(folder: str | os.PathLike[str]) -> Run:
    """Finishes a run from its last checkpoint."""
    return complete(RunFolder.open(Path(folder)))


def complete(folder: RunFolder) -> Run:
    """Does whatever is left of a folder's run."""
    with folder.locked():
        policies = _Training(folder).finish()
        curves.draw(folder.path, folder.config.env)
        report = _final_report(folder.config, policies) if folder.config.run.episodes else None
        if report:
            files.write_text(folder.path / "results.json", report.to_json())
    return Run(folder.path, policies, report)


class _Training:
    """A run under way: the learner's states, [seed, ...], and the host's count of their updates."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.config, self.learner = folder, folder.config, folder.config.learner
        self.began = time.monotonic()
        inputs = self.learner, self.config.env, np.array(self.config.seeds, np.uint32)
        if folder.checkpoint.exists():
            self.states, seconds = folder.load_checkpoint(jax.eval_shape(chunk.init_seeds, *inputs))
            self.began -= seconds
        elif folder.finished:
            raise InputError(f"{folder.path} is finished, and has no checkpoint left to resume")
        else:
            self.states = chunk.init_seeds(*inputs)
        self.updates = int(np.asarray(self.states.num_updates)[0])
        self.saved_at, self.saved_steps = time.monotonic(), self.steps
        self.unlogged: list[Stats] = []

    @property
    def steps(self) -> int:
        return self.updates * self.learner.steps_per_update

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def finish(self) -> list[NetworkPolicy]:
        """Trains to the end, saves the final policies and returns them."""
        config, total = self.config, self.learner.total_updates
        evaluations = _milestones(total, config.run.num_evaluations)
        log_points = _milestones(total, NUM_LOG_POINTS) | evaluations
        total_steps, headline = (
            total * self.learner.steps_per_update,
            next(iter(config.env.metrics)),
        )
        with (
            contextlib.closing(Logs(self.folder.path, config.seeds, self.steps)) as logs,
            ProgressBar(self.steps, total_steps, headline) as bar,
            _deferred_signals() as signals,
        ):
            count = 1
            while self.updates < total:
                goal = min(point for point in log_points if point > self.updates)
                count = self._advance(min(count, goal - self.updates))
                bar.update(self.steps, self._log(logs)[headline] if self.updates == goal else None)
                if self.updates in evaluations:
                    self._evaluate(logs)
                due = time.monotonic() - self.saved_at >= config.run.checkpoint_seconds
                if due or signals or self.updates == total:
                    self.folder.save_checkpoint(self.states, self.seconds)
                    self.saved_at, self.saved_steps = time.monotonic(), self.steps
                if signals and self.saved_steps == self.steps:
                    advice = f"go on with --resume {self.folder.path}"
                    raise Stopped(f"stopped after {self.steps:,} steps; {advice}", signals[0])
        return self._save_policies(final=True)

    def _advance(self, count: int) -> int:
        """Runs a chunk of `count` updates. Returns how many the next one can afford."""
        began = time.monotonic()
        self.states, stats, finite = chunk.advance(self.learner, self.states, np.int32(count))
        self.updates += count
        if not np.all(np.asarray(finite)):
            kept = f"The checkpoint at {self.saved_steps:,} steps is kept. " * (
                self.saved_steps > 0
            )
            raise FloatingPointError(
                f"training reached a NaN or an infinity within {self.steps:,} steps (seed "
                f"{self.config.seeds[np.argmin(np.asarray(finite))]}). {kept}"
                "Try a lower learning rate or smaller rewards."
            )
        self.unlogged.append(jax.device_get(stats))
        return max(1, int(count * CHUNK_SECONDS / max(time.monotonic() - began, 1e-3)))

    def _log(self, logs: Logs) -> dict[str, float | None]:
        """Logs each seed's statistics since the last time, and returns those of all together."""
        sums = {name: np.sum([s[name] for s in self.unlogged], 0) for name in self.unlogged[0]}
        self.unlogged.clear()
        for index, seed in enumerate(self.config.seeds):
            values = {name: _mean(*totals[index]) for name, totals in sums.items()}
            logs.write("train", seed, self.steps, self.seconds, values)
        return {name: _mean(*totals.sum(0)) for name, totals in sums.items()}

    def _evaluate(self, logs: Logs) -> None:
        run = self.config.run
        for seed, policy in zip(self.config.seeds, self._save_policies(final=False), strict=True):
            episodes = evaluate(
                self.config.env, policy, periodic_key(run.seed), run.evaluation_episodes
            )
            values = {
                name: _mean(np.nansum(x), np.isfinite(x).sum()) for name, x in episodes.items()
            }
            logs.write("evaluation", seed, self.steps, self.seconds, values)

    def _save_policies(self, final: bool) -> list[NetworkPolicy]:
        params, policies = jax.device_get(self.states.policy.params), []
        for index, seed in enumerate(self.config.seeds):
            own = jax.device_put(jax.tree.map(lambda x, index=index: x[index].copy(), params))
            policies.append(NetworkPolicy(self.config.env, own, self.learner.network))
            self.folder.save_policy(seed, self.steps, policies[-1], final)
        return policies


def _final_report(config: RunConfig, policies: list[NetworkPolicy]) -> Report:
    env, run, name = config.env, config.run, config.learner.name

    def score(policy: Policy) -> Any:
        return summarise(env, evaluate(env, policy, final_key(run.seed), run.episodes))

    scores = [score(policy) for policy in policies]
    if len(scores) == 1:
        results = {name: scores[0]}
    else:
        results = {f"{name}, over {len(scores)} seeds": over_seeds(env, scores)}
        results |= {f"{name}, seed {s}": each for s, each in zip(config.seeds, scores, strict=True)}
    if run.baselines:
        results |= {name: score(build(env)) for name, build in env.baselines.items()}
    return Report(env, run.episodes, run.seed, results)


def _milestones(total: int, count: int) -> set[int]:
    """Up to `count` numbers of updates, evenly spread and ending at `total`."""
    return {-(-total * index // count) for index in range(1, count + 1)}


def _mean(total: float, count: float) -> float | None:
    return float(total / count) if count else None


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects a first Ctrl-C or SIGTERM for the loop to answer. A second acts at once."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        restore()
