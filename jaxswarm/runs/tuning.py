"""Sweeps over a learner's options: a run folder for each combination, and one ranked table."""

import contextlib
import dataclasses
import itertools
import math
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import jax

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.episodes import periodic_key
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.evaluation.report import Report
from jaxswarm.flags import usual_flags
from jaxswarm.hardware import memory
from jaxswarm.learners.learner import Learner, grouped
from jaxswarm.options import flatten, merged, nest
from jaxswarm.runs import files, hosts, loop, scores
from jaxswarm.runs.config import AnyLearner, RunConfig, RunOptions, default_recipe
from jaxswarm.runs.folder import CONFIG_FILE, SWEEP_FILE, RunFolder, begin
from jaxswarm.runs.locks import locked
from jaxswarm.runs.records import Callback

MAX_RUNS = 256  # combinations × seeds; each keeps up to two files open


@dataclasses.dataclass(frozen=True)
class Ranking:
    folder: Path
    best: Path | None  # the first row's run folder; None as for `Run.report`
    report: Report | None  # the combinations from best to worst, then the task's scripts
    failures: dict[str, str]  # combinations that reached a NaN, and when


@dataclasses.dataclass(frozen=True)
class Plan:
    """Every combination of a sweep, checked."""

    configs: dict[str, RunConfig]  # by a label such as "learning_rate=0.001 clip=0.1"
    rank_by: str

    @classmethod
    def resolve(
        cls,
        learner: AnyLearner,
        env: Env,
        recipe: str | None,
        options: Mapping[str, Any],
        over: Mapping[str, Any],
        rank_by: str | None = None,
    ) -> Self:
        options = grouped(options)
        axes, fixed = _axes(over), dict(flatten(options))
        if both := axes.keys() & fixed.keys():
            raise InputError(f"{min(both)} is both set and swept")
        own = set(RunOptions.fields())
        if shared := axes.keys() & {"env", *own}:
            raise InputError(
                f"a sweep is over the learner's options, not {min(shared)}. "
                "For several seeds, add --num-seeds."
            )
        run = RunOptions().override({name: options[name] for name in own & options.keys()})
        if not run.episodes:
            raise InputError("a sweep needs episodes to rank by")
        count = math.prod(map(len, axes.values()))
        checks.integer("combinations × num_seeds", count * run.num_seeds, 1, MAX_RUNS)

        choices = (
            nest(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())
        )
        variants = [merged(options, chosen) for chosen in choices]
        if not isinstance(learner, Learner):  # One recipe for all, to compare them.
            recipe = recipe or default_recipe(learner, env, variants)
        resolved = [RunConfig.resolve(learner, env, recipe, variant) for variant in variants]
        labels = _labels(list(axes), resolved)
        if repeated := [label for label in labels if labels.count(label) > 1]:
            raise InputError(f"the sweep has {repeated[0]} twice")
        configs = dict(zip(labels, resolved, strict=True))
        metric = checks.choice("metric", rank_by or next(iter(env.metrics)), env.metrics)
        return cls(configs, metric)

    def to_document(self) -> dict[str, Any]:
        runs = {label: config.to_document() for label, config in self.configs.items()}
        return {"runs": runs, "rank_by": self.rank_by}


@dataclasses.dataclass(frozen=True)
class SweepFolder:
    path: Path
    members: dict[str, RunFolder]  # by label
    rank_by: str

    @classmethod
    def create(cls, path: Path | None, plan: Plan) -> Self:
        configs = list(plan.configs.values())
        shapes = [jax.tree.structure(config.learner) for config in configs]
        for shape, config in dict(zip(shapes, configs, strict=True)).items():
            num_runs = shapes.count(shape) * config.run.num_seeds
            memory.check_memory(config.learner, config.env, num_runs, config.run)
        name = f"{configs[0].env.name}-{configs[0].learner.name}-sweep"
        document: dict[str, Any] = {"runs": list(plan.configs), "rank_by": plan.rank_by}
        document["configs"] = [config.to_saved() for config in configs]
        path = begin(path, name, SWEEP_FILE, document)
        members = {
            label: RunFolder.create(path / f"run_{index}", config)
            for index, (label, config) in enumerate(plan.configs.items())
        }
        return cls(path, members, plan.rank_by)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Makes the run folders that a kill kept from being made."""

        def member(index: int) -> RunFolder:
            folder = path / f"run_{index}"
            if (folder / CONFIG_FILE).exists() or "configs" not in document:
                return RunFolder.open(folder)
            return RunFolder.create(folder, RunConfig.from_document(document["configs"][index]))

        document = files.read_json(file := path / SWEEP_FILE)
        with files.reading(file):
            labels = files.current(file, document)["runs"]
            members = {label: member(index) for index, label in enumerate(labels)}
            return cls(path, members, document["rank_by"])

    @property
    def plan(self) -> Plan:
        return Plan({label: run.config for label, run in self.members.items()}, self.rank_by)


@usual_flags
def sweep(
    env: Env,
    over: Mapping[str, Any],
    learner: AnyLearner = "ppo",
    recipe: str | None = None,
    out: str | os.PathLike[str] | None = None,
    rank_by: str | None = None,
    *,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> Ranking:
    """Trains every combination of some options, and ranks them.

    Args:
        env: The task.
        over: A list of values for each swept option, such as {"learning_rate": [1e-3, 3e-3]}.
        learner: As for `train`, as are `recipe`, `out`, `callbacks` and `options`.
        rank_by: A metric. By default, the task's first.

    Returns:
        A ranking, with the sweep's `folder`, the `best` run's folder and the table as `report`.
    """
    callbacks = loop.checked(callbacks)
    plan = Plan.resolve(learner, env, recipe, options, over, rank_by)
    return complete(SweepFolder.create(None if out is None else Path(out), plan), callbacks)


def complete(
    folder: SweepFolder, callbacks: Sequence[Callback] = (), total_steps: Any = None
) -> Ranking:
    """Does whatever is left of a sweep. Combinations of one shape share one compiled program."""
    outcomes: dict[str, loop.Outcome] = {}
    with contextlib.ExitStack() as stack:
        groups: dict[Hashable, list[str]] = {}
        for label, run in folder.members.items():
            stack.enter_context(locked(run.path))
            run.check_resumable()  # Before any of them trains.
            if total_steps is not None:
                run.lengthen(total_steps)
            together = jax.tree.structure(run.config.learner), run.saved_seconds, run.finished
            groups.setdefault(together, []).append(label)
        for labels in groups.values():
            runs = [folder.members[label] for label in labels]
            outcomes |= zip(labels, loop.train_together(runs, folder.path, callbacks), strict=True)
    failures = {label: str(x) for label, x in outcomes.items() if not isinstance(x, list)}
    if len(failures) == len(outcomes):
        raise FloatingPointError(f"in every combination, {failures.popitem()[1]}")
    if not hosts.leads():
        return Ranking(folder.path, None, None, failures)
    trained = {label: x for label, x in outcomes.items() if isinstance(x, list)}
    best, report = _ranked(folder, trained)
    files.write_text(folder.path / "ranking.json", report.to_json())
    return Ranking(folder.path, best, report, failures)


def _ranked(folder: SweepFolder, trained: Mapping[str, Sequence[Any]]) -> tuple[Path, Report]:
    config = next(iter(folder.members.values())).config
    key = periodic_key(config.run.seed)  # Choosing is tuning: the final episodes stay unseen.
    sign = 1 if config.env.metrics[folder.rank_by].lower_is_better else -1
    played = scores.with_scripts(config, trained, key)
    rows = {p.name: summarise(config.env, p.episodes) for p in played if p.seed is None}

    def badness(label: str) -> float:
        mean = rows[label][folder.rank_by].mean
        return math.inf if mean is None else sign * mean

    order = sorted(trained, key=badness)
    results = {f"{folder.members[label].path.name}: {label}": rows[label] for label in order}
    results |= {name: row for name, row in rows.items() if name not in trained}
    report = Report(config.env, config.run.episodes, config.run.seed, results)
    return folder.members[order[0]].path, report


def _labels(axes: list[str], configs: Sequence[RunConfig]) -> list[str]:
    """The swept values, and any fields that tell two networks of one class apart."""
    values = [dict(flatten(config.learner.to_document())) for config in configs]
    shared = [name for name in values[0] if all(name in each for each in values)]
    varied = [name for name in shared if any(each[name] != values[0][name] for each in values)]
    names = dict.fromkeys([*axes, *varied])
    return [" ".join(f"{name}={each.get(name)}" for name in names) for each in values]


def _axes(over: Any) -> dict[str, list[Any]]:
    """Each swept option's dotted name and values."""
    if not isinstance(over, Mapping) or not over:
        raise InputError("a sweep names options and their values: --sweep.learning-rate 1e-3 3e-3")
    axes = {}
    for name, values in flatten(grouped(over)):
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"sweep.{name} needs a list of values, not {values!r}")
        if name.startswith("env."):
            raise InputError(f"a sweep ranks runs on one task, so it cannot vary {name}")
        axes[name] = list(values)
    return axes
