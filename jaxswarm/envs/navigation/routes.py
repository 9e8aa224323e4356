"""Each drone's best route from every cell, under slip, as if it flew alone.

A drone's *prospect* is its chance of arriving without a crash, times exp(-1 / `crash_steps`) for
each step on the way. Value iteration finds the best. Its logarithm is a distance along paths, in
which a risk counts as the delay that would cost as much.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm import cpu
from jaxswarm.envs.contract import compiled
from jaxswarm.envs.navigation import rules
from jaxswarm.envs.navigation.scenario import Scenario

MAX_WORK = 2**35  # drones × moves × cells × longest side. Past it, distances are straight lines.
GOAL_SHARE = 0.7  # of its reward that a goal is typically worth on the way there
MAX_CRASH_STEPS = 4000  # Past this, float32 could not tell one step from the next.
TAKEN = 0.05  # What is left of a prospect on a teammate's goal. Not 0: it may be the only way.
TOLERANCE = 0.02  # steps
LEAST = 1e-37  # of a prospect, so that it has a logarithm
# A prospect below this only fades with each step, so that it never rounds to 0 and still leads on.
FAINT, FADING = 1e-15, 0.995


def crash_steps(scenario: Scenario) -> Array:
    """float32[]: the delay of one drone that costs the team as much as a crash."""
    goal = GOAL_SHARE * scenario.goal_reward
    stake = scenario.num_drones * goal - scenario.collision_penalty
    delay = (1 - scenario.discount_factor) * goal - scenario.step_cost
    steps = stake / jnp.maximum(delay, LEAST)
    return jnp.clip(steps, min(max(scenario.grid_size), MAX_CRASH_STEPS), MAX_CRASH_STEPS)


def planned(scenario: Scenario) -> Scenario:
    """`scenario` with its `prospects`."""
    sweep = scenario.num_drones * scenario.num_moves * math.prod(scenario.grid_size)
    if sweep * max(scenario.grid_size) > MAX_WORK:
        return scenario
    return scenario.replace(prospects=_prospects(scenario))


def prospect(scenario: Scenario, cell: Array) -> Array:
    """float32[agent, ...]: each drone's, from its own row of `cell`. 0 inside an obstacle."""
    drones = np.arange(scenario.num_drones).reshape(-1, *[1] * (cell.ndim - 1))
    if scenario.prospects is not None:
        return scenario.prospects.at[drones, cell].get(mode="clip")
    steps = rules.steps(rules.offset(scenario, cell, scenario.goal_cells[drones]))
    return jnp.exp(-steps / crash_steps(scenario)) * (rules.clearance_at(scenario, cell) > 0)


def as_steps(scenario: Scenario, prospect: Array) -> Array:
    """float32[...]: the distance along paths that a prospect stands for."""
    return -crash_steps(scenario) * jnp.log(jnp.maximum(prospect, LEAST))


def distance(scenario: Scenario, cell: Array) -> Array:
    """float32[agent]: the steps from each drone's cell to its goal."""
    return as_steps(scenario, prospect(scenario, cell))


def value(scenario: Scenario, cell: Array, flying: Array) -> Array:
    """float32[]: roughly the return to come, if no drone is in another's way."""
    gamma, steps = scenario.discount_factor, flying * distance(scenario, cell)
    goals = (flying * scenario.goal_reward * gamma ** jnp.maximum(steps - 1, 0)).sum()
    longest = jnp.minimum(steps.max(), scenario.max_num_steps)
    duration = jnp.where(gamma < 1, (1 - gamma**longest) / (1 - gamma), longest)
    return goals + scenario.num_drones * scenario.step_cost * duration


def arrival(scenario: Scenario, cell: Array, reached: Array) -> Array:
    """float32[agent]: the prospect of arriving now. Low while a teammate has yet to pass there,
    which its own prospect shows: the goal is on its way, and no detour is better."""
    count = scenario.num_drones
    there = prospect(scenario, jnp.broadcast_to(scenario.goal_cells, (count, count)))
    must_pass = prospect(scenario, cell)[:, None] <= TAKEN * there
    waits = (must_pass & ~reached[:, None] & ~np.eye(count, dtype=bool)).any(0)
    return jnp.where(waits, TAKEN, 1)


def slip_chance(scenario: Scenario, cell: Array) -> tuple[Array, Array]:
    """The chance of each given slip from `cell`, float32[...], and the number of moves there."""
    inside = rules.inside_bits(scenario, scenario.coordinates(cell))
    first = jax.lax.population_count((inside & -inside) - 1) % 32
    count = jax.lax.population_count(inside)
    chance = (1 - rules.slip_law(scenario, cell, first)[0]) / jnp.maximum(count - 1, 1)
    # A command off the grid draws evenly, so no drone need put up with worse.
    return jnp.minimum(chance, 1 / jnp.maximum(count, 1)), count


class Lattice:
    """A box of cells, flattened with a border of zeros, so that neighbours are plain slices."""

    def __init__(self, shape: tuple[int, ...], moves: np.ndarray) -> None:
        self.shape, self.border = shape, np.abs(moves).max(0)
        self.padded = tuple(np.add(shape, self.border))  # One border serves both sides.
        self.strides = np.array([math.prod(self.padded[axis + 1 :]) for axis in range(3)])
        self.offsets = moves @ self.strides  # int[move]

    def flatten(self, box: Array) -> Array:
        """[place] from [x, y, z]."""
        return jnp.pad(box, [(0, width) for width in self.border]).ravel()

    def cells(self, places: Array) -> Array:
        """[..., cell] from [..., place]."""
        x, y, z = self.shape
        box = places.reshape(*places.shape[:-1], *self.padded)[..., :x, :y, :z]
        return box.reshape(*places.shape[:-1], -1)

    def neighbours(self, values: Array) -> list[Array]:
        """For each move, the `values`, [..., place], where it ends."""
        margin, size = self.offsets.max(), values.shape[-1]
        framed = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(margin, margin)])
        return [framed[..., start : start + size] for start in margin + self.offsets]

    def weights(self, scenario: Scenario, cell: Array, free: Array) -> tuple[Array, Array]:
        """For `backup`, [place] each, from each `cell` and whether it is `free`, [x, y, z]."""
        chance, count = slip_chance(scenario, cell)
        kept = free * jnp.exp(-1 / crash_steps(scenario))
        return self.flatten(kept * (1 - count * chance)), self.flatten(kept * chance)

    def backup(self, prospects: Array, weights: tuple[Array, Array]) -> Array:
        """The prospects, [..., place], of commanding the move to the best neighbour."""
        ends = self.neighbours(prospects)
        # Not `maximum`, whose care for NaN doubles a CPU's time.
        best = functools.reduce(lambda a, b: jnp.where(a > b, a, b), ends)
        faded = (weights[0] + weights[1] > 0) * FADING * jnp.where(best < FAINT, best, FAINT)
        found = weights[0] * best + weights[1] * sum(ends)
        return jnp.where(found > faded, found, faded)


@compiled
@cpu.one_by_one
def _prospects(scenario: Scenario) -> Array:
    """float32[agent, cell]."""
    shape, drones = scenario.grid_size, jnp.arange(1, scenario.num_drones + 1)
    lattice, cells = Lattice(shape, scenario.moves), jnp.arange(math.prod(shape)).reshape(shape)
    owner = jnp.zeros(cells.size, jnp.int32).at[scenario.goal_cells].set(drones)
    owner = lattice.flatten(owner.reshape(shape))
    kept = jnp.where(owner > 0, TAKEN, 1)
    lead, slip = lattice.weights(scenario, cells, scenario.clearance > 0)
    weights, growth = (kept * lead, kept * slip), 1 + TOLERANCE / crash_steps(scenario)

    def backup(prospects: Array, weights: tuple[Array, Array] = weights) -> Array:
        return jnp.where(owner == drones[:, None], 1, lattice.backup(prospects, weights))

    # Each test stalls an accelerator, so there is one for every crossing of the grid.
    entering = jax.lax.while_loop(
        lambda now: (backup(now) > growth * now).any(),
        lambda now: jax.lax.fori_loop(0, max(shape), lambda _, now: backup(now), now),
        jnp.zeros((len(drones), len(owner))),
    )
    return lattice.cells(backup(entering, (lead, slip)))
