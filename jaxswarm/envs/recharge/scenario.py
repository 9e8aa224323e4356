"""Drawing the start of an episode: the task's only randomness."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.recharge.rules import Chargers, Clients, State, Tally

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

EASY_RING = (0.3, 0.35)  # The clients' ring at difficulty 0, in half-widths of the arena.


def sample(env: Recharge, key: Array) -> State:
    """Full chargers at rest near the base, and clients on a ring around it."""
    # One call for each kind of entity, as every call costs time to compile and to run.
    charger_key, client_key = jax.random.split(key)
    charger_draws = jax.random.uniform(charger_key, (3, env.num_chargers))
    client_draws = jax.random.uniform(client_key, (7, env.num_clients))
    place, heading, (battery, drain) = jnp.split(client_draws, [3, 5])

    chargers = Chargers(
        position=_in_shell(env.num_dims, charger_draws, jnp.array([0, env.spawn_radius])),
        velocity=jnp.zeros((env.num_chargers, env.num_dims)),
        energy=jnp.full(env.num_chargers, env.capacity),
    )
    ring = _between(
        jnp.minimum(env.arena * jnp.array(EASY_RING), env.ring), env.ring, env.difficulty
    )
    clients = Clients(
        position=_in_shell(env.num_dims, place, ring),
        velocity=_direction(env.num_dims, heading) * env.client_speed * env.moving_clients,
        battery=_between(env.start_battery[0], env.start_battery[1], battery),
        drain=env.drain * (1 + env.drain_spread * (2 * drain - 1)),
    )
    return State(jnp.int32(0), chargers, clients, Tally.zero(env.num_chargers))


def _between(low: Array, high: Array, share: Array) -> Array:
    return low + share * (high - low)


def _direction(num_dims: int, draws: Array) -> Array:
    """Uniform unit vectors, float32[entity, axis], from uniform `draws`, float32[2, entity]."""
    angle = 2 * jnp.pi * draws[0]
    if num_dims == 2:
        return jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)
    height = 2 * draws[1] - 1  # Slices of a sphere that are equally thick have equal areas.
    width = jnp.sqrt(1 - height**2)
    return jnp.stack([width * jnp.cos(angle), width * jnp.sin(angle), height], -1)


def _in_shell(num_dims: int, draws: Array, radii: Array) -> Array:
    """Points between two radii, uniform by area or volume, from `draws`, float32[3, entity]."""
    inner, outer = radii**num_dims
    radius = _between(inner, outer, draws[0]) ** (1 / num_dims)
    return radius[:, None] * _direction(num_dims, draws[1:])
