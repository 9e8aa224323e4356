"""Scripted searchers. Each drone replans every turn from its own snapshot and masks."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.envs.sampling import sample_allowed
from jaxswarm.envs.search import bitplanes, wedges
from jaxswarm.envs.search.observations import Obs
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.search.env import Search

OTHER_WEDGE_WEIGHT = 0.2
DISTANCE_OFFSET = 2


class Nearest(Policy):
    """Heads for the target once it is known, and until then for the nearest unseen cell."""

    env: "Search"

    @usual_flags
    def init(self, key: Array) -> Array:
        """plane[agent]: the obstacles that the masks have shown, which a blind drone never sees."""
        return jnp.stack(
            [jnp.zeros_like(bitplanes.whole(self.env.grid_size))] * self.env.num_agents
        )

    @usual_flags
    def act(self, key: Array, memory: Array, obs: Obs, action_mask: Array) -> tuple[Array, Array]:
        memory |= jax.vmap(_barred)(obs, action_mask)
        best = jax.vmap(self._best_moves)(obs.replace(obstacles=obs.obstacles | memory))
        best &= action_mask
        return memory, sample_allowed(
            key, jnp.where(best.any(-1, keepdims=True), best, action_mask)
        )

    def _best_moves(self, obs: Obs) -> Array:
        """bool[action]. A draw settles ties, which also parts drones that know the same."""
        size = obs.seen.shape[-1]
        passable = bitplanes.whole(size) & ~obs.obstacles  # Unknown cells count as free.
        target = bitplanes.box(size, obs.target)
        goal = jnp.where(obs.target[0] >= 0, target, self._unexplored(obs, passable))
        return bitplanes.moves_towards(goal, passable, obs.position)

    def _unexplored(self, obs: Obs, passable: Array) -> Array:
        """The plane of cells to explore next."""
        return passable & ~obs.seen


class Frontier(Nearest):
    """Explores where most is to be seen per move, and prefers the drone's own wedge."""

    def _unexplored(self, obs: Obs, passable: Array) -> Array:
        size = obs.seen.shape[-1]
        vision_radius, _, team_size, number, _ = obs.context.astype(int)
        reachable, distance = _distances(passable, obs.position)
        shares = wedges.shares(self.env.shape, obs.spawn)
        weight = jnp.where((shares * team_size).astype(int) == number, 1, OTHER_WEDGE_WEIGHT)
        unseen = weight * bitplanes.unpack(reachable & ~obs.seen)
        cells = np.arange(size)
        in_sight = (np.abs(cells[:, None] - cells) <= vision_radius).astype(jnp.float32)
        gain = jnp.matmul(
            in_sight, jnp.matmul(unseen, in_sight, precision="highest"), precision="highest"
        )
        score = jnp.where(distance > 0, gain / (distance + DISTANCE_OFFSET), -1)
        return bitplanes.box(size, jnp.stack(jnp.divmod(score.argmax(), size)))


def _barred(obs: Obs, action_mask: Array) -> Array:
    """The plane of the neighbouring cells that one drone's mask forbids."""
    radius = jnp.where(action_mask, -1, 0)  # A box of radius -1 is empty.
    boxes = jax.vmap(bitplanes.box, (None, 0, 0))
    return bitplanes.union(boxes(obs.seen.shape[-1], obs.position + bitplanes.MOVES, radius))


def _distances(passable: Array, cell: Array) -> tuple[Array, Array]:
    """The plane reachable from `cell`, and int32[row, column] moves to it (0 if out of reach).

    Distances are gathered as binary digits, so that the search never unpacks a plane.
    """
    size = passable.shape[-1]
    digits = np.arange((size * size).bit_length())[:, None, None]

    def grow(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        reached, edge, planes, moves = carry
        edge = bitplanes.spread(edge) & passable & ~reached
        return reached | edge, edge, planes | jnp.where(moves >> digits & 1, edge, 0), moves + 1

    source = bitplanes.box(size, cell)
    carry = (source, source, jnp.zeros((len(digits), *source.shape), jnp.uint32), jnp.int32(1))
    reached, _, planes, _ = bitplanes.repeat(grow, lambda now: now[1].any(), carry, size // 2)
    return reached, (bitplanes.unpack(planes).astype(jnp.int32) << digits).sum(0)
