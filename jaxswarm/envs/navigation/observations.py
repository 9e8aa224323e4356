"""What the controller sees, and its encoders."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.navigation import rules
from jaxswarm.envs.navigation.scenario import Scenario

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation

NUM_BINS = 10  # per axis, whatever the grid


class Obs(struct.PyTreeNode):
    """The whole team. The map and the goals never change, so encoders take them from the task."""

    cell: Array  # int32[agent]; `env.scenario.positions` gives (x, y, z)
    reached: Array  # bool[agent]


def team(env: "Navigation", obs: Obs) -> Features:
    """One row for the controller: each drone's arrival, position and offset to its goal."""
    return Features(vector=jnp.concatenate([obs.reached, *_whereabouts(env.scenario, obs)])[None])


def egocentric(env: "Navigation", obs: Obs) -> Features:
    """A row per drone, as wide for any team and any grid. Zero once the drone has arrived."""
    scenario, flying = env.scenario, ~obs.reached
    to_goal = rules.offset(scenario, obs.cell, scenario.goal_cells)
    parts = [
        _own(scenario, obs, to_goal),
        *_position_bins(scenario, obs),
        *_terrain(scenario, obs, to_goal),
        *_traffic(scenario, obs, to_goal),
    ]
    return Features(vector=jnp.concatenate(parts, -1) * flying[:, None])


def moves(env: "Navigation", obs: Obs) -> Features:
    """Each drone's moves as a set, so that what is learned of one move holds for all."""
    scenario, flying = env.scenario, ~obs.reached
    to_goal = rules.offset(scenario, obs.cell, scenario.goal_cells)
    heading = sum(along[:, None] * scenario.moves[:, axis] for axis, along in enumerate(to_goal))
    heading /= jnp.maximum(rules.steps(to_goal), 1)[:, None]
    columns = [heading, *_terrain(scenario, obs, to_goal), *_traffic(scenario, obs, to_goal)]
    each = jnp.stack([column.astype(jnp.float32) for column in columns], -1)
    return Features(
        vector=_own(scenario, obs, to_goal) * flying[:, None],
        entities=each,
        entity_mask=jnp.broadcast_to(flying[:, None], heading.shape),
        pairs=each,
    )


def _own(scenario: Scenario, obs: Obs, to_goal: list[Array]) -> Array:
    """float32[agent, feature]: where a drone is, how far it has to go, and who else flies."""
    flying = ~obs.reached
    own = [
        *_whereabouts(scenario, obs),
        *(jnp.clip(to_goal[axis] / 2, -1, 1) for axis in _axes(scenario)),
        rules.steps(to_goal) * (2 / max(scenario.grid_size)),
        _slipperiness(scenario, obs.cell),
        jnp.full(flying.shape, flying.sum() / len(flying)),
    ]
    return jnp.stack(own, -1)


def _axes(scenario: Scenario) -> range:
    """The axes along which drones move."""
    return range(3 if scenario.change_altitude else 2)


def _whereabouts(scenario: Scenario, obs: Obs) -> list[Array]:
    """float32[agent] each: the position and the offset to the goal, in halves of the grid."""
    position = scenario.coordinates(obs.cell)
    to_goal = rules.offset(scenario, obs.cell, scenario.goal_cells)
    parts = []
    for axis in _axes(scenario):
        scale = 2 / scenario.grid_size[axis]
        parts += [position[axis] * scale - 1, to_goal[axis] * scale]
    return parts


def _position_bins(scenario: Scenario, obs: Obs) -> list[Array]:
    """float32[agent, bin] per axis: soft one-hot codes, on which lanes are learned quickly."""
    position = scenario.coordinates(obs.cell)
    parts = []
    for axis in _axes(scenario):
        place = position[axis] * ((NUM_BINS - 1) / max(scenario.grid_size[axis] - 1, 1))
        parts.append(jnp.maximum(1 - jnp.abs(place[:, None] - jnp.arange(NUM_BINS)), 0))
    return parts


def _slipperiness(scenario: Scenario, cell: Array) -> Array:
    """float32[...]: the weight of slipping, scaled to about 1 beside a benchmark obstacle."""
    return 3 * scenario.alpha / (rules.clearance_at(scenario, cell) + scenario.alpha)


def _terrain(scenario: Scenario, obs: Obs, to_goal: list[Array]) -> list[Array]:
    """[agent, move] each: off the grid, into an obstacle, steps gained, and the slip there."""
    cell, moves = obs.cell[:, None], jnp.arange(len(scenario.moves))
    inside = (rules.inside_bits(scenario, cell) >> moves) & 1
    end, bounces = rules.fly(scenario, cell, inside == 0, moves)
    left = [along[:, None] - scenario.moves[:, axis] for axis, along in enumerate(to_goal)]
    gain = rules.steps(to_goal)[:, None] - rules.steps(left)
    return [inside - 1, bounces, gain, _slipperiness(scenario, end)]


def _traffic(scenario: Scenario, obs: Obs, to_goal: list[Array]) -> list[Array]:
    """bool[agent, move] each: whether a flying teammate could enter the move's cell, and
    whether one that heads straight for its goal would end 0, 1 or 2 steps from it."""
    # Offsets from each teammate, [teammate, agent, move]. One on a level of its own is no danger.
    apart = rules.offset(scenario, obs.cell[:, None, None], obs.cell[:, None])
    near = rules.teammates(len(obs.cell)) & (scenario.change_altitude | (apart[2] == 0))
    now = [apart[axis] + scenario.moves[:, axis] for axis in _axes(scenario)]
    soon = [along - jnp.sign(to_goal[axis])[:, None, None] for axis, along in enumerate(now)]
    within_reach = ~obs.reached[:, None, None] & (rules.steps(now) == 1)
    flags = [within_reach, *(rules.steps(soon) == steps for steps in range(3))]
    return [(near & flag).any(0) for flag in flags]
