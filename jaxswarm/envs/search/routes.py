"""The shortest paths from one cell to all others, worked out on bit planes."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.search import bitplanes
from jaxswarm.envs.search.bitplanes import MOVES

# Moves past which paths are not followed: on scattered obstacles, and at most on a map. A fixed
# count is cheaper than a test for the end: under `vmap`, every world would wait for the slowest.
HORIZON, MAX_HORIZON = 96, 384


class Routes(struct.PyTreeNode):
    starts: Array  # plane[action]; the cells to which that move starts a shortest path
    beyond: Array  # plane[horizon]; entry k holds the passable cells more than k + 1 moves away

    @classmethod
    def from_cell(cls, passable: Array, cell: Array, horizon: int = HORIZON) -> Routes:
        """Floods from the four neighbours at once. A cell goes to all that reach it first."""
        size = passable.shape[-1]
        elsewhere = passable & ~bitplanes.box(size, cell)

        def grow(framed: Array) -> tuple[Array, Array]:
            starts = framed[..., 1:-1]
            beyond = elsewhere & ~(starts[0] | starts[1] | starts[2] | starts[3])
            adjacent = bitplanes.sideways(starts) | framed[..., 2:] | framed[..., :-2]
            return _frame(starts | adjacent & beyond), beyond

        neighbours = jax.vmap(bitplanes.box, (None, 0))(size, cell + MOVES) & passable
        framed, beyond = bitplanes.scan_moves(grow, _frame(neighbours), horizon)
        return cls(framed[..., 1:-1] & ~beyond[-1], beyond)

    def farther_than(self, moves: Array) -> Array:
        """plane[...]: the passable cells out of reach of `moves`, int32[...], each at least 1."""
        return self.beyond[jnp.minimum(moves, len(self.beyond)) - 1]

    def distance(self, cells: Array) -> Array:
        """int32[]: moves to the nearest of these passable cells; past the horizon if none is."""
        too_few = jnp.int32(0)
        for place in reversed(range(len(self.beyond).bit_length())):  # A bisection.
            reached = cells & ~self.farther_than(too_few + 2**place)
            too_few += 2**place * (bitplanes.count(reached) == 0)
        return too_few + 1


def _frame(planes: Array) -> Array:
    """Adds an empty row at each end, so that slices can shift the rows: twice as fast as pads."""
    return jnp.pad(planes, [(0, 0), (0, 0), (1, 1)])
