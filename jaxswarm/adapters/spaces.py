"""Gymnasium's spaces for a view, and the values that cross to and from the host."""

from typing import Any

import numpy as np
from gymnasium import spaces

from jaxswarm.adapters.view import View
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import FEATURE_BOUND, Env


def box(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, shape, np.float32)


def observation_space(view: View) -> spaces.Space:
    """That of one agent if the view is per agent, else the team's."""
    shown, skip = view.shapes()[0], int(view.per_agent)
    if view.flatten:
        return box(shown["obs"].shape[skip:])
    parts: dict[str, spaces.Space] = {
        name: box(part.shape[skip:]) for name, part in shown["obs"].items()
    }
    mask_shape = shown["action_mask"].shape[skip:]
    return spaces.Dict(parts | {"action_mask": spaces.Box(0, 1, mask_shape, np.int8)})


def observation(view: View, shown: np.ndarray) -> Any:
    """New arrays from the records of `View.observe`, with any leading axes."""
    if not shown["bounded"].all():
        raise InputError(
            f"the {view.network.encoder!r} encoder of {view.env.name} gave a value that is not "
            f"within ±{FEATURE_BOUND:g}, the observation space's bound; scale its features down"
        )
    obs = shown["obs"]
    if view.flatten:
        return obs.copy()
    parts = {name: obs[name].copy() for name in obs.dtype.names or ()}
    return parts | {"action_mask": action_mask(shown)}


def row(obs: Any, index: int) -> Any:
    """One agent's or one world's share of an `observation`."""
    if isinstance(obs, dict):
        return {name: part[index] for name, part in obs.items()}
    return obs[index]


def action_mask(shown: np.ndarray) -> np.ndarray:
    """int8[..., agent, action], the type that `Space.sample` asks for; 1 = allowed."""
    return shown["action_mask"].astype(np.int8)


def checked_actions(env: Env, actions: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`actions` as int32 of this shape. Compiled code could not refuse one out of range."""
    try:
        array = np.asarray(actions)
    except ValueError:  # Rows of unequal lengths.
        array = np.asarray(None)
    if array.shape != shape or array.dtype.kind not in "iu":
        raise InputError(f"expected integer actions of shape {shape}, not {actions!r:.200}")
    if array.min() < 0 or array.max() >= env.num_actions:
        wrong = array.min() if array.min() < 0 else array.max()
        raise InputError(f"an action must be between 0 and {env.num_actions - 1}, not {wrong}")
    return array.astype(np.int32)


def defined_metrics(env: Env, metrics: Any) -> dict[str, np.ndarray]:
    """bool[...] for each metric: whether it counts, as a time to find does only on success."""
    always = np.ones(metrics.shape, bool)
    return {name: always & metric.defined(metrics) for name, metric in env.metrics.items()}
