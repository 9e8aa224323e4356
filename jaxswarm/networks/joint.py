"""A team's actions as one integer, with agent 0 as the lowest digit."""

import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_JOINT_ACTIONS = 65_536


def encode(action: Array, num_actions: int) -> Array:
    """int32[..., 1] from int32[..., agent]."""
    return (action * num_actions ** np.arange(action.shape[-1])).sum(-1, keepdims=True)


def decode(joint: Array, num_agents: int, num_actions: int) -> Array:
    """int32[..., agent] from int32[..., 1]."""
    return joint // num_actions ** np.arange(num_agents) % num_actions


def mask(action_mask: Array) -> Array:
    """bool[1, joint action] from bool[agent, action]."""
    num_agents, num_actions = action_mask.shape
    digits = decode(jnp.arange(num_actions**num_agents)[:, None], num_agents, num_actions)
    return action_mask[np.arange(num_agents), digits].all(-1)[None]
