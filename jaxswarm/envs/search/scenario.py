"""Draws what stays fixed for an episode: its settings, its map and its target."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs.sampling import nth_bit
from jaxswarm.envs.search import bitplanes

if TYPE_CHECKING:
    from jaxswarm.envs.search.env import Search

DENSITY_BITS = 16  # The density is met to 2**-16.


class Scenario(struct.PyTreeNode):
    team_size: Array  # int32[]; drones in play, which fill the first slots
    vision_radius: Array  # int32[]; cells, Chebyshev
    comm_range: Array  # int32[]; cells, Manhattan
    fault_prob: Array  # float32[]; per own turn
    max_rounds: Array  # int32[]
    free: Array  # plane; the cells that are not obstacles
    spawn: Array  # int32[2]
    target: Array  # int32[2]
    shortest_path: Array  # int32[]; moves from the spawn to the target
    num_free: Array  # int32[]
    num_reachable: Array  # int32[]; of the free cells, from the spawn

    @classmethod
    def on_map(
        cls,
        free: Array,
        spawn: Array,
        target: Array,
        reachable: Array | None = None,
        **settings: Array,
    ) -> Scenario:
        """A scenario on a given map; `settings` are the first five fields. Give the plane of
        `reachable` cells if it is at hand."""
        start, goal = (bitplanes.box(free.shape[-1], cell) for cell in (spawn, target))
        reachable = bitplanes.flood(start, free) if reachable is None else reachable
        moves = bitplanes.distance(start, free, goal)
        return cls(
            **settings,
            free=free,
            spawn=spawn,
            target=target,
            shortest_path=moves,
            num_free=bitplanes.count(free),
            num_reachable=bitplanes.count(reachable),
        )


def sample(env: "Search", key: Array) -> Scenario:
    size = env.grid_size
    map_key, rest_key = jax.random.split(key)
    uniforms = iter(jax.random.uniform(rest_key, (10,)))

    def real(span: Array) -> Array:
        return span[0] + next(uniforms) * (span[1] - span[0])

    def whole(low: Array | int, high: Array | int) -> Array:
        return jnp.minimum(low + (next(uniforms) * (high + 1 - low)).astype(jnp.int32), high)

    density = real(env.density)
    corner = jnp.stack([whole(0, 1), whole(0, 1)])
    exit_draw, site = next(uniforms), env.site
    if site:
        free, spawn = site.draw(map_key, corner, density)
    else:
        free, spawn = _scattered(map_key, size, corner, density, exit_draw)

    start = bitplanes.box(size, spawn)
    reachable = bitplanes.flood(start, free)
    target = _nth_cell(reachable & ~start, whole(0, bitplanes.count(reachable) - 2))
    return Scenario.on_map(
        free,
        spawn,
        site.target if site and site.target is not None else target,
        reachable,
        team_size=whole(*env.num_drones),
        vision_radius=whole(*env.vision_radius),
        comm_range=whole(*env.comm_range),
        fault_prob=real(env.fault_prob),
        max_rounds=whole(*env.max_rounds),
    )


def _scattered(
    key: Array, size: int, corner: Array, density: Array, exit_draw: Array
) -> tuple[Array, Array]:
    """The source's map: the plane of its free cells, and the spawn."""
    spawn = corner * (size - 1)
    # The spawn's two neighbours are not both obstacles. Given that, each is one with
    # probability ρ/(1 + ρ), so they are drawn directly, not by repeating the map.
    exits = jax.vmap(bitplanes.box, (None, 0))(
        size, spawn + np.eye(2, dtype=int) * (1 - 2 * corner)
    )
    slot = exit_draw * (1 + density)
    blocked = jnp.stack([slot < density, (slot >= density) & (slot < 2 * density)])
    free = ~_obstacles(key, size, density) & bitplanes.whole(size) & ~bitplanes.union(exits)
    opened = bitplanes.union(jnp.where(blocked[:, None, None], 0, exits))
    return free | bitplanes.box(size, spawn) | opened, spawn


def _obstacles(key: Array, size: int, density: Array) -> Array:
    """A plane holding each cell with probability `density`, made without unpacking.

    Going up the binary digits of the density, OR with a fair plane maps a cell's probability
    p to (1 + p)/2 and AND maps it to p/2, which spells the density out.
    """
    digits = jnp.round(density * 2**DENSITY_BITS).astype(jnp.int32)
    fair = jax.random.bits(key, (DENSITY_BITS, bitplanes.num_words(size), size), jnp.uint32)
    plane = jnp.zeros_like(fair[0])
    for digit in range(DENSITY_BITS):
        plane = jnp.where(digits >> digit & 1, plane | fair[digit], plane & fair[digit])
    return plane


def _nth_cell(plane: Array, n: Array) -> Array:
    """Cell number `n` of a plane, counting from 0."""
    size = plane.shape[-1]
    index, bit = jnp.divmod(nth_bit(plane.ravel(), n, 32 * plane.size), 32)
    return jnp.stack([index % size, 32 * (index // size) + bit])
