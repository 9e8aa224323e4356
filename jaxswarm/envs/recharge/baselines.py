"""Scripted policies. The three schedulers read the full state, whatever the chargers can sense."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Policy, static
from jaxswarm.envs.recharge.rules import COAST, State, distances, dot, norm, thrusts
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

# A charger's goal is one of these two, or the index of a client.
FREE = -1
REFUEL = -2

FULL = 0.95  # The share of its capacity at which a charger or a client counts as served.
CALL_LEVEL = 0.6  # A client with less battery may be claimed.
SPARE_STEPS = 10  # Flight kept in reserve beyond the way home.


class Idle(Policy):
    """Never thrusts."""

    env: Recharge

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        return memory, jnp.full(len(action_mask), COAST, jnp.int32)


class Scheduler(Policy):
    """Gives each charger one goal at a time. The memory is the goals, int32[charger]."""

    reads_state: ClassVar[bool] = True
    env: Recharge
    # float32[charger, client], or [client]: the least is claimed, and infinity never.
    cost: Callable[[Recharge, State], Array] = static()

    def init(self, key: Array) -> Array:
        return jnp.full(self.env.num_chargers, FREE, jnp.int32)

    def act(self, key: Array, memory: Array, obs: State, action_mask: Array) -> tuple[Array, Array]:
        return self.decide(memory, obs)

    @usual_flags
    def decide(self, goal: Array, state: State) -> tuple[Array, Array]:
        """The new goals and the action."""
        goal = self._claim(state, self._review(state, goal))
        return goal, self._steer(state, goal)

    def _review(self, state: State, goal: Array) -> Array:
        """Drops the goals that are met, and calls home the chargers that are down to reserve."""
        env, chargers, clients = self.env, state.chargers, state.clients
        refuelled = (goal == REFUEL) & (chargers.energy >= FULL * env.capacity)
        served = (goal >= 0) & (~clients.alive | (clients.battery >= FULL))[goal]
        steps_home = norm(chargers.position) / env.top_speed + SPARE_STEPS
        reserve = env.transfer_floor + (env.hover_cost + env.thrust_cost) * steps_home
        goal = jnp.where(
            chargers.energy <= reserve, REFUEL, jnp.where(refuelled | served, FREE, goal)
        )
        return jnp.where(chargers.alive, goal, FREE)

    def _claim(self, state: State, goal: Array) -> Array:
        """In index order, each free charger takes the cheapest client that nobody has."""
        index = jnp.arange(self.env.num_clients)
        calling = state.clients.alive & (state.clients.battery < CALL_LEVEL)
        free = state.chargers.alive & (goal == FREE)
        costs = jnp.where(free[:, None] & calling, self.cost(self.env, state), jnp.inf)

        def choose(claimed: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            goal, cost = row
            cost = jnp.where(claimed, jnp.inf, cost)
            goal = jnp.where(cost.min() < jnp.inf, cost.argmin(), goal)
            return claimed | (index == goal), goal

        return jax.lax.scan(choose, (goal[:, None] == index).any(0), (goal, costs))[1]

    def _steer(self, state: State, goal: Array) -> Array:
        """Thrusts until coasting would end well within range of the goal, or else of the base."""
        env, chargers = self.env, state.chargers
        destination = jnp.where(goal[:, None] >= 0, state.clients.position[goal], 0)
        way = destination - (chargers.position + env.glide * chargers.velocity)
        best = dot(way[:, None], thrusts(env.num_dims)).argmax(-1)
        return jnp.where(norm(way) <= env.transfer_radius / 2, COAST, best)


def distance(env: Recharge, state: State) -> Array:
    return distances(state.chargers, state.clients)


def battery(env: Recharge, state: State) -> Array:
    return state.clients.battery


def deadline(env: Recharge, state: State) -> Array:
    """Steps until each client dies; infinite for a charger that would come too late."""
    steps_left = state.clients.battery / state.clients.drain
    steps_away = (distance(env, state) - env.transfer_radius) / env.top_speed
    return jnp.where(steps_left < steps_away, jnp.inf, steps_left)
