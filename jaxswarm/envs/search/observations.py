"""What each drone knows when it acts, and the encoders that expand it for a network."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.search import bitplanes, crops, wedges
from jaxswarm.envs.search.rules import Snapshots, State
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.search.env import Search

VISIT_CAP = 5
CONTEXT_SCALE = np.array([6, 12, 4, 4, 4], np.float32)
LOCAL_RADIUS = 6  # of the published local input
OBSTACLE_RADIUS, VISIT_RADIUS = 4, 2  # of the egocentric crops


class Obs(struct.PyTreeNode):
    """Each drone's snapshot from the end of its own last turn. Every field starts with [agent].

    Cells are int16 on a grid of more than 128 a side.
    """

    seen: Array  # plane
    obstacles: Array  # plane; those in `seen`
    visits: Array  # plane[3]; the binary digits of its own visits, capped at VISIT_CAP
    position: Array  # int8[2]
    target: Array  # int8[2]; -1 until it is known
    wrecks: Array  # int8[agent, 2]; -1 for drones not known to be broken
    others: Array  # int8[agent, 2]; -1 for drones not in sight
    # int16[5]: vision radius, radio range, team size, own number, drones believed alive.
    # Unlike the rest, it is read at the start of the round.
    context: Array
    spawn: Array  # int8[2]; its own memory
    trail: Array  # int8[TRAIL_LENGTH, 2]; its own memory of earlier positions, newest first


def observe(state: State, snapshots: Snapshots) -> Obs:
    scenario, beliefs = state.scenario, snapshots.beliefs
    drones, size = np.arange(len(state.alive)), state.entered.shape[-1]
    low, high = state.visits[:, :3], state.visits[:, 3:]
    over_cap = (low[:, 1] & low[:, 2] | jax.vmap(bitplanes.union)(high))[:, None]
    cap_digits = (VISIT_CAP >> np.arange(3) & 1)[:, None, None]
    knows_target = bitplanes.contains(beliefs.seen, scenario.target)
    knows_wreck = beliefs.broken[:, None] >> drones.astype(np.uint32) & 1
    believed_alive = scenario.team_size - jax.lax.population_count(state.beliefs.broken).astype(int)
    context = (
        scenario.vision_radius,
        scenario.comm_range,
        scenario.team_size,
        drones,
        believed_alive,
    )
    return Obs(
        seen=beliefs.seen,
        obstacles=beliefs.seen & ~scenario.free,
        visits=jnp.where(cap_digits, low | over_cap, low & ~over_cap),
        position=bitplanes.compact(state.position, size),
        target=bitplanes.compact(jnp.where(knows_target[:, None], scenario.target, -1), size),
        wrecks=bitplanes.compact(jnp.where(knows_wreck[..., None], state.position, -1), size),
        others=snapshots.others,
        context=jnp.stack(jnp.broadcast_arrays(*context), -1).astype(jnp.int16),
        spawn=jnp.tile(bitplanes.compact(scenario.spawn, size), (len(drones), 1)),
        trail=state.trail,
    )


def all_planes(obs: Obs) -> Array:
    """float32[row, column, 7]: one drone's seven published planes."""
    size = obs.seen.shape[-1]

    def marks(cells: Array) -> Array:
        return bitplanes.union(jax.vmap(bitplanes.box, (None, 0))(size, cells.reshape(-1, 2)))

    marked = map(marks, (obs.target, obs.position, obs.wrecks, obs.others))
    layers = list(bitplanes.unpack(jnp.stack([obs.seen & ~obs.obstacles, obs.obstacles, *marked])))
    layers.insert(2, _visit_share(bitplanes.unpack(obs.visits)))
    return jnp.stack(layers, -1)


@usual_flags
def planes(env: "Search", obs: Obs) -> Features:
    """The published inputs: six global planes, five local ones and the context."""

    def encode(obs: Obs) -> Features:
        stack, side = all_planes(obs), 2 * LOCAL_RADIUS + 1
        padded = jnp.pad(stack[..., [0, 1, 2, 3, 6]], [(LOCAL_RADIUS,) * 2] * 2 + [(0, 0)])
        local = jax.lax.dynamic_slice(padded, (*obs.position.astype(int), 0), (side, side, 5))
        return Features(obs.context / CONTEXT_SCALE, planes=stack[..., :6], local_planes=local)

    return jax.vmap(encode)(obs)


@usual_flags
def compass(env: "Search", obs: Obs) -> Features:
    """A short vector per drone, in the grid's own directions, that ends with the spawn's corner."""
    vector = jax.vmap(lambda obs: _surroundings(obs, jnp.ones(2, jnp.int32), env.shape))(obs)
    return Features(jnp.hstack([vector, -1.0 * wedges.outward(env.shape, obs.spawn)]))


@usual_flags
def egocentric(env: "Search", obs: Obs) -> Features:
    """The same view, mirrored so that the spawn is always the top left corner.

    What is learned in one corner then holds in all four. The moves are mirrored too: see
    `Features.action_order`.
    """
    signs = wedges.outward(env.shape, obs.spawn)
    order = jnp.arange(4) ^ jnp.repeat(signs < 0, 2, -1)
    vector = jax.vmap(lambda obs, signs: _surroundings(obs, signs, env.shape))(obs, signs)
    return Features(vector, action_order=order)


def _surroundings(obs: Obs, signs: Array, shape: wedges.Shape) -> Array:
    """float32[feature] of one drone. `signs`, int32[2] of ±1, mirrors the rows and the columns."""
    size, here = obs.seen.shape[-1], obs.position.astype(int)

    def offset(cells: Array) -> Array:
        return jnp.where(cells >= 0, (cells - here) * signs, 0)

    passable = bitplanes.whole(size) & ~obs.obstacles
    unseen = bitplanes.whole(size) & ~obs.seen
    knows_target, to_target = obs.target[0] >= 0, offset(obs.target)
    team_size, number = obs.context[2], obs.context[3]
    share = (number + 0.5) / team_size  # Where its wedge would lie, if the team fans out.
    parts = [
        1.0 - crops.window(passable, here, OBSTACLE_RADIUS, signs),
        _visit_share(crops.window(obs.visits, here, VISIT_RADIUS, signs)) * 2,
        jnp.sqrt(crops.binned(unseen, here, signs)) * (~knows_target / 6),
        knows_target,
        jnp.sign(to_target),
        jnp.clip(to_target / 4, -2, 2),
        jnp.where(signs > 0, here, np.subtract(shape, 1) - here) * (4 / size) - 2,
        offset(obs.trail) / np.sqrt(np.arange(1, len(obs.trail) + 1))[:, None],
        jnp.sign(offset(obs.others)).sum(0) / jnp.sqrt(team_size),
        jnp.cos(np.pi * np.arange(1, 4) * share),
        jnp.minimum(obs.context / CONTEXT_SCALE, 4),
    ]
    return jnp.concatenate([part.ravel().astype(jnp.float32) for part in parts])


def _visit_share(digits: Array) -> Array:
    """float32[...] in [0, 1] from the three binary digits along the first axis."""
    return (digits[0] + 2 * digits[1] + 4 * digits[2]) / VISIT_CAP
