"""Tasks by name."""

import contextlib
from collections.abc import Collection
from typing import Any, TypeVar

from jaxswarm import checks
from jaxswarm.envs.contract import Env, keywords
from jaxswarm.flags import usual_flags
from jaxswarm.options import flatten, nest

Task = TypeVar("Task", bound=type[Env])

TASKS: dict[str, type[Env]] = {}


def register(task: Task) -> Task:
    """Makes a task known to `make` under its `name`. Also works as a class decorator."""
    TASKS[task.name] = task
    return task


@usual_flags
def make(name: str, /, **settings: Any) -> Env:
    """Builds a task, or raises `InputError` naming the setting that is wrong."""
    task = TASKS[checks.choice("task", name, TASKS)]
    checks.known_keys(f"{name} setting", settings, keywords(task))
    return task.create(**settings)


def chosen_settings(env: Env) -> dict[str, Any]:
    """The settings without those that `make` would fill in itself, from defaults or from others."""
    settings = dict(flatten(env.settings()))
    return nest((name, settings[name]) for name in _needed(env, settings))


def unusual_settings(env: Env) -> dict[str, Any]:
    """The chosen settings that differ from the task's defaults, under dotted names."""
    settings, usual = dict(flatten(env.settings())), {}
    with contextlib.suppress(TypeError):  # A task may have settings without defaults.
        usual = dict(flatten(type(env).create().settings()))
    differing = [name for name, value in settings.items() if usual.get(name, ...) != value]
    return {name: settings[name] for name in _needed(env, differing)}


def _needed(env: Env, names: Collection[str]) -> list[str]:
    """Those of the dotted `names` without which `make` would build another task."""
    settings = env.settings()
    kept = dict(flatten(settings))
    for name in names:
        others = {key: value for key, value in kept.items() if key != name}
        with contextlib.suppress(checks.InputError, TypeError):
            if type(env).create(**nest(others.items())).settings() == settings:
                kept = others
    return [name for name in names if name in kept]
