"""Splits a map among a team, into wedges of equal area that meet in the spawn's corner."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.search import bitplanes

NUM_SLICES = 120  # Every team of up to six divides it.

Shape = tuple[int, ...]  # a map's rows and columns


def outward(shape: Shape, spawn: Array) -> Array:
    """int32[..., 2] of ±1: the directions that lead away from the corner nearest to the spawn."""
    return jnp.where(spawn < np.array(shape) / 2, 1, -1)


def shares(shape: Shape, spawn: Array) -> Array:
    """float32[row, column]: the share of cells at a smaller angle from that corner."""
    return jnp.asarray(_shares(shape))[_corner(shape, spawn)]


def wedge(shape: Shape, spawn: Array, number: Array, num_wedges: Array) -> Array:
    """The plane of wedge `number`, counting from the corner's row. Its sides are whole slices."""
    bounds = np.arange(NUM_SLICES + 1)[:, None, None] / NUM_SLICES
    with jax.ensure_compile_time_eval():
        before = bitplanes.pack(jnp.asarray(_shares(shape)[:, None] < bounds))
    sides = jnp.minimum((number + np.arange(2)) * NUM_SLICES // num_wedges, NUM_SLICES)
    first, stop = before[_corner(shape, spawn), sides]
    return stop & ~first


def _corner(shape: Shape, spawn: Array) -> Array:
    far = outward(shape, spawn) < 0
    return 2 * far[0] + far[1]


@functools.cache
def _shares(shape: Shape) -> np.ndarray:
    """float32[corner, row, column]; 1 in what pads the map to a square."""
    angles = np.arctan2(*np.indices(shape)).ravel()
    ranks = (np.argsort(np.argsort(angles, kind="stable")) / angles.size).reshape(shape)
    corners = np.array([ranks, ranks[:, ::-1], ranks[::-1], ranks[::-1, ::-1]], np.float32)
    return np.pad(corners, [(0, 0), *((0, max(shape) - side) for side in shape)], constant_values=1)
