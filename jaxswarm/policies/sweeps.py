"""Turns a sweep's axes and policy names into cells, checking all of them."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import make
from jaxswarm.evaluation.cells import Cell
from jaxswarm.evaluation.table import Point, describe, distinct
from jaxswarm.policies.loading import each_seed, is_folder, is_planner, load_policy

STEPS = "training_steps"  # The axis of checkpoints.
MAX_VALUES = 100  # on one axis


def grid(
    task: str, fixed: Mapping[str, Any], axes: Mapping[str, Sequence[Any]]
) -> list[tuple[Point, Env]]:
    """The task at each combination of the axes' values. `a.b` is entry `b` of the setting `a`."""
    for name, values in axes.items():
        if name in fixed:
            raise InputError(f"{name} is both swept and fixed")
        if not 1 <= len(values) <= MAX_VALUES:
            raise InputError(f"{name} needs 1 to {MAX_VALUES} values to sweep, not {len(values)}")
        if len(distinct(map(_label, values))) < len(values):
            raise InputError(f"{name} has the same value twice")
    combinations = (
        dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())
    )
    return [
        ({name: _label(value) for name, value in swept.items()}, _make(task, {**fixed, **swept}))
        for swept in combinations
    ]


def cells(
    points: Sequence[tuple[Point, Env]],
    names: Sequence[str],
    num_episodes: int,
    checkpoints: bool = False,
) -> list[Cell]:
    """Each policy at each point. With `checkpoints`, a run is played at each of its own, and
    every other policy stands beside all of them."""
    first = points[0][1]
    runs = {n: _checkpoints(Path(n)) for n in names if checkpoints and is_folder(n, first)}
    if checkpoints and not runs:
        raise InputError("--checkpoints needs a run folder among the policies")
    others = {name: each_seed(name, first) for name in names if name not in runs}
    stages = [*(seeds for run in runs.values() for seeds in run.values()), *others.values()]
    sources = [source for seeds in stages for source in seeds.values()]

    # Loading a planner may solve or time it. So those go last, and the largest team first.
    order = sorted(
        itertools.product(range(len(points)), sources),
        key=lambda pair: (is_planner(pair[1]), -points[pair[0]][1].num_agents),
    )
    policies = {}
    for index, source in order:
        point, env = points[index]
        try:
            policies[index, source] = load_policy(source, env)
        except InputError as error:
            raise InputError(f"at {describe(point)}: {error}" if point else str(error)) from None

    counts = sorted({steps for run in runs.values() for steps in run}) or [0]
    result = []
    for (index, (point, env)), steps, name in itertools.product(enumerate(points), counts, names):
        place = {STEPS: steps} | point if runs else point
        for seed, source in (runs[name].get(steps, {}) if name in runs else others[name]).items():
            result.append(Cell(env, place, name, policies[index, source], num_episodes, seed))
    return result


def _make(task: str, settings: Mapping[str, Any]) -> Env:
    env = make(task, **{name: value for name, value in settings.items() if "." not in name})
    for name in settings:
        if "." in name:
            whole, (group, entry) = env.settings(), name.split(".", 1)
            entries = whole[checks.choice(f"{task} setting", group, whole)] or {}
            if not isinstance(entries, Mapping):
                raise InputError(f"{group} has no parts, so {name} cannot be swept")
            env = make(task, **whole | {group: {**entries, entry: settings[name]}})
    return env


def _label(value: Any) -> Any:
    """A number if it reads as one, so that it can be plotted to scale; otherwise text."""
    with suppress(ValueError):
        if math.isfinite(number := float(str(value))):
            return int(number) if number.is_integer() else number
    return value if isinstance(value, str) else str(value).replace("'", "")


def _checkpoints(run: Path) -> dict[int, dict[int | None, Any]]:
    """The policies that a run saved along the way, by steps and then as from `each_seed`."""
    own, whole = run / "checkpoints", run.resolve()
    seeds = sorted((int(folder.name[5:]), folder) for folder in own.glob("seed_[0-9]*"))
    found: dict[int, dict[int | None, Any]] = {}
    single: list[Any] = [(None, own), (None, whole.parent / "checkpoints" / whole.name)]
    for seed, folder in seeds or single:
        for file in folder.glob("*"):
            if match := re.fullmatch(r"policy_(\d+)\.npz", file.name):
                found.setdefault(int(match[1]), {})[seed] = file
    if found:
        return found
    raise InputError(
        f"{run} holds no checkpoints/policy_STEPS.npz; a run saves one at each of its evaluations"
    )
