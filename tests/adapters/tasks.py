"""The tasks that the adapters' tests share, so that each compiles once."""

import functools
from typing import ClassVar

import jax.numpy as jnp
from probes import Probe

import jaxswarm

# Short episodes, at settings that stretch the features.
SETTINGS = {
    "search": {"grid_size": 8, "max_rounds": 6, "comm_range": 256, "vision_radius": 128},
    "navigation": {"num_drones": 2},
    "defense": {"num_drones": (1, 3), "speeds": (300, 600, 1000)},
    "recharge": {
        "max_steps": 30,
        "drain": 0.1,
        "hover_cost": 2,
        "base_radius": 0.001,
        "sensing_radius": 0.7,
    },
}


@functools.cache
def task(name, **changes):
    return jaxswarm.make(name, **SETTINGS[name] | changes)


class Mirrored(Probe):
    """Shows the cue probe with its actions rotated: task action a is shown as a + 1."""

    encoders: ClassVar = {
        "rotated": lambda env, obs: jaxswarm.Features(
            obs, action_order=jnp.tile(jnp.array([1, 2, 0]), (2, 1))
        ),
        "loud": lambda env, obs: jaxswarm.Features(obs * 26),
    }
