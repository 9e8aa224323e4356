"""Prioritised planning (Erdmann and Lozano-Pérez, 1987) under slip, a few steps ahead.

Each drone in turn solves its next steps exactly, in a window around it, with the paths of those
before it as moving obstacles. Those with the farthest to go come first. A route's prospects
stand for all that follows.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.navigation import routes, rules
from jaxswarm.envs.navigation.scenario import Scenario

DEPTH, DEPTH_IN_3D = 4, 2  # steps
# The chance of a crash in a cell that a teammate plans to be in: next, and after more steps, when
# both will have planned anew.
NEXT_RISK, LATER_RISK = 0.999, 0.02
# Where swaps collide, two that meet head-on must part ways sooner.
DEPTH_WITHOUT_SWAPS, RISK_WITHOUT_SWAPS = 6, 0.1


def plan(scenario: Scenario, cell: Array, reached: Array) -> Array:
    """int32[agent]: the first move of each drone's plan.

    All then plan once more, around all the others. That frees a drone that was boxed in.
    """
    depth, later_risk = DEPTH, LATER_RISK
    if scenario.change_altitude:
        depth = DEPTH_IN_3D
    elif scenario.swaps_collide:
        depth, later_risk = DEPTH_WITHOUT_SWAPS, RISK_WITHOUT_SWAPS
    radius = depth * np.abs(scenario.moves).max(0)
    window = routes.Lattice(tuple(2 * radius + 1), scenario.moves)
    offsets = np.moveaxis(np.indices(window.shape), 0, -1) - radius
    position, drones = scenario.positions(cell), jnp.arange(len(cell))
    around = position[:, None, None, None] + offsets  # int32[agent, x, y, z, 3]
    inside = ((around >= 0) & (around < np.array(scenario.grid_size))).all(-1)
    cells = jnp.where(inside, scenario.cells(around), 0)
    free = inside & (rules.clearance_at(scenario, cells) > 0)
    weights = jax.vmap(window.weights, (None, 0, 0))(scenario, cells, free)
    flatten = jax.vmap(window.flatten)
    is_goal = flatten(inside & (cells == scenario.goal_cells[:, None, None, None]))
    last = flatten(free * routes.prospect(scenario, cells))
    arrival = routes.arrival(scenario, cell, reached)
    risks = np.float32([NEXT_RISK] + [later_risk] * (depth - 1))[:, None]

    def safety(drone: Array, paths: Array, known: Array) -> Array:
        """float32[step, place]: the chance of meeting no teammate there."""
        apart = paths - position[drone]  # int32[teammate, step, 3]; step 0 is now
        seen = (jnp.abs(apart) <= radius).all(-1) & (known & (drones != drone))[:, None]
        at = np.arange(depth + 1), (apart + radius) @ window.strides
        where = scenario.cells(paths)
        slip = routes.slip_chance(scenario, where)[0] * (where != scenario.goal_cells[:, None])
        blank = jnp.zeros((depth + 1, last.shape[-1]))
        taken, slips = (blank.at[at].add(seen * amount, mode="drop") for amount in (1, slip))
        met = taken[1:]
        if scenario.swaps_collide:  # After the first step, any cell just left counts as a swap.
            swaps = (apart[:, 1:2] == 0).all(-1) | (np.arange(depth + 1) > 0)
            met += blank.at[at].add(seen & swaps, mode="drop")[:-1]
        risk = jnp.minimum(met, 1) * risks
        return (1 - risk) * jnp.exp(-sum(window.neighbours(slips[:-1])))

    def turn(carry: tuple[Array, Array], drone: Array) -> tuple[tuple[Array, Array], Array]:
        paths, known = carry
        own = weights[0][drone], weights[1][drone]

        def earlier(prospects: Array, safe: Array) -> tuple[Array, Array]:
            entering = safe * jnp.where(is_goal[drone], arrival[drone], prospects)
            return window.backup(entering, own), entering

        def follow(place: Array, entering: Array) -> tuple[Array, tuple[Array, Array]]:
            move, flies = entering[place + window.offsets].argmax(), ~is_goal[drone, place]
            step = flies * jnp.asarray(scenario.moves)[move]
            return place + step @ window.strides, (flies * move, step)

        layers = jax.lax.scan(earlier, last[drone], safety(drone, paths, known), reverse=True)[1]
        moves, steps = jax.lax.scan(follow, jnp.int32(radius @ window.strides), layers)[1]
        path = position[drone] + steps.cumsum(0)
        return (paths.at[drone, 1:].set(path), known.at[drone].set(True)), moves[0]

    staying = jnp.repeat(position[:, None], depth + 1, 1)
    order = jnp.argsort(routes.prospect(scenario, cell))  # The whole team waits for the last.
    moves = jax.lax.scan(turn, (staying, reached), jnp.tile(order, 2))[1][len(cell) :]
    return moves[jnp.argsort(order)]
