"""Tasks by name."""

import contextlib
import inspect
import re
from collections.abc import Collection
from typing import Any

from jaxswarm import checks, registry
from jaxswarm.envs.contract import Env, keywords
from jaxswarm.flags import usual_flags
from jaxswarm.options import flatten, nest

TASKS: dict[str, type[Env]] = registry.REGISTERED["task"]


@usual_flags
def make(name: str, /, **settings: Any) -> Env:
    """Builds a task.

    Args:
        name: "search", "navigation", "defense", "recharge", or a task that you registered.
        settings: The task's own; `python -m train.ppo --env NAME --help` lists them.

    Returns:
        An `Env`. A wrong setting raises `InputError`, which names it.
    """
    task = TASKS[registry.known("task", name, TASKS)]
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


def settings_help(task: type[Env]) -> list[tuple[str, Any, str]]:
    """Each setting's name, default and meaning: its `name: meaning` line in the task's docstring,
    or in that of `create`."""
    text = f"{inspect.getdoc(task)}\n{inspect.getdoc(task.create)}"
    meanings = dict(re.findall(r"^ +(\w+): (.+)$", text, re.MULTILINE))
    return [(name, value, meanings.get(name, "")) for name, value in keywords(task).items()]
