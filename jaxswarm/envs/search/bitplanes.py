"""Sets of cells on a square grid, 32 cells to a word.

A plane is uint32[word, row]: cell (r, c) is bit c % 32 of [c // 32, r]. Rows come last so that
a whole plane is a few vector operations. A cell is int[2]: (row, column).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.flags import usual_flags

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]], np.int32)  # [action, 2]
MAX_SPELLED_OUT = 4  # Planes in a union. A reduction along the first axis is not vectorised.
FUSED_MOVES = 4  # Of a flood, in one kernel. More would repeat too much work.
SIDES_PER_TEST = 3  # A flood across a random map is seldom longer than so many of its sides.
SHORT_FLOOD = 8  # Moves between tests for the end, where the goal is usually near.


def num_words(size: int) -> int:
    return -(-size // 32)


def compact(cells: Array, size: int) -> Array:
    """`cells` in the smallest integers that hold them."""
    return cells.astype(jnp.int8 if size <= 128 else jnp.int16)


def columns(size: int, first: Array | int, stop: Array | int) -> Array:
    """uint32[..., word]: the on-grid columns from `first` up to, but not including, `stop`."""

    def below(column: Array | int) -> Array:
        bits = jnp.minimum(column, size)[..., None] - 32 * np.arange(num_words(size))
        return ~shift(jnp.uint32(0xFFFFFFFF), jnp.maximum(bits, 0))

    return below(stop) & ~below(first)


def whole(size: int) -> Array:
    """The plane of all cells."""
    return jnp.broadcast_to(columns(size, 0, size)[:, None], (num_words(size), size))


def box(size: int, cell: Array, radius: Array | int = 0) -> Array:
    """The plane of cells within Chebyshev distance `radius` of `cell`."""
    cell = cell.astype(jnp.int32)
    rows = jnp.abs(np.arange(size) - cell[0]) <= radius
    return jnp.where(rows, columns(size, cell[1] - radius, cell[1] + radius + 1)[:, None], 0)


def contains(planes: Array, cell: Array) -> Array:
    """bool[...]: whether each of `planes`, [..., word, row], holds `cell`. False off the grid."""
    size, cell = planes.shape[-1], cell.astype(jnp.int32)
    row, column = jnp.clip(cell, 0, size - 1)
    bit = planes[..., column >> 5, row] >> (column & 31).astype(jnp.uint32) & 1
    return (bit == 1) & (row == cell[0]) & (column == cell[1])


def count(planes: Array) -> Array:
    """int32[...]: the number of cells in each plane."""
    return jax.lax.population_count(planes).astype(jnp.int32).sum((-2, -1))


def union(planes: Array) -> Array:
    """The union of planes along the first axis."""
    if len(planes) <= MAX_SPELLED_OUT:
        return functools.reduce(jnp.bitwise_or, list(planes))
    return jax.lax.reduce(planes, np.uint32(0), jnp.bitwise_or, (0,))


def earlier(planes: Array) -> Array:
    """For each of planes along the first axis, the union of those before it."""
    if len(planes) <= MAX_SPELLED_OUT:
        before = np.tri(len(planes), k=-1, dtype=bool).T[..., None, None]
        return union(jnp.where(before, planes[:, None], 0))
    return jax.lax.scan(lambda sofar, plane: (sofar | plane, sofar), planes[0] & 0, planes)[1]


@usual_flags
def unpack(planes: Array) -> Array:
    """bool[..., row, column]."""
    size = planes.shape[-1]
    bits = jnp.swapaxes(planes, -1, -2)[..., None] >> np.arange(32, dtype=np.uint32) & 1
    return bits.reshape(*bits.shape[:-2], -1)[..., :size] == 1


def pack(cells: Array) -> Array:
    """The planes of `cells`, bool[..., row, column]."""
    size = cells.shape[-1]
    padded = jnp.pad(cells, [(0, 0)] * (cells.ndim - 1) + [(0, -size % 32)])
    bits = padded.reshape(*cells.shape[:-1], -1, 32).astype(jnp.uint32)
    return jnp.swapaxes((bits << np.arange(32, dtype=np.uint32)).sum(-1), -1, -2)


def rectangle(shape: tuple[int, ...]) -> Array:
    """The plane of a map's rows and columns, in the top left of the square that holds it."""
    size = max(shape)
    return jnp.where(np.arange(size) < shape[0], columns(size, 0, shape[1])[:, None], 0)


def spread(plane: Array) -> Array:
    """The cells of `plane` and their four neighbours. May set bits beyond the last column."""
    return plane | sideways(plane) | _moved(plane, -1, 1) | _moved(plane, -1, -1)


def sideways(plane: Array) -> Array:
    """The cells left and right of those of `plane`. May set bits beyond the last column."""
    result = plane << 1 | plane >> 1
    if plane.shape[-2] > 1:
        result |= _moved(plane, -2, 1) >> 31 | _moved(plane, -2, -1) << 31
    return result


def flood(source: Array, passable: Array) -> Array:
    """The plane of cells that can be reached from `source` through `passable`."""

    def grow(reached: Array) -> Array:
        return spread(reached) & passable

    stride = SIDES_PER_TEST * source.shape[-1]
    return repeat(grow, lambda reached: (grow(reached) != reached).any(), source, stride)


def distance(source: Array, passable: Array, goal: Array) -> Array:
    """int32[]: the fewest moves from `source` to `goal`, which must be within reach."""

    def grow(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        # Each word counts for itself, since a count for the plane would cost a kernel a move.
        reached, moves = carry
        return spread(reached) & passable, moves + (reached & goal == 0)

    def goes_on(carry: tuple[Array, Array]) -> Array:
        return ~(carry[0] & goal).any() & (grow(carry)[0] != carry[0]).any()

    carry = source, jnp.zeros(source.shape, jnp.int32)
    return repeat(grow, goes_on, carry, SIDES_PER_TEST * source.shape[-1])[1].min()


def repeat[Carry](
    move: Callable[[Carry], Carry], goes_on: Callable[[Carry], Array], carry: Carry, stride: int
) -> Carry:
    """Makes moves while `goes_on`, `stride` at a time: each test stalls an accelerator.

    A move past the end must do no harm.
    """

    def moves(carry: Carry) -> Carry:
        return scan_moves(lambda now: (move(now), None), carry, stride)[0]

    return jax.lax.while_loop(goes_on, moves, carry)


def scan_moves[Carry](move: Callable[[Carry], tuple[Carry, Any]], carry: Carry, count: int) -> Any:
    """`jax.lax.scan`, several moves to a kernel. Not on a CPU, where that takes twice as long."""

    def scan(unroll: int) -> Callable[[Carry], Any]:
        return lambda carry: jax.lax.scan(step, carry, length=count, unroll=unroll)

    def step(carry: Carry, _: None) -> tuple[Carry, Any]:
        return move(carry)

    return jax.lax.platform_dependent(carry, cpu=scan(1), default=scan(FUSED_MOVES))


def neighbours_in(plane: Array, cell: Array) -> Array:
    """bool[action]: whether each move from `cell` leads into `plane`."""
    return jax.vmap(contains, (None, 0))(plane, cell + MOVES)


def moves_towards(goal: Array, passable: Array, cell: Array) -> Array:
    """bool[action]: the first moves of the shortest paths from `cell` to the plane `goal`."""
    here = box(passable.shape[-1], cell)

    def grow(reached: Array) -> Array:
        grown = spread(reached) & passable
        return jnp.where((grown & here).any(), reached, grown)  # It stops one move short.

    reached = repeat(grow, lambda now: (grow(now) != now).any(), goal & passable, SHORT_FLOOD)
    return neighbours_in(reached, cell)


def shift(words: Array, by: Array) -> Array:
    """Shifts left by `by` bits, or right if it is negative; by 32 or more leaves 0."""
    bits = jnp.abs(by).astype(jnp.uint32)
    return jnp.where(bits < 32, jnp.where(by >= 0, words << bits, words >> bits), 0)


def _moved(plane: Array, axis: int, by: int) -> Array:
    padding = [(0, 0, 0)] * plane.ndim
    padding[axis] = (by, -by, 0)
    return jax.lax.pad(plane, np.uint32(0), padding)
