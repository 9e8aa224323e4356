"""Tasks by name."""

from typing import Any, TypeVar

from jaxswarm import checks
from jaxswarm.envs.contract import Env, keywords

Task = TypeVar("Task", bound=type[Env])

TASKS: dict[str, type[Env]] = {}


def register(task: Task) -> Task:
    """Makes a task known to `make` under its `name`. Also works as a class decorator."""
    TASKS[task.name] = task
    return task


def make(name: str, /, **settings: Any) -> Env:
    """Builds a task, or raises `InputError` naming the setting that is wrong."""
    task = TASKS[checks.choice("task", name, TASKS)]
    checks.known_keys(f"{name} setting", settings, keywords(task))
    return task.create(**settings)
