"""The state and the deterministic transition: turn, fire, move, arrive."""

import math

import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.cpu import once
from jaxswarm.envs.defense.arrays import cos_and_sin, dot, norm
from jaxswarm.envs.defense.scenario import Swarm
from jaxswarm.envs.defense.tracks import Tracks

ACTIVE, STOPPED, ARRIVED, PADDING = range(4)  # A drone's status.
NO_TARGET = -1

AZIMUTH_RATE = 0.05 * math.pi  # radians per step
ELEVATION_RATE = 0.0333 * math.pi
# Turning back to a stopped drone is often exactly one step's turn; rounding must not deny it.
LOCK_SLACK = 1e-4  # steps
CYCLE = 5  # Steps from one shot to the next.
MAX_MISS = 0.5  # No shot hits from further off.
OVERHEAD = 0.01  # Within this horizontal distance, a point has no azimuth.


class Effectors(struct.PyTreeNode):
    azimuth: Array  # float32[effector]; radians in [-π, π]
    elevation: Array  # float32[effector]; radians
    locked: Array  # bool[effector]
    counter: Array  # int32[effector]; steps into the firing cycle: 0 ready, 1 has just fired
    target: Array  # int32[effector]; the drone last assigned, at first NO_TARGET


class State(struct.PyTreeNode):
    swarm: Swarm
    status: Array  # int8[drone]
    tracks: Tracks
    effectors: Effectors
    time: Array  # int32[]; steps taken
    num_locked: Array  # int32[]; effector-steps with a lock
    num_busy: Array  # int32[]; effector-steps in a firing cycle
    terminated: Array  # bool[]


def initial_state(swarm: Swarm, num_effectors: int, error: Array) -> State:
    """`error`, float32[xyz, drone], is that of the first detections."""
    zero, angles = jnp.int32(0), jnp.zeros(num_effectors)
    status = jnp.where(swarm.present, ACTIVE, PADDING).astype(jnp.int8)
    detection = jnp.where(swarm.present, swarm.paths.position(zero) + error, 0)
    effectors = Effectors(
        azimuth=angles,
        elevation=angles,
        locked=jnp.zeros(num_effectors, bool),
        counter=jnp.zeros(num_effectors, jnp.int32),
        target=jnp.full(num_effectors, NO_TARGET, jnp.int32),
    )
    tracks = Tracks.start(detection, status)
    return State(swarm, status, tracks, effectors, zero, zero, zero, jnp.bool_(False))


def transition(state: State, sites: Array, action: Array, draw: Array, error: Array) -> State:
    """One step of an unfinished episode, given its noise.

    `sites`, float32[xyz, effector], is where the effectors stand; `draw`, float32[effector],
    is uniform and decides hits; `error`, float32[xyz, drone], is that of the next detections.
    """
    return move(fire(turn(state, sites, action), sites, draw), error)


def turn(state: State, sites: Array, action: Array) -> State:
    """Turns each effector towards its drone's detection. An action that names no drone holds."""
    old = state.effectors
    engaged = (action >= 0) & (action < state.swarm.size)
    target = jnp.where(engaged, action, old.target).astype(jnp.int32)
    x, y, z = once(state.tracks.detections[-1][:, target] - sites)
    level = jnp.sqrt(x * x + y * y)
    sideways = jnp.where(engaged & (level >= OVERHEAD), wrap(jnp.arctan2(y, x) - old.azimuth), 0)
    upwards = jnp.where(engaged, jnp.arctan2(z, level) - old.elevation, 0)
    effectors = old.replace(
        azimuth=once(wrap(old.azimuth + jnp.clip(sideways, -AZIMUTH_RATE, AZIMUTH_RATE))),
        elevation=once(old.elevation + jnp.clip(upwards, -ELEVATION_RATE, ELEVATION_RATE)),
        locked=engaged & (turning_steps(sideways, upwards) <= 1),
        target=target,
    )
    return state.replace(effectors=effectors)


def fire(state: State, sites: Array, draw: Array) -> State:
    """Advances the firing cycles, and stops the drones that are hit."""
    old = state.effectors
    counter = jnp.where(old.counter == 0, old.locked, (old.counter + 1) % CYCLE)
    hit = (counter == 1) & (draw < hit_probability(miss_distance(state, sites)))
    # The order of shots cannot change which drones are stopped, so all are resolved at once.
    struck = assigned(jnp.where(hit, old.target, NO_TARGET), len(state.status)).any(0)
    return state.replace(
        status=jnp.where(struck & (state.status == ACTIVE), STOPPED, state.status),
        effectors=old.replace(counter=counter),
        num_locked=state.num_locked + old.locked.sum(),
        num_busy=state.num_busy + (counter > 0).sum(),
    )


def move(state: State, error: Array) -> State:
    """Moves and detects the active drones. Arrivals are marked only after they are shown."""
    time, paths, active = state.time + 1, state.swarm.paths, state.status == ACTIVE
    detection = once(jnp.where(active, paths.position(time) + error, state.tracks.detections[-1]))
    return state.replace(
        status=jnp.where(active & (paths.arrival_time == time), ARRIVED, state.status),
        tracks=state.tracks.update(detection, state.status, time),
        time=time,
        terminated=~active.any(),
    )


def miss_distance(state: State, sites: Array) -> Array:
    """float32[effector]: from each line of fire to the true position of its drone."""
    effectors = state.effectors
    (east, north), (level, up) = map(cos_and_sin, (effectors.azimuth, effectors.elevation))
    aim = jnp.stack([east * level, north * level, up])
    offset = state.swarm.paths.position(state.time)[:, effectors.target] - sites
    return norm(offset - dot(offset, aim) * aim)


def hit_probability(miss: Array) -> Array:
    """The benchmark's curve, with its jump from 0.87 to 0.2."""
    return jnp.where(miss <= 0.25, 0.99 - 0.48 * miss, 0.8 * jnp.maximum(MAX_MISS - miss, 0))


def turning_steps(sideways: Array, upwards: Array) -> Array:
    """The steps, not rounded, that a turn by these angles takes. Up to 1 gives a lock."""
    steps = jnp.maximum(jnp.abs(sideways) / AZIMUTH_RATE, jnp.abs(upwards) / ELEVATION_RATE)
    return steps - LOCK_SLACK


def wrap(angle: Array) -> Array:
    """An angle in [-2π, 2π], brought into (-π, π]."""
    angle = jnp.where(angle > jnp.pi, angle - 2 * jnp.pi, angle)
    return jnp.where(angle <= -jnp.pi, angle + 2 * jnp.pi, angle)


def assigned(target: Array, num_slots: int) -> Array:
    """bool[effector, drone] from int32[effector]."""
    return target[:, None] == jnp.arange(num_slots)


def cost_share(state: State, status: int) -> Array:
    """float32[]: the share of the swarm's cost that has this status."""
    return jnp.where(state.status == status, state.swarm.cost, 0).sum()
