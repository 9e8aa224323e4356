"""Array operations in the forms that XLA compiles well for a CPU."""

import functools
import operator
from collections.abc import Iterable

import jax.numpy as jnp
from jax import Array

TINY = 1e-6  # Keeps divisions and logarithms finite.


def once(value: Array) -> Array:
    """`value`, which must be finite, computed once for all its readers.

    XLA copies cheap arithmetic into every loop that reads its result, however long the chain,
    but never a division. It cannot tell that this one is by 1.
    """
    return value / (0 * value + 1)


def total(terms: Iterable[Array]) -> Array:
    """The sum of a few arrays, spelled out, since a reduction would be a loop of its own."""
    return functools.reduce(operator.add, terms)


def dot(a: Iterable[Array], b: Iterable[Array]) -> Array:
    """Over a short first axis."""
    return total(x * y for x, y in zip(a, b, strict=True))


def norm(vector: Array) -> Array:
    return jnp.sqrt(dot(vector, vector))


def look_up(table: Array, index: Array) -> Array:
    """`table[index]` for a short table, without a gather, which is not vectorised."""
    return total(jnp.where(index == place, entry, 0) for place, entry in enumerate(table))


def arctan2(y: Array, x: Array) -> Array:
    """Right to 1e-4 radians, and vectorised, which `jnp.arctan2` is not."""
    ratio = (jnp.abs(y) - jnp.abs(x)) / (jnp.abs(y) + jnp.abs(x) + TINY)
    square = ratio * ratio
    series = 0.9992138 + square * (-0.3211750 + square * (0.1462645 - 0.0389865 * square))
    angle = jnp.pi / 4 + ratio * series
    return jnp.copysign(jnp.where(x < 0, jnp.pi - angle, angle), y)
