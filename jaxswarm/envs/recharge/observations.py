"""What each charger sees, and the encoders that expand it for a network."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs.autoreset import select
from jaxswarm.envs.contract import Features
from jaxswarm.envs.recharge.rules import Chargers, Clients, State, at_base, norm, thrusts

if TYPE_CHECKING:
    from typing import TypeVar

    from jaxswarm.envs.recharge.env import Recharge

    Entries = TypeVar("Entries", Chargers, Clients)

DRAIN_UNIT = 0.01  # Energy per step that a network sees as 1.


class Obs(struct.PyTreeNode):
    """Row i of every array is what charger i sees, and all that it sees.

    Positions in the two lists are relative to the charger. An entry that is dead, out of sensing
    range or padding is zero throughout, and so is the whole row of a dead charger.
    """

    own: Chargers  # [charger, ...]
    clients: Clients  # [charger, slot, ...]
    others: Chargers  # [charger, slot, ...]


def observe(env: Recharge, state: State) -> Obs:
    chargers, num = state.chargers, env.num_chargers
    other_index = np.nonzero(~np.eye(num, dtype=bool))[1].reshape(num, num - 1)
    others = jax.tree.map(lambda leaf: leaf[other_index], chargers)
    clients = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (num, *leaf.shape)), state.clients)
    return Obs(
        own=_zero_unless(chargers.alive, chargers),
        clients=_sense(env, chargers, clients),
        others=_sense(env, chargers, others),
    )


def global_state(env: Recharge, state: State) -> Array:
    """float32[feature]: every charger's absolute values by index, then every client's."""
    chargers, clients = state.chargers, state.clients
    client_rows = _columns(
        *_axes(clients.position / env.arena),
        clients.battery,
        clients.drain / DRAIN_UNIT,
        clients.alive,
        *_client_velocity(env, clients),
    )
    return jnp.concatenate([_columns(*_charger(env, chargers)).ravel(), client_rows.ravel()])


def flat(env: Recharge, obs: Obs) -> Features:
    """One vector per charger: itself, then its clients and the other chargers, nearest first."""
    own, clients, others = obs.own, _nearest_first(obs.clients), _nearest_first(obs.others)
    distance = norm(clients.position)
    parts = [
        _columns(*_charger(env, own), own.alive & at_base(env, own.position)),
        _columns(
            *_axes(clients.position / env.arena),
            distance / env.arena,
            clients.battery,
            clients.drain / DRAIN_UNIT,
            clients.alive & (distance <= env.transfer_radius),
            clients.alive,
            *_client_velocity(env, clients),
        ),
        _columns(*_charger(env, others)),
    ]
    return Features(jnp.concatenate([part.reshape(env.num_chargers, -1) for part in parts], -1))


def entities(env: Recharge, obs: Obs) -> Features:
    """The places worth flying to, the base and the clients, as a set.

    No value depends on the axes or on the size of the fleet. Directions enter only through
    `bearings`, so what is learnt about one heading holds for all.
    """
    own, clients, others = obs.own, obs.clients, obs.others

    def with_base(base: Array, rest: Array) -> Array:
        return jnp.concatenate([base[:, None], rest], 1)

    zero = jnp.zeros_like(own.energy)
    offset = with_base(-own.position, clients.position)  # [charger, place, axis]
    present = with_base(own.alive, clients.alive)
    is_base = with_base(zero + 1, jnp.zeros_like(clients.battery))
    battery, drain = with_base(zero, clients.battery), with_base(zero, clients.drain)
    distance = norm(offset)
    reach = jnp.where(is_base, env.base_radius, env.transfer_radius)
    # Measured from where it would come to rest, which is what a thrust changes at once.
    way = offset - env.glide * own.velocity[:, None]
    way_length = norm(way)

    # [charger, place, other]: from where each other charger would come to rest.
    rival_way = norm(offset[:, :, None] - (others.position + env.glide * others.velocity)[:, None])
    far = 2 * env.arena
    rival_way = jnp.where(others.alive[:, None], rival_way, far)
    rival_length = rival_way.min(-1, initial=far)
    is_rival = (rival_way == rival_length[..., None]) & others.alive[:, None]

    def of_rival(values: Array) -> Array:
        return jnp.where(is_rival, values, -1).max(-1, initial=-1)

    rival_distance = norm(offset[:, :, None] - others.position[:, None])
    stride = env.glide * env.top_speed + 1e-6
    rows = _columns(
        is_base,
        2 * distance / env.arena - 1,
        jnp.clip(distance / reach - 1, -1, 1),
        (distance - way_length) / stride,
        2 * norm(offset + own.position[:, None]) / env.arena - 1,
        4 * battery - 2,
        4 * jnp.clip(drain / DRAIN_UNIT - 1, -1, 1) * (1 - is_base),
        4 * jnp.clip(battery - drain * distance / env.top_speed, -0.25, 0.25),
        2 * rival_length / env.arena - 1,
        of_rival((rival_distance - rival_way) / stride),
        of_rival(2 * others.energy[:, None] / env.capacity - 1),
    )
    vector = _columns(
        4 * own.energy / env.capacity - 2,
        norm(own.velocity) / env.top_speed,
        2 * norm(own.position) / env.arena - 1,
        own.alive,
    )
    units = thrusts(env.num_dims)
    after = norm(way[:, :, None] - env.top_speed * units)
    bearings = (way_length[..., None] - after) / env.top_speed
    return Features(vector, rows, present, bearings=bearings)


def _sense(env: Recharge, observers: Chargers, entries: Entries) -> Entries:
    """`entries`, [charger, entity, ...], as each of the `observers` perceives them."""
    entries = entries.replace(position=entries.position - observers.position[:, None])
    seen = entries.alive & observers.alive[:, None]
    if env.sensing_radius is not None:
        seen &= norm(entries.position) <= env.sensing_radius
    entries = _zero_unless(seen, entries)
    if env.num_nearest is None:
        return entries
    padding = (0, max(0, env.num_nearest - seen.shape[1]))
    return jax.tree.map(
        lambda leaf: jnp.pad(leaf[:, : env.num_nearest], [(0, 0), padding, (0, 0)][: leaf.ndim]),
        _nearest_first(entries),
    )


def _nearest_first(entries: Entries) -> Entries:
    order = jnp.argsort(jnp.where(entries.alive, norm(entries.position), jnp.inf), stable=True)
    return jax.tree.map(lambda leaf: leaf[jnp.arange(len(order))[:, None], order], entries)


def _zero_unless(keep: Array, entries: Entries) -> Entries:
    return select(keep, entries, jax.tree.map(jnp.zeros_like, entries))


def _charger(env: Recharge, chargers: Chargers) -> list[Array]:
    return [
        *_axes(chargers.position / env.arena),
        *_axes(chargers.velocity / env.top_speed),
        chargers.energy / env.capacity,
        chargers.alive,
    ]


def _client_velocity(env: Recharge, clients: Clients) -> list[Array]:
    return _axes(clients.velocity / env.top_speed) if env.moving_clients else []


def _axes(vector: Array) -> list[Array]:
    return list(jnp.unstack(vector, axis=-1))


def _columns(*columns: Array) -> Array:
    return jnp.stack(columns, -1, dtype=jnp.float32)
