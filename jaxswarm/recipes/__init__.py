"""Tuned options as data, by task and learner."""

import contextlib
from typing import Any

from jaxswarm.envs.contract import Env
from jaxswarm.options import merged
from jaxswarm.recipes import defense, navigation, recharge, search

ACCELERATOR = "accelerator"  # the recipe with thousands of worlds and few updates
BUILT_IN = {
    "search": search.recipes,
    "navigation": navigation.recipes,
    "defense": defense.recipes,
    "recharge": recharge.recipes,
}


def of(env: Env, learner: str) -> dict[str, Any]:
    """By name: those of the built-in task that `env` is or extends, and its own on top."""
    found: dict[str, Any] = {}
    for task in type(env).__mro__:
        if task.__module__.startswith("jaxswarm.") and vars(task).get("name") in BUILT_IN:
            found = BUILT_IN[vars(task)["name"]](env).get(learner, {})
    with contextlib.suppress(KeyError):  # A task need not know every learner.
        found = merged(found, env.recipes(learner))
    return found
