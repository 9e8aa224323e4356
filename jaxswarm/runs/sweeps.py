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
from jaxswarm.runs.policies import PLANNERS, PRETRAINED, load_policy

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
    runs = {
        name: _checkpoints(Path(name)) for name in names if checkpoints and _is_run(name, points)
    }
    if checkpoints and not runs:
        raise InputError("--checkpoints needs a run folder among the policies")
    sources = [source for n in names for source in (runs[n].values() if n in runs else [n])]

    # Loading a planner may solve or time it. So those go last, and the largest team first.
    order = sorted(
        itertools.product(range(len(points)), sources),
        key=lambda pair: (_is_planner(pair[1]), -points[pair[0]][1].num_agents),
    )
    policies = {}
    for index, source in order:
        point, env = points[index]
        try:
            policies[index, source] = load_policy(source, env)
        except InputError as error:
            raise InputError(f"at {describe(point)}: {error}" if point else str(error)) from None

    stages = sorted({steps for run in runs.values() for steps in run}) or [0]
    result = []
    for (index, (point, env)), steps, name in itertools.product(enumerate(points), stages, names):
        if source := runs[name].get(steps, "") if name in runs else name:
            place = {STEPS: steps} | point if runs else point
            result.append(Cell(env, place, name, policies[index, source], num_episodes))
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


def _is_planner(source: str | Path) -> bool:
    return isinstance(source, str) and source.partition(":")[0] in PLANNERS


def _is_run(name: str, points: Sequence[tuple[Point, Env]]) -> bool:
    """As in `load_policy`, a name wins over a folder of that name."""
    known = _is_planner(name) or name in (*points[0][1].baselines, PRETRAINED)
    return not known and Path(name).is_dir()


def _checkpoints(run: Path) -> dict[int, Any]:
    """The policies that a run saved along the way, by steps. Of several seeds, the first's."""
    own, seed = run / "checkpoints", run.resolve()
    seeds = sorted(own.glob("seed_*"), key=lambda folder: (len(folder.name), folder))
    for folder in (own, *seeds, seed.parent / "checkpoints" / seed.name):
        matches = (re.fullmatch(r"policy_(\d+)\.npz", file.name) for file in folder.glob("*"))
        if found := {int(match[1]): folder / match[0] for match in matches if match}:
            return found
    raise InputError(
        f"{run} holds no checkpoints/policy_STEPS.npz; a run saves one at each of its evaluations"
    )
