"""Drawing a swarm, and the scripted paths it flies.

Arrays keep the drone axis last, so that a CPU vectorises over it. Lengths are in the
benchmark's own abstract unit.
"""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.defense.arrays import norm

if TYPE_CHECKING:
    from jaxswarm.envs.defense.env import Defense

STEP_TIME = 0.1  # Speeds are lengths per unit of time.
NUM_DRAWS = 16  # for each drone
STRAY_COST = 1.0  # Of a drone bound for no zone, whatever its payload.


class Paths(struct.PyTreeNode):
    """Two straight legs per drone, in closed form."""

    corner: Array  # float32[xyz, drone]; where the legs meet
    strides: Array  # float32[leg, xyz, drone]; length per step
    goal: Array  # float32[xyz, drone]
    corner_time: Array  # int32[drone]; steps
    arrival_time: Array  # int32[drone]; steps

    def position(self, time: Array) -> Array:
        """float32[xyz, drone] after `time` steps, had no drone been stopped."""
        stride = jnp.where(time <= self.corner_time, self.strides[0], self.strides[1])
        on_the_way = self.corner + (time - self.corner_time) * stride
        return jnp.where(time < self.arrival_time, on_the_way, self.goal)


class Swarm(struct.PyTreeNode):
    """What stays fixed through an episode. Slots from `size` on are padding."""

    size: Array  # int32[]
    paths: Paths
    zone: Array  # int8[drone]; one past the last zone for a stray
    cost: Array  # float32[drone]; share of the swarm's total, 0 for padding
    noise: Array  # float32[drone]; σ of a detection, length
    payload: Array  # int8[drone]
    payload_reported: Array  # int8[drone]
    body_reported: Array  # int8[drone]

    @property
    def present(self) -> Array:
        """bool[drone]: the slots that hold a drone."""
        return jnp.arange(len(self.cost)) < self.size


def plan_paths(start: Array, via: Array, goal: Array, speed: Array) -> Paths:
    """Paths from points [xyz, drone]. The first leg ends on its last whole stride before `via`."""

    def leg(offset: Array) -> tuple[Array, Array]:
        strides = norm(offset) / (speed * STEP_TIME)
        return jnp.floor(strides).astype(jnp.int32), offset / jnp.maximum(strides, 1)

    first_steps, first_stride = leg(via - start)
    corner = start + first_steps * first_stride
    second_steps, second_stride = leg(goal - corner)
    strides = jnp.stack([first_stride, second_stride])
    return Paths(corner, strides, goal, first_steps, first_steps + second_steps + 1)


def drones_per_zone(env: "Defense", size: Array) -> Array:
    """int32[]: how many of a swarm are bound for each zone. The rest are strays."""
    return size // (env.num_zones + 1)


def draw_swarm(env: "Defense", draws: Array) -> Swarm:
    """From uniform `draws`, float32[NUM_DRAWS, drone]."""
    traits, places, (low, high) = draws[:6], draws[6:15].reshape(3, 3, -1), env.num_drones
    size = jnp.minimum(low + (draws[15, 0] * (high + 1 - low)).astype(jnp.int32), high)

    rank = jnp.arange(env.num_slots)
    present = rank < size
    if env.noisy:  # Shuffled, so that a slot says nothing about a goal. Padding stays last.
        rank = jnp.argsort(jnp.where(present, traits[0], 1))
    zone = (rank >= drones_per_zone(env, size) * jnp.arange(1, env.num_zones + 1)[:, None]).sum(0)
    stray = zone == env.num_zones
    x, y, radius, value = env.zones[jnp.minimum(zone, env.num_zones - 1)].T

    reach, angle = radius * jnp.sqrt(places[2, 0]), 2 * jnp.pi * places[2, 1]
    in_zone = jnp.stack([x + reach * jnp.cos(angle), y + reach * jnp.sin(angle), jnp.zeros_like(x)])
    paths = plan_paths(
        start=_in_box(env.start_box, places[0]),
        via=_in_box(env.via_box, places[1]),
        goal=jnp.where(stray, _in_box(env.stray_box, places[2]), in_zone),
        speed=env.speeds[_pick(env.speed_probs, traits[1])],
    )
    payload, body = _pick(env.payload_probs, traits[2]), _pick(env.body_probs, traits[3])
    cost = present * jnp.where(stray, STRAY_COST, value * env.payload_costs[payload])
    return Swarm(
        size=size,
        paths=paths,
        zone=zone.astype(jnp.int8),
        cost=cost / cost.sum(),
        noise=env.body_noise[body],
        payload=payload,
        payload_reported=_pick(env.payload_reports[payload], traits[4]),
        body_reported=_pick(env.body_reports[body], traits[5]),
    )


def _in_box(box: Array, uniform: Array) -> Array:
    """Points [xyz, drone] in `box`, [xyz, (low, high)]."""
    return box[:, :1] + (box[:, 1:] - box[:, :1]) * uniform


def _pick(probs: Array, uniform: Array) -> Array:
    """int8[drone]: classes drawn from `probs`, [class] or [drone, class]."""
    return (uniform[:, None] >= jnp.cumsum(probs, -1)[..., :-1]).sum(-1, dtype=jnp.int8)
