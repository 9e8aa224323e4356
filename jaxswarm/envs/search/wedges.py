"""Splits the grid among a team, into wedges of equal area that meet at the spawn."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.search import bitplanes

NUM_SLICES = 120  # Every team of up to six divides it.


def shares(size: int, spawn: Array) -> Array:
    """float32[row, column]: the share of cells at a smaller angle from the spawn."""
    return jnp.asarray(_shares(size))[_corner(spawn)]


def wedge(size: int, spawn: Array, number: Array, num_wedges: Array) -> Array:
    """The plane of wedge `number`, counting from the spawn's row. Its sides are whole slices."""
    bounds = np.arange(NUM_SLICES + 1)[:, None, None] / NUM_SLICES
    with jax.ensure_compile_time_eval():
        before = bitplanes.pack(jnp.asarray(_shares(size)[:, None] < bounds))
    sides = jnp.minimum((number + np.arange(2)) * NUM_SLICES // num_wedges, NUM_SLICES)
    first, stop = before[_corner(spawn), sides]
    return stop & ~first


def _corner(spawn: Array) -> Array:
    return 2 * (spawn[0] > 0) + (spawn[1] > 0)


@functools.cache
def _shares(size: int) -> np.ndarray:
    """float32[corner, row, column]."""
    angles = np.arctan2(*np.indices((size, size))).ravel()
    ranks = (np.argsort(np.argsort(angles, kind="stable")) / size**2).reshape(size, size)
    return np.array([ranks, ranks[:, ::-1], ranks[::-1], ranks[::-1, ::-1]], np.float32)
