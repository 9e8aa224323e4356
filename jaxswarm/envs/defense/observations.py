"""What the controller is shown, and the encoders that expand it for a network."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm import cpu
from jaxswarm.envs.contract import Features
from jaxswarm.envs.defense import estimates, rules
from jaxswarm.envs.defense.arrays import norm, total
from jaxswarm.envs.defense.scenario import STEP_TIME
from jaxswarm.envs.defense.tracks import Tracks
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.defense.env import Defense

LENGTH_SCALE = 100.0


class Obs(struct.PyTreeNode):
    """What a mode does not show is None. Padding shows zeros."""

    tracks: Tracks
    effectors: rules.Effectors
    time: Array  # int32[]; steps taken
    num_drones: Array  # int32[]
    payload_reported: Array  # int8[drone]
    body_reported: Array | None = None  # int8[drone]; `noisy` only
    payload: Array | None = None  # int8[drone]; the true one, `published` only
    zone: Array | None = None  # int8[drone]; `published` only, where the slot gives it away

    @property
    def active(self) -> Array:
        """bool[drone]: as shown, so a drone that has just arrived still counts."""
        return self.tracks.status[-1] == rules.ACTIVE


def observe(env: "Defense", state: rules.State) -> Obs:
    swarm = state.swarm

    def shown(trait: Array) -> Array:
        return jnp.where(swarm.present, trait, 0)

    obs = Obs(state.tracks, state.effectors, state.time, swarm.size, shown(swarm.payload_reported))
    if env.noisy:
        return obs.replace(body_reported=shown(swarm.body_reported))
    return obs.replace(payload=shown(swarm.payload), zone=shown(swarm.zone))


@usual_flags
def sets(env: "Defense", obs: Obs) -> Features:
    """The drones as a set, and what each effector would face with each. Fits any swarm size.

    Factors of a priority come as logarithms, so that a product of powers is a linear logit.
    """
    tracks, effectors = obs.tracks, obs.effectors
    # Successive samples share detections, so each is worth about half an independent one.
    rate = estimates.hit_rate(env, obs, tracks.variance, jnp.maximum(obs.time - 1, 0) / 2)
    cost, distance = estimates.cost_and_distance(env, obs, tracks.position)
    stride = norm(tracks.velocity)
    steps_left = distance / jnp.maximum(stride, env.speeds.min() * STEP_TIME)
    mine = rules.assigned(effectors.target, env.num_slots)
    takers = total(mine.astype(jnp.float32))
    entities = [
        jnp.log(cost + 0.01) - 1.5,
        jnp.log(rate + 0.001) + 1.8,
        2 * jnp.log(steps_left + 20) - 9,
        10 / (steps_left + 5),
        tracks.position[0] / LENGTH_SCALE,
        tracks.position[2] * (4 / LENGTH_SCALE) - 1,
        tracks.turned,
        takers,
    ]

    to_lock = estimates.steps_to_lock(env, obs)
    to_ready = ((rules.CYCLE - effectors.counter) % rules.CYCLE)[:, None]
    fires = (to_lock <= 1) & (to_ready == 0)
    delay = jnp.maximum(to_lock - 1 - to_ready, 0)  # Steps that the weapon would stand ready.
    pairs = [
        2 * jnp.log(1 + delay / rules.CYCLE),
        jnp.minimum(to_lock, 4) / 2,
        mine,
        takers - mine,
        fires,
        fires * jnp.maximum(estimates.shot_quality(env, obs), -3),
    ]
    vector = [
        to_ready[:, 0] == 0,
        to_ready[:, 0] / rules.CYCLE,
        effectors.locked,
        effectors.azimuth / jnp.pi,
        effectors.elevation,
        *(env.effectors.T[:2] / LENGTH_SCALE),
        jnp.full(env.num_agents, jnp.log1p(obs.time / 50)),
        jnp.full(env.num_agents, jnp.log1p(obs.active.sum() / env.num_agents)),
    ]
    return Features(
        vector=_columns(vector),
        entities=_columns(entities)[None],
        entity_mask=obs.active[None],
        pairs=_columns(pairs),
    )


def _columns(features: list[Array]) -> Array:
    """float32[..., feature], within ±10 at any setting."""
    return cpu.columns([x if x.dtype == bool else jnp.clip(x, -10, 10) for x in features])


@usual_flags
def published(env: "Defense", obs: Obs) -> Features:
    """The published network's input: 774 numbers at the default settings."""
    effectors = obs.effectors
    payload = obs.payload_reported if obs.payload is None else obs.payload
    status = obs.tracks.status[-1]
    parts = [
        jnp.stack(obs.tracks.detections).swapaxes(1, 2) / LENGTH_SCALE,
        jax.nn.one_hot(payload, len(env.payload_costs)) * (status != rules.PADDING)[:, None],
        jax.nn.one_hot(status, 3),
        jnp.stack([effectors.azimuth, effectors.elevation], -1) / jnp.pi,
        effectors.locked,
        jax.nn.one_hot(jnp.minimum(effectors.counter, 2), 3),
    ]
    return Features(jnp.concatenate([part.ravel() for part in parts])[None])


@usual_flags
def threats(env: "Defense", obs: Obs) -> Features:
    """Three frames of threat scores, oldest first: 150 numbers at the default settings."""
    return Features(estimates.threat_scores(env, obs).reshape(1, -1))
