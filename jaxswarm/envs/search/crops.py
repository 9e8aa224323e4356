"""A plane as one drone sees it: the cells nearby, and counts of those further off.

`signs`, int32[2] of ±1, mirrors the rows and the columns. Both pack several numbers into a word
before they sum or spread them, since XLA is slow along short axes on a CPU.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.search import bitplanes

BIN_EDGES = np.array([-999, -11, -5, -2, 3, 6, 12, 999])  # cells from the drone; bins widen


def window(planes: Array, cell: Array, radius: int, signs: Array) -> Array:
    """uint32[..., side × side] of 0 and 1: the cells around `cell` by rows, 0 off the grid.

    `radius` is at most 15.
    """
    size, side = planes.shape[-1], 2 * radius + 1
    rows = cell[0] + signs[0] * np.arange(-radius, radius + 1)
    words = jnp.where((rows >= 0) & (rows < size), planes[..., jnp.clip(rows, 0, size - 1)], 0)
    aligned = jnp.uint32(0)
    for word in range(bitplanes.num_words(size)):
        aligned |= bitplanes.shift(words[..., word, :], 32 * word + radius - cell[1])
    home, shift = _packing([side] * side)
    shifted = (aligned & 2**side - 1)[..., None, :] << shift
    packed = jnp.where(home == np.arange(home[-1] + 1)[:, None], shifted, 0).sum(-1)
    row, column = np.divmod(np.arange(side * side, dtype=np.uint32), side)
    place = shift[row] + jnp.where(signs[1] > 0, column, side - 1 - column)
    return _pick(packed, home[row]) >> place & 1


def binned(plane: Array, cell: Array, signs: Array) -> Array:
    """int32[bin × bin]: the plane's cells, counted in bins of rows and columns around `cell`."""
    size = plane.shape[-1]
    table, lengths = _bins(size)
    rows, columns = jnp.asarray(table)[(signs < 0) * size + cell]
    widths = [int(length * lengths.max()).bit_length() for length in lengths]
    home, shift = _packing(widths)
    index = np.arange(size, dtype=np.uint32)
    in_bin = _pick(rows, index // 32) >> index % 32 & 1  # [bin, row]

    def totals(word: int) -> list[Array]:
        bins = np.flatnonzero(home == word)
        counts = sum(
            jax.lax.population_count(plane & columns[k, :, None]) << shift[k] for k in bins
        )
        return _sums([jnp.where(each, counts, 0) for each in in_bin])

    packed = jnp.stack([total for word in range(home[-1] + 1) for total in totals(word)])
    row, column = np.divmod(np.arange(len(widths) ** 2), len(widths))
    words = _pick(packed, home[column] * len(widths) + row)
    masks = np.array([2**width - 1 for width in widths], np.uint32)
    return (words >> shift[column] & masks[column]).astype(jnp.int32)


def _sums(arrays: list[Array]) -> list[Array]:
    """The sum of each uint32[word, row]. In one loop, so that what they share is computed once."""
    zeros = [np.uint32(0)] * len(arrays)
    return jax.lax.reduce(arrays, zeros, lambda a, b: jax.tree.map(jax.lax.add, a, b), (0, 1))


@functools.cache
def _bins(size: int) -> tuple[np.ndarray, np.ndarray]:
    """uint32[mirrored × position, bin, word]: the places in each bin; and each bin's most."""
    offsets = np.arange(size) - np.arange(size)[:, None]
    offsets = np.concatenate([offsets, -offsets])[:, None]
    inside = (offsets >= BIN_EDGES[:-1, None]) & (offsets < BIN_EDGES[1:, None])
    padded = np.pad(inside, [(0, 0), (0, 0), (0, -size % 32)])
    return np.packbits(padded, -1, "little").view("<u4"), inside.sum(-1).max(0)


def _packing(widths: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The word and the first bit of each of several numbers that are so many bits wide."""
    places, word, bit = [], 0, 0
    for width in widths:
        if bit + width > 32:
            word, bit = word + 1, 0
        places.append((word, bit))
        bit += width
    home, shift = np.array(places, np.uint32).T
    return home, shift


def _pick(words: Array, index: np.ndarray) -> Array:
    """`words[..., index]` for a few words, without a gather."""
    result = words[..., :1]
    for word in range(1, words.shape[-1]):
        result = jnp.where(index == word, words[..., word : word + 1], result)
    return jnp.broadcast_to(result, (*words.shape[:-1], len(index)))
