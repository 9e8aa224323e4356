"""The state of a world, and the deterministic step from one state to the next.

Time is in steps and energy in client batteries. The base is at the origin. An `axis` has two or
three entries. The dead are those with no energy; they keep their slot and position.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

COAST = 0  # The action without thrust.


class Chargers(struct.PyTreeNode):
    position: Array  # float32[charger, axis]
    velocity: Array  # float32[charger, axis]; length per step
    energy: Array  # float32[charger]; 0 to the capacity

    @property
    def alive(self) -> Array:
        return self.energy > 0


class Clients(struct.PyTreeNode):
    position: Array  # float32[client, axis]
    velocity: Array  # float32[client, axis]; length per step
    battery: Array  # float32[client]; 0 to 1
    drain: Array  # float32[client]; energy per step

    @property
    def alive(self) -> Array:
        return self.battery > 0


class Tally(struct.PyTreeNode):
    """Sums over the episode so far. Only the metrics read them."""

    since_cycle: Array  # float32[charger]; energy delivered since its last cycle was counted
    rounding: Array  # float32[3]; of `delivered`, `needed` and `task_return`; see `sums.add`
    cycles: Array  # float32[], as are the rest
    delivered: Array
    needed: Array
    task_return: Array
    client_steps: Array  # Living clients, counted after each step.
    charger_steps: Array  # Living chargers, counted before each step.
    idle_steps: Array
    base_steps: Array

    @classmethod
    def zero(cls, num_chargers: int) -> Tally:
        return cls(jnp.zeros(num_chargers), jnp.zeros(3), *jnp.zeros(8))


class State(struct.PyTreeNode):
    time: Array  # int32[]; steps taken
    chargers: Chargers
    clients: Clients
    tally: Tally


class Flows(struct.PyTreeNode):
    """Where the energy went in one step."""

    flight: Array  # float32[charger]; spent on hovering and thrust
    refill: Array  # float32[charger]; taken from the base
    given: Array  # float32[charger]; sent to a client, before the loss on the way
    needed: Array  # float32[charger]; its share of what arrived below the need level
    received: Array  # float32[client]
    drained: Array  # float32[client]


def thrusts(num_dims: int) -> np.ndarray:
    """float32[action, axis]: each action's unit vector, and zero for `COAST`."""
    if num_dims == 2:
        moves = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
        grid = np.array(moves)
    else:
        grid = np.array([move for move in itertools.product((-1, 0, 1), repeat=3) if any(move)])
    units = grid / np.linalg.norm(grid, axis=-1, keepdims=True)
    return np.insert(units, COAST, 0, axis=0).astype(np.float32)


def dot(a: Array, b: Array | np.ndarray) -> Array:
    """Over the last axis, spelled out: a CPU is slow to reduce an axis this short."""
    first, *rest = (a[..., axis] * b[..., axis] for axis in range(a.shape[-1]))
    return sum(rest, first)


def norm(vector: Array) -> Array:
    return jnp.sqrt(dot(vector, vector))


def distances(chargers: Chargers, clients: Clients) -> Array:
    """float32[charger, client]."""
    return norm(clients.position - chargers.position[:, None])


def at_base(env: Recharge, position: Array) -> Array:
    return norm(position) <= env.base_radius


def transition(
    env: Recharge, chargers: Chargers, clients: Clients, action: Array
) -> tuple[Chargers, Clients, Flows]:
    """Move, pay for flight, refill, transfer, drain, die. `action` is int32[charger]."""
    alive = chargers.alive  # Until the step ends: the base saves one that arrives empty.
    chargers = _fly(env, chargers, action)
    if env.moving_clients:
        clients = _drift(env, clients)

    flight = jnp.minimum(chargers.energy, env.hover_cost + env.thrust_cost * (action != COAST))
    landed = chargers.energy - flight
    refills = alive & at_base(env, chargers.position)
    energy = jnp.minimum(landed + env.refill_rate * refills, env.capacity)

    given, needed, received = _transfer(env, chargers.replace(energy=energy), clients)
    charged = jnp.minimum(clients.battery + received, 1)  # Only rounding can pass 1.
    drained = jnp.minimum(charged, clients.drain)

    chargers = chargers.replace(energy=energy - given)
    clients = clients.replace(battery=charged - drained)
    return (
        chargers.replace(velocity=chargers.velocity * chargers.alive[:, None]),
        clients.replace(velocity=clients.velocity * clients.alive[:, None]),
        Flows(flight, energy - landed, given, needed, received, drained),
    )


def _fly(env: Recharge, chargers: Chargers, action: Array) -> Chargers:
    thrust = jnp.asarray(thrusts(env.num_dims))[action] * chargers.alive[:, None]
    velocity = env.retention * chargers.velocity + env.acceleration * thrust
    position = chargers.position + velocity
    return chargers.replace(
        position=jnp.clip(position, -env.arena, env.arena),
        velocity=jnp.where(jnp.abs(position) > env.arena, 0, velocity),
    )


def _drift(env: Recharge, clients: Clients) -> Clients:
    position = clients.position + clients.velocity
    overshoot = position - jnp.clip(position, -env.arena, env.arena)
    return clients.replace(
        position=position - 2 * overshoot,
        velocity=jnp.where(overshoot != 0, -clients.velocity, clients.velocity),
    )


def _transfer(env: Recharge, chargers: Chargers, clients: Clients) -> tuple[Array, Array, Array]:
    """`Flows.given`, `.needed` and `.received`. Offers that would overfill shrink alike."""
    in_range = clients.alive & (distances(chargers, clients) <= env.transfer_radius)
    lowest = jnp.argmin(jnp.where(in_range, clients.battery, jnp.inf), -1)
    picked = in_range & (lowest[:, None] == jnp.arange(env.num_clients))
    offers = picked * jnp.clip(chargers.energy - env.transfer_floor, 0, env.transfer_rate)[:, None]
    offered = offers.sum(0)
    accepted = jnp.minimum(offered, (1 - clients.battery) / env.efficiency)
    received = env.efficiency * accepted
    needed = jnp.clip(env.need_level - clients.battery, 0, received)
    shares = offers / jnp.where(offered > 0, offered, 1)
    given = jnp.minimum(shares * accepted, offers).sum(1)  # Only rounding can pass the offer.
    return given, (shares * needed).sum(1), received
