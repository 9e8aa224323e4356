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
from jaxswarm.envs.recharge.rules import Chargers, Clients, State, at_base, dot, norm, thrusts
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge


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


@usual_flags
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


@usual_flags
def entities(env: Recharge, obs: Obs) -> Features:
    """The places worth flying to, as a set: the base, then the clients.

    No value depends on the axes or on the size of the fleet. Directions enter only through
    `bearings`, so what is learnt about one heading holds for all. Values are centred, and those
    on which close decisions turn are stretched.
    """
    own, clients = obs.own, obs.clients
    offset = jnp.concatenate([-own.position[:, None], clients.position], 1)
    battery, drain = (jnp.pad(x, [(0, 0), (1, 0)]) for x in (clients.battery, clients.drain))
    is_base = np.arange(battery.shape[1]) == 0
    distance, closing = _approach(env, offset, own.velocity[:, None])
    reach = jnp.where(is_base, env.base_radius, env.transfer_radius)
    left_on_arrival = battery - drain * distance / env.top_speed
    places = _columns(
        jnp.broadcast_to(is_base, battery.shape),
        2 * distance / env.arena - 1,
        jnp.minimum(distance / reach - 1, 1),
        closing,
        2 * norm(offset + own.position[:, None]) / env.arena - 1,
        4 * battery - 2,
        jnp.where(is_base, 0, 4 * jnp.minimum(drain / DRAIN_UNIT - 1, 1)),
        jnp.clip(4 * left_on_arrival, -1, 1),
        *_nearest_other(env, obs.others, offset),
    )
    vector = _columns(
        4 * own.energy / env.capacity - 2,
        norm(own.velocity) / env.top_speed,
        2 * norm(own.position) / env.arena - 1,
        own.alive,
    )
    present = jnp.where(is_base, own.alive[:, None], battery > 0)
    return Features(vector, places, present, bearings=_bearings(env, offset, own.velocity))


def _approach(env: Recharge, offset: Array, velocity: Array) -> tuple[Array, Array]:
    """The distance to a place, and the speed towards it as a share of the top speed."""
    distance = norm(offset)
    return distance, dot(offset, velocity) / (jnp.maximum(distance, 1e-6) * env.top_speed)


def _nearest_other(env: Recharge, others: Chargers, offset: Array) -> list[Array]:
    """float32[charger, place] each: the distance, approach and energy of the other charger that
    is nearest to each place. If none is seen, they are those of one far off, leaving and empty.
    """
    distance, closing = _approach(
        env, offset[:, :, None] - others.position[:, None], others.velocity[:, None]
    )
    seen, energy = others.alive[:, None], 2 * others.energy[:, None] / env.capacity - 1
    least = distance.min(-1, where=seen, initial=2 * env.arena)
    nearest = seen & (distance <= least[..., None])
    picked = [jnp.where(nearest, x, -1).max(-1, initial=-1) for x in (closing, energy)]
    return [2 * least / env.arena - 1, *picked]


def _bearings(env: Recharge, offset: Array, velocity: Array) -> Array:
    """float32[charger, place, action]: how much nearer to a place each action leaves a charger.

    A thrust moves the point where a charger would glide to rest by `top_speed`. This is the fall
    in that point's squared distance, scaled to be the cosine from afar. Close up, coasting wins.
    """
    way = offset - env.glide * velocity[:, None]
    units = thrusts(env.num_dims)
    gain = dot(way[:, :, None], units) - env.top_speed / 2 * units.any(-1)
    return gain / jnp.maximum(norm(way), env.top_speed)[..., None]


def _sense[Entries: (Chargers, Clients)](
    env: Recharge, observers: Chargers, entries: Entries
) -> Entries:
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


def _nearest_first[Entries: (Chargers, Clients)](entries: Entries) -> Entries:
    order = jnp.argsort(jnp.where(entries.alive, norm(entries.position), jnp.inf), stable=True)
    return jax.tree.map(lambda leaf: leaf[jnp.arange(len(order))[:, None], order], entries)


def _zero_unless[Entries: (Chargers, Clients)](keep: Array, entries: Entries) -> Entries:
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
