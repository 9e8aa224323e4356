"""What the controller sees, and its encoders."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.navigation import rules

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation


class Obs(struct.PyTreeNode):
    """The whole team. The map and the goals never change, so encoders take them from the task."""

    cell: Array  # int32[agent]; `env.scenario.positions` gives (x, y, z)
    reached: Array  # bool[agent]


def team(env: "Navigation", obs: Obs) -> Features:
    """One row for the controller: each drone's position, offset to its goal and arrival."""
    scenario = env.scenario
    position = scenario.coordinates(obs.cell)
    to_goal = rules.offset(scenario, obs.cell, scenario.goal_cells)
    parts = [obs.reached]
    for axis, side in enumerate(scenario.grid_size[: 2 + scenario.change_altitude]):
        parts += [position[axis] * (2 / side) - 1, to_goal[axis] * (2 / side)]
    return Features(vector=jnp.concatenate(parts)[None])
