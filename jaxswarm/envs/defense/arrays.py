"""Array operations in the forms that XLA compiles well for a CPU."""

import functools
import operator
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

TINY = 1e-6  # Keeps divisions and logarithms finite.

# Fitted to their functions on [-1, 1], in odd powers.
SINE = (1.57079629, -0.64596336, 0.07968847, -0.00467222, 0.00015082)  # of quarter turns; to 1e-7
ARCTAN = (0.9992138, -0.3211750, 0.1462645, -0.0389865)  # to 1e-4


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


def rough_arctan2(y: Array, x: Array) -> Array:
    """A series on a CPU, which does not vectorise `jnp.arctan2`: DQN would be a quarter slower."""

    def fitted(y: Array, x: Array) -> Array:
        ratio = (jnp.abs(y) - jnp.abs(x)) / (jnp.abs(y) + jnp.abs(x) + 1e-30)
        angle = jnp.pi / 4 + _odd_series(ARCTAN, ratio)
        return jnp.copysign(jnp.where(x < 0, jnp.pi - angle, angle), y)

    return jax.lax.platform_dependent(y, x, cpu=fitted, default=jnp.arctan2)


def cos_and_sin(angle: Array) -> tuple[Array, Array]:
    """Of radians in [-π, π]. Series on a CPU: with `jnp.sin`, steps are a quarter slower."""

    def fitted(angle: Array) -> tuple[Array, Array]:
        quarters = 1 - jnp.abs(angle) * (2 / jnp.pi)
        sine = _odd_series(SINE, 1 - jnp.abs(quarters))
        return _odd_series(SINE, quarters), jnp.copysign(sine, angle)

    return jax.lax.platform_dependent(angle, cpu=fitted, default=lambda x: (jnp.cos(x), jnp.sin(x)))


def _odd_series(coefficients: Sequence[float], x: Array) -> Array:
    square = x * x
    rest = jnp.float32(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        rest = coefficient + square * rest
    return x * rest
