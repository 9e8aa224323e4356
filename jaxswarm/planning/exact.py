"""The optimum of `navigation`, by finite-horizon dynamic programming on the joint state.

Drones slip independently, so a backup takes the expectation over one drone at a time and never
lists the pairs of joint action and joint move.

A drone's *place* numbers the cells it can occupy; it has arrived exactly when that is its goal.
Its *landing* numbers the ways a move can end: a place, and whether it bounced.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env, Policy, compiled
from jaxswarm.envs.navigation import Navigation, rules
from jaxswarm.envs.navigation.scenario import Scenario
from jaxswarm.flags import usual_flags

MAX_STATES = 2_000_000
MAX_PLACES = 50_000  # Of one drone, whose table of slips has a row per place and action.
MAX_STATE_ACTIONS = 1_000_000_000  # Bounds the time of one backup.
MAX_VALUES = 250_000_000  # States × horizon: bounds the memory, at 4 bytes each.
# Once a backup changes values by no more than rounding, more steps to go change nothing.
CONVERGED = 2 * np.finfo(np.float32).eps

# Accelerators would otherwise multiply in reduced precision.
_einsum = functools.partial(jnp.einsum, precision="highest")


class _Drone(struct.PyTreeNode):
    """One drone's own dynamics, tabulated from the task's rules."""

    cells: Array  # int32[place]; ascending
    probabilities: Array  # float32[place, action, move]
    landings: Array  # int32[place, move]
    landing_place: Array  # int32[landing]
    landing_bounced: Array  # bool[landing]


class OptimalPolicy(Policy):
    """Looks one step ahead into the optimal values. It reads the state, for the clock."""

    reads_state = True

    scenario: Scenario
    drones: tuple[_Drone, ...]
    # float32[steps to go, place of drone 0, place of drone 1, ...]; the last serves for any more.
    values: Array

    def for_env(self, env: Env) -> OptimalPolicy:
        same = _fixed_scenario(env).to_mapping() == self.scenario.to_mapping()
        return self if same else optimal(env)

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        q = self.q_values(obs)
        # An arrived drone's actions tie, and the first of them is the one that it is allowed.
        action = jnp.stack(jnp.unravel_index(q.argmax(), q.shape))
        return memory, jnp.where(obs.reached, 0, action).astype(jnp.int32)

    @compiled
    def q_values(self, state: rules.State) -> Array:
        """float32[action of drone 0, action of drone 1, ...]: expected discounted returns."""
        steps_to_go = self.scenario.max_num_steps - state.time - 1
        layer = jnp.clip(steps_to_go, 0, len(self.values) - 1)
        team = [(d, jnp.searchsorted(d.cells, state.cell[i])) for i, d in enumerate(self.drones)]
        landings = [drone.landings[place] for drone, place in team]
        q = _worth(self.scenario, self.drones, self.values, layer, landings)
        for drone, place in team:
            q = _einsum("am,m...->...a", drone.probabilities[place], q)
        return q - self.scenario.goal_reward * state.reached.sum()


@usual_flags
def optimal(env: Env) -> OptimalPolicy:
    """Solves a `navigation` scenario, or raises `InputError` at once if it is too large."""
    scenario = _fixed_scenario(env)
    _check_size(scenario)
    drones = tuple(_tabulate(scenario, goal) for goal in scenario.goal_cells)
    values = [jnp.zeros([len(drone.cells) for drone in drones])]
    while len(values) < int(scenario.max_num_steps):
        new, converged = _backup(scenario, drones, values[-1])
        values.append(new)
        if converged:
            break
    return OptimalPolicy(scenario, drones, jnp.asarray(np.stack(values)))


@usual_flags
def optimal_value(env: Env) -> float:
    """The highest expected discounted return of a `navigation` scenario."""
    policy = optimal(env)
    return float(policy.q_values(rules.initial_state(policy.scenario)).max())


def _fixed_scenario(env: Env) -> Scenario:
    if not isinstance(env, Navigation):
        raise InputError(f"the optimal policy exists for navigation only, not for {env.name}")
    if env.draws:
        raise InputError("optimal needs fixed starts and goals: give a scenario, or a map and scen")
    if env.scenario.swaps_collide and env.num_agents > 1:
        raise InputError("optimal judges a step by where it ends, so it cannot have swaps_collide")
    return env.scenario


def _places(scenario: Scenario, goal: Array) -> np.ndarray:
    """int[place]: the free cells of the grid, or of the goal's level if altitude is fixed."""
    free = np.asarray(scenario.clearance) > 0
    if not scenario.change_altitude:
        free &= np.arange(scenario.grid_size[2]) == int(scenario.coordinates(goal)[2])
    return np.flatnonzero(free)


def _check_size(scenario: Scenario) -> None:
    places = [len(_places(scenario, goal)) for goal in scenario.goal_cells]
    states = math.prod(places)
    for what, size, limit in (
        ("joint states", states, MAX_STATES),
        ("cells for one drone", max(places), MAX_PLACES),
        ("states × joint actions", states * scenario.num_moves ** len(places), MAX_STATE_ACTIONS),
        ("states × max_num_steps", states * int(scenario.max_num_steps), MAX_VALUES),
    ):
        if size > limit:
            count = f"{size:,}" if size < 10**15 else f"about 1e{math.log10(size):.0f}"
            raise InputError(
                f"this scenario is too large to solve exactly: it has {count} {what}, "
                f"and the limit is {limit:,}"
            )


def _tabulate(scenario: Scenario, goal: Array) -> _Drone:
    cells = _places(scenario, goal)
    probabilities, ends, bounced = jax.device_get(_moves_from(scenario, goal, cells))
    # A move off the grid has no weight, so any place will do for it.
    places = np.searchsorted(cells, ends).clip(max=len(cells) - 1)
    possible = probabilities.any(1)
    codes, landings = np.unique(2 * places + (bounced & possible), return_inverse=True)
    tables = (cells, probabilities, landings.reshape(places.shape), codes // 2, codes % 2 == 1)
    return _Drone(*map(jnp.asarray, tables))


@compiled
def _moves_from(scenario: Scenario, goal: Array, cells: Any) -> tuple[Array, Array, Array]:
    """Each move's probability, [place, action, move], and its end and bounce, [place, move]."""
    cell, moves = cells[:, None], jnp.arange(scenario.num_moves)
    probabilities = rules.move_probabilities(scenario, cell, moves)
    return probabilities, *rules.fly(scenario, cell, cell == goal, moves)


def _worth(
    scenario: Scenario,
    drones: Sequence[_Drone],
    values: Array,
    layer: Array | int,
    landings: Sequence[Array],
) -> Array:
    """Reward plus discounted `values[layer]` for all combinations of the drones' `landings`.

    Every drone on its goal is paid as if it had just arrived, which makes the result independent
    of where the step began. Callers take back the pay of those that were there already.
    """

    def one(*landing: Array) -> Array:
        team = list(zip(drones, landing, strict=True))
        places = [drone.landing_place[index] for drone, index in team]
        cell = jnp.stack([drone.cells[place] for drone, place in zip(drones, places, strict=True)])
        bounced = jnp.stack([drone.landing_bounced[index] for drone, index in team])
        outcome = rules.judge(scenario, jnp.zeros(len(drones), bool), cell, bounced)
        future = jnp.where(outcome.terminated, 0, values[layer, *places])
        return outcome.reward + scenario.discount_factor * future

    return jnp.vectorize(one)(*jnp.ix_(*landings))


def _best(drones: Sequence[_Drone], worth: Array) -> Array:
    """float32[place, ...]: the expectation of `worth` under the best joint action.

    `worth` has one axis of landings for each of `drones`, then one for the actions of the
    drones before them. Looping over the outer drones' places keeps the work in cache.
    """
    drone, *rest = drones

    def at(probabilities: Array, landings: Array) -> Array:
        expected = _einsum("am,m...j->...aj", probabilities, worth[landings])
        expected = expected.reshape(*expected.shape[:-2], -1)
        return _best(rest, expected) if rest else expected.max()

    tables = (drone.probabilities, drone.landings)
    return jax.lax.map(lambda row: at(*row), tables) if rest else jax.vmap(at)(*tables)


@compiled
def _backup(scenario: Scenario, drones: Sequence[_Drone], values: Array) -> tuple[Array, Array]:
    """The values with one more step to go, and whether they have stopped changing."""
    landings = [jnp.arange(len(drone.landing_place)) for drone in drones]
    worth = _worth(scenario, drones, values[None], 0, landings)
    on_goal = [(d.cells == scenario.goal_cells[i]).astype(jnp.int32) for i, d in enumerate(drones)]
    new = _best(drones, worth[..., None]) - scenario.goal_reward * sum(jnp.ix_(*on_goal))
    return new, jnp.abs(new - values).max() <= CONVERGED * jnp.abs(new).max()
