"""A run from its start, or from its checkpoint, to its final table."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxswarm import checks, registry
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.report import Report
from jaxswarm.flags import usual_flags
from jaxswarm.hardware import memory
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.progress import Meter
from jaxswarm.runs import files, hosts, scores
from jaxswarm.runs.config import AnyLearner, RunConfig
from jaxswarm.runs.folder import CONFIG_FILE, RESULTS_FILE, RunFolder, read_config, read_results
from jaxswarm.runs.locks import locked
from jaxswarm.runs.policies import final_policies, load_trained
from jaxswarm.runs.records import Callback
from jaxswarm.runs.training import Outcome, Training


@dataclasses.dataclass(frozen=True)
class Run:
    """What `train` and `resume` return. It can stand for its folder wherever a path is taken."""

    folder: Path
    policies: list[NetworkPolicy]  # the final one of each seed
    report: Report | None  # the final table; None without episodes, and on a job's other hosts

    def __fspath__(self) -> str:
        return str(self.folder)


@usual_flags
def train(
    env: Env,
    learner: AnyLearner = "ppo",
    recipe: str | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Run:
    """Trains a policy on a task, into a run folder.

    Args:
        env: The task.
        learner: "ppo", "dqn", another registered name or a `Learner` class, each with the task's
            recipe for it; or a `Learner` object, which is taken as it is.
        recipe: A named set of options. By default, the one for this device.
        out: A new or empty folder. By default, a new one in `runs/`.
        callbacks: Functions that get each logged record, a dictionary. One that returns True ends
            the run there.
        options: The learner's fields, such as `total_steps`, and the run's, such as `num_seeds`
            and `init_from`, with groups as dictionaries. `network` may also be a Flax module,
            `encoder` a function of `(env, obs)`, and `optimizer` one of optax's.

    Returns:
        A `Run`.
    """
    config, callbacks = RunConfig.resolve(learner, env, recipe, options), checked(callbacks)
    return complete(begin(None if out is None else Path(out), config), callbacks)


@usual_flags
def resume(
    folder: str | os.PathLike[str],
    total_steps: float | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    **parts: Any,
) -> Run:
    """Goes on with a run from its last checkpoint.

    Args:
        folder: The run's.
        total_steps: A higher budget, counted from the run's start. Schedules are stretched over
            it, unless the run has `schedule_steps`.
        callbacks: As for `train`.
        parts: The run's own `learner` class, `network`, `encoder` or `optimizer`, if this process
            has not registered it.

    Returns:
        A `Run`.
    """
    _register_as_saved(Path(folder), parts)
    return complete(RunFolder.open(Path(folder)), checked(callbacks), total_steps)


def begin(out: Path | None, config: RunConfig) -> RunFolder:
    """The folder of a new run, once it is known to fit."""
    memory.check_memory(config.learner, config.env, config.run.num_seeds, config.run)
    return RunFolder.create(out, config)


def complete(folder: RunFolder, callbacks: Sequence[Callback] = (), total_steps: Any = None) -> Run:
    """Does whatever is left of a folder's run. What is done is never written again."""
    with locked(folder.path):
        if total_steps is not None:
            folder.lengthen(total_steps)
        (outcome,) = train_together([folder], folder.path, callbacks)
        if isinstance(outcome, FloatingPointError):
            raise outcome
        config = folder.config
        report = read_results(folder.path, config.env) if hosts.leads() else None
        if config.run.episodes and hosts.leads() and not report:
            key = final_key(config.run.seed)
            played = scores.with_scripts(config, {config.learner.name: outcome}, key)
            report = Report.of(played, config.run.seed)
            files.write_text(folder.path / RESULTS_FILE, report.to_json())
    return Run(folder.path, outcome, report)


def train_together(
    folders: Sequence[RunFolder], resume_from: Path, callbacks: Sequence[Callback]
) -> list[Outcome]:
    """Trains folders in one compiled program. They may differ only in their learner's leaves,
    and must have been saved at the same moment, if ever. The caller holds their locks."""
    for folder in folders:
        folder.check_resumable()
    if finished := folders[0].finished:
        env, paths = folders[0].config.env, (final_policies(folder.path) for folder in folders)
        outcomes: list[Outcome] = [[load_trained(path, env)[0] for path in own] for own in paths]
    else:
        with Meter("compiling", shown=hosts.leads()):
            training = Training(folders)
        outcomes = training.finish(resume_from, callbacks)
    if hosts.leads():
        from jaxswarm.runs import curves  # Only now: matplotlib would hold up the first update.

        for folder in folders:
            if not (finished and (folder.path / curves.FILE).exists()):
                curves.draw(folder.path, folder.config.env)
    return outcomes


def checked(callbacks: Any) -> list[Callback]:
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise checks.InputError(f"callbacks must be a list of functions, not {callbacks!r:.200}")
    return list(callbacks)


def _register_as_saved(folder: Path, parts: dict[str, Any]) -> None:
    """Gives each part the name that the run knows it by."""
    document = read_config(folder)
    with files.reading(folder / CONFIG_FILE):
        network = document["options"]["network"]
        names = {"learner": document["learner"], "network": network["body"]}
        names |= {"encoder": network["encoder"], "optimizer": document["options"].get("optimizer")}
    checks.known_keys("keyword of resume", parts, names)
    for kind, value in parts.items():
        registry.adopt(kind, names[kind], value)
