"""What a step pays, and what an episode's metrics are. Nothing here changes the world."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jaxswarm.envs import sums
from jaxswarm.envs.contract import Metric
from jaxswarm.envs.recharge.rules import COAST, Flows, State, Tally, at_base, distances, norm

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

TERMS = (
    *("survival", "transfer", "needed", "client_loss", "charger_loss", "proximity", "move"),
    *("shortfall", "refill", "stranded"),  # In neither preset: these are for recipes.
)
WEIGHTS = (*TERMS, "potential")
# A weight that is not named is 0.
REWARDS: dict[str, dict[str, float]] = {
    "sound": {"needed": 1, "client_loss": 1, "charger_loss": 1, "potential": 6},
    "lazy": {"survival": 0.05, "transfer": 1, "charger_loss": 5, "proximity": 0.005, "move": 0.05},
}

METRICS = {
    "client_survival": Metric(low=0, high=1),
    "delivered": Metric(low=0),
    "cycles": Metric(low=0),
    "idle_fraction": Metric(lower_is_better=True, low=0, high=1),
    "task_return": Metric(),
    "all_alive": Metric(binary=True, shown=False),
    "uptime": Metric(shown=False, low=0, high=1),
    "needed": Metric(shown=False, low=0),
    "base_fraction": Metric(shown=False, low=0, high=1),
    "charger_losses": Metric(shown=False, lower_is_better=True, low=0),
    "length": Metric(shown=False, low=1),
}

CYCLE_ENERGY = 0.25  # What a trip must deliver to count as a cycle.
LOW_ENERGY = 1 / 3  # Below this share of its capacity, a charger's potential points at the base.


def terms(
    env: Recharge, before: State, after: State, action: Array, flows: Flows
) -> dict[str, Array]:
    """The unweighted reward terms, float32[charger] each. The dead still get the team's."""
    living = after.clients.alive.sum()
    nearest = _nearest(after, after.clients.alive)
    spent = after.chargers.alive & (after.chargers.energy <= env.transfer_floor)
    home = after.chargers.alive & at_base(env, after.chargers.position)
    values = {
        "survival": living / env.num_clients,
        "transfer": env.efficiency * flows.given,
        "needed": flows.needed,
        "client_loss": (living - before.clients.alive.sum()) / env.num_chargers,
        "charger_loss": jnp.where(before.chargers.alive & ~after.chargers.alive, -1, 0),
        "proximity": jnp.where(after.chargers.alive & (living > 0), -nearest, 0),
        "move": jnp.where(before.chargers.alive & (action != COAST), -1, 0),
        "shortfall": -jnp.square(1 - after.clients.battery).mean(),
        "refill": flows.refill,
        "loitering": jnp.where(home & ~_restocks(env, flows), -1, 0),
        "stranded": jnp.where(spent, -norm(after.chargers.position), 0),
    }
    return {name: jnp.full(env.num_chargers, value, jnp.float32) for name, value in values.items()}


def potential(env: Recharge, state: State) -> Array:
    """float32[charger], 0 to 1: how near each charger is to where it is wanted."""
    chargers, clients = state.chargers, state.clients
    in_need = clients.alive & (clients.battery < env.need_level)
    to_client = _nearest(state, jnp.where(in_need.any(), in_need, clients.alive))
    low = chargers.energy < LOW_ENERGY * env.capacity
    distance = jnp.where(low, norm(chargers.position), to_client)
    diagonal = 2 * env.arena * math.sqrt(env.num_dims)
    return jnp.where(chargers.alive & clients.alive.any(), 1 - distance / diagonal, 0)


def count(
    env: Recharge, before: State, after: State, action: Array, flows: Flows, reward: Array
) -> Tally:
    """The tally with one more step in it."""
    tally, alive = before.tally, before.chargers.alive
    home = alive & at_base(env, after.chargers.position)
    cycled = home & (tally.since_cycle >= CYCLE_ENERGY)
    idle = alive & (action == COAST) & (flows.given == 0) & ~_restocks(env, flows)
    totals = jnp.stack([tally.delivered, tally.needed, tally.task_return])
    gains = jnp.stack([flows.received.sum(), flows.needed.sum(), reward.sum()])
    (delivered, needed, task_return), rounding = sums.add(totals, tally.rounding, gains)
    return Tally(
        since_cycle=jnp.where(cycled, 0, tally.since_cycle) + env.efficiency * flows.given,
        cycles=tally.cycles + cycled.sum(),
        delivered=delivered,
        needed=needed,
        task_return=task_return,
        client_steps=tally.client_steps + after.clients.alive.sum(),
        charger_steps=tally.charger_steps + alive.sum(),
        idle_steps=tally.idle_steps + idle.sum(),
        base_steps=tally.base_steps + home.sum(),
        rounding=rounding,
    )


def metrics(env: Recharge, state: State) -> dict[str, Array]:
    """float32[] each, of the episode so far."""
    tally, living = state.tally, state.clients.alive.sum()
    charger_steps = jnp.maximum(tally.charger_steps, 1)
    values = {
        "client_survival": living / env.num_clients,
        "delivered": tally.delivered,
        "cycles": tally.cycles / env.num_chargers,
        "idle_fraction": tally.idle_steps / charger_steps,
        "task_return": tally.task_return,
        "all_alive": living == env.num_clients,
        "uptime": tally.client_steps / env.num_clients / env.max_steps,
        "needed": tally.needed,
        "base_fraction": tally.base_steps / charger_steps,
        "charger_losses": (~state.chargers.alive).sum(),
        "length": state.time,
    }
    return {name: value.astype(jnp.float32) for name, value in values.items()}


def _restocks(env: Recharge, flows: Flows) -> Array:
    """bool[charger]. The base also tops up what hovering costs, but that trickle is no work."""
    return flows.refill >= env.refill_rate / 2


def _nearest(state: State, wanted: Array) -> Array:
    """float32[charger]: the distance to the nearest `wanted` client, or infinity."""
    return jnp.where(wanted, distances(state.chargers, state.clients), jnp.inf).min(-1)
