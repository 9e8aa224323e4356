"""The rules: how a command slips, and what follows once the moves are drawn.

The functions on one drone broadcast over leading axes, so that planners can tabulate them.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs import sums
from jaxswarm.envs.navigation.scenario import Scenario
from jaxswarm.envs.sampling import nth_bit


class State(struct.PyTreeNode):
    cell: Array  # int32[agent]; see `Scenario.coordinates`
    reached: Array  # bool[agent]
    time: Array  # int32[]; steps taken
    terminated: Array  # bool[]; by a collision, or by the last arrival
    collided: Array  # bool[]
    discounted_return: Array  # float32[]; so far
    rounding: Array  # float32[]; see `sums.add`
    drawn: dict[str, Array]  # the fields of the scenario that are this episode's own, if any


class Outcome(struct.PyTreeNode):
    """What one step came to."""

    reached: Array  # bool[agent]
    obstacle_hits: Array  # int32[]; drones that bounced off an obstacle
    drone_hits: Array  # int32[]; drones that share a cell with another
    arrivals: Array  # int32[]
    reward: Array  # float32[]; the team's

    @property
    def collisions(self) -> Array:
        return self.obstacle_hits + self.drone_hits

    @property
    def terminated(self) -> Array:
        return self.reached.all(-1) | (self.collisions > 0)


def initial_state(scenario: Scenario) -> State:
    """Never terminated: a team that starts on its goals ends with its first step."""
    return State(
        cell=scenario.start_cells,
        reached=scenario.start_cells == scenario.goal_cells,
        time=jnp.int32(0),
        terminated=jnp.bool_(False),
        collided=jnp.bool_(False),
        discounted_return=jnp.float32(0),
        rounding=jnp.float32(0),
        drawn={},
    )


def clearance_at(scenario: Scenario, cell: Array) -> Array:
    """float32[...]: cells to the nearest obstacle. Arbitrary off the grid."""
    return jnp.take(scenario.clearance, cell, mode="clip")


def inside_bits(scenario: Scenario, position: Sequence[Array]) -> Array:
    """int32[...]: bit m is set if move m from these coordinates ends on the grid."""
    bits = 1 << np.arange(scenario.num_moves)
    inside = jnp.int32(bits.sum())
    for axis, coordinate in enumerate(position):
        for edge, step in ((0, -1), (scenario.grid_size[axis] - 1, 1)):
            if outward := int(bits[scenario.moves[:, axis] == step].sum()):
                inside &= jnp.where(coordinate == edge, ~outward, -1)
    return inside


def slip_law(scenario: Scenario, cell: Array, action: Array) -> tuple[Array, Array]:
    """The chance of the commanded move, float32[...], and the bits of those that share the rest.

    At clearance d, the command weighs d / (d + α) and each other move an equal part of the
    remainder. Moves off the grid are dropped, and the weights rescaled.
    """
    inside = inside_bits(scenario, scenario.coordinates(cell))
    others = inside & ~(1 << action)
    odds = clearance_at(scenario, cell) * (scenario.num_moves - 1)
    command = jnp.where(others == inside, 0, odds)
    total = command + scenario.alpha * jax.lax.population_count(others)
    return jnp.where(others == 0, 1, command / total), others


def move_probabilities(scenario: Scenario, cell: Array, action: Array) -> Array:
    """float32[..., move]: `slip_law` as a table."""
    chance, others = slip_law(scenario, cell[..., None], action[..., None])
    moves = jnp.arange(scenario.num_moves)
    share = (1 - chance) / jnp.maximum(jax.lax.population_count(others), 1)
    return jnp.where(moves == action[..., None], chance, share * ((others >> moves) & 1))


def slip(key: Array, scenario: Scenario, cell: Array, action: Array) -> Array:
    """int32[agent]: the moves that happen. Several times faster than sampling from the table."""
    chance, others = slip_law(scenario, cell, action)
    draw = jax.random.uniform(key, cell.shape)
    # Given a slip, the draw is uniform again on what is left, and ranks the other moves.
    count = jax.lax.population_count(others)
    rank = jnp.minimum(((draw - chance) / (1 - chance) * count).astype(jnp.int32), count - 1)
    move = nth_bit(others.astype(jnp.uint32)[..., None], rank, scenario.num_moves)
    return jnp.where(draw < chance, action, move)


def fly(scenario: Scenario, cell: Array, reached: Array, move: Any) -> tuple[Array, Array]:
    """The cell where a drone ends after `move`, int32[...], and whether it bounced, bool[...]."""
    target = cell + scenario.stride(move)
    bounced = ~reached & (clearance_at(scenario, target) == 0)
    return jnp.where(reached | bounced, cell, target), bounced


def judge(
    scenario: Scenario,
    had_reached: Array,
    cell: Array,
    bounced: Array,
    swapped: Array | bool = False,
) -> Outcome:
    """Scores the cells where the team ended. `swapped`, bool[agent], counts as sharing one."""
    reached = had_reached | (cell == scenario.goal_cells)
    arrivals = (reached & ~had_reached).sum()
    obstacle_hits = bounced.sum()
    drone_hits = ((cell[:, None] == cell) & teammates(len(cell))[..., 0]).any(0)
    drone_hits = (drone_hits | swapped).sum()
    reward = (
        len(cell) * scenario.step_cost
        + (obstacle_hits + drone_hits) * scenario.collision_penalty
        + arrivals * scenario.goal_reward
    )
    return Outcome(reached, obstacle_hits, drone_hits, arrivals, reward)


def swaps(scenario: Scenario, before: Array, after: Array, ends: Array) -> Array:
    """bool[agent, end]: whether a drone that flew to `ends` would collide by changing places with
    a teammate, if the team goes from `before` to `after`."""
    if not scenario.swaps_collide:
        return jnp.zeros(ends.shape, bool)
    comes_here = teammates(len(before)) & (after[:, None] == before)[..., None]
    return (comes_here & (ends == before[:, None, None])).any(0)


def transition(scenario: Scenario, state: State, move: Array) -> tuple[State, Outcome]:
    """The deterministic part of a step, given the moves, int32[agent], that slip has drawn."""
    cell, bounced = fly(scenario, state.cell, state.reached, move)
    swapped = swaps(scenario, state.cell, cell, cell[:, None])[:, 0]
    outcome = judge(scenario, state.reached, cell, bounced, swapped)
    discounted = scenario.discount_factor ** state.time.astype(jnp.float32) * outcome.reward
    total, rounding = sums.add(state.discounted_return, state.rounding, discounted)
    state = state.replace(
        cell=cell,
        reached=outcome.reached,
        time=state.time + 1,
        terminated=outcome.terminated,
        collided=outcome.collisions > 0,
        discounted_return=total,
        rounding=rounding,
    )
    return state, outcome


def truncated(scenario: Scenario, state: State) -> Array:
    """bool[]. The horizon truncates, since no observation holds a clock."""
    return (state.time >= scenario.max_num_steps) & ~state.terminated


def offset(scenario: Scenario, origin: Array, target: Array) -> list[Array]:
    """dx, dy and dz from one cell to another, int32[...] each."""
    pairs = zip(scenario.coordinates(origin), scenario.coordinates(target), strict=True)
    return [end - start for start, end in pairs]


def steps(offset: Sequence[Array]) -> Array:
    """int32[...]: the fewest moves that cover an offset."""
    return functools.reduce(jnp.maximum, map(jnp.abs, offset))


def crashes_spared(scenario: Scenario, state: State, action: Array, move: Array) -> Array:
    """float32[]: the crashes that each drone's command risked, less those that its move brought.

    Each drone is judged against where the others really went, so the mean is exactly zero.
    """
    moves = np.arange(scenario.num_moves, dtype=np.int32)
    ends, bounces = fly(scenario, state.cell[:, None], state.reached[:, None], moves)
    cell, _ = fly(scenario, state.cell, state.reached, move)
    crashes = bounces | (teammates(len(cell)) & (ends == cell[:, None, None])).any(0)
    crashes |= swaps(scenario, state.cell, cell, ends)
    surprise = move_probabilities(scenario, state.cell, action) - (moves == move[:, None])
    return (surprise * crashes).sum()


def teammates(num_drones: int) -> np.ndarray:
    """bool[teammate, agent, 1]: false where the two are the same drone."""
    return ~np.eye(num_drones, dtype=bool)[..., None]
