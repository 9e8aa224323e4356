"""Array operations in the forms that XLA compiles well for a CPU."""

import functools
import operator
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
from jax import Array

TINY = 1e-6  # Keeps divisions and logarithms finite.

# Fitted to their functions on [-1, 1], in odd powers. All but the rough one are right to 1e-7.
SINE = (1.57079629, -0.64596336, 0.07968847, -0.00467222, 0.00015082)
ARCTAN = (
    0.99999925,
    -0.33329538,
    0.19943078,
    -0.13892024,
    0.09601612,
    -0.05538107,
    0.02150880,
    -0.00396013,
)
ROUGH_ARCTAN = (0.9992138, -0.3211750, 0.1462645, -0.0389865)  # to 1e-4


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


def arctan2(y: Array, x: Array, series: Sequence[float] = ARCTAN) -> Array:
    """Vectorised, which `jnp.arctan2` is not."""
    ratio = (jnp.abs(y) - jnp.abs(x)) / (jnp.abs(y) + jnp.abs(x) + 1e-30)
    angle = jnp.pi / 4 + _odd_series(series, ratio)
    return jnp.copysign(jnp.where(x < 0, jnp.pi - angle, angle), y)


def sine(quarters: Array) -> Array:
    """Of an angle within ±1 quarter turns. Vectorised, which `jnp.sin` is not."""
    return _odd_series(SINE, quarters)


def cos_and_sin(angle: Array) -> tuple[Array, Array]:
    """Of radians in [-π, π]."""
    quarters = jnp.abs(angle) * (2 / jnp.pi)
    return sine(1 - quarters), jnp.copysign(sine(1 - jnp.abs(1 - quarters)), angle)


def _odd_series(coefficients: Sequence[float], x: Array) -> Array:
    square = x * x
    rest = jnp.float32(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        rest = coefficient + square * rest
    return x * rest
