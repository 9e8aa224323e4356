"""Many random numbers from one draw. JAX's own would take a third of a step's time on a CPU."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs import keys
from jaxswarm.envs.defense.arrays import sine


def words(key: Array, *shapes: tuple[int, ...]) -> list[Array]:
    """Random uint32 arrays of these shapes, from one draw."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    parts = jnp.split(jax.random.bits(keys.converted(key), (ends[-1],), jnp.uint32), ends[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def normal(word: Array) -> Array:
    """float32, standard normal out to 5.4: Box and Muller's radius from 20 bits, angle from 12."""
    radius = jnp.sqrt(-2 * jnp.log(((word >> 12).astype(jnp.int32) + 0.5) * 2.0**-20))
    return radius * sine(((word & 0xFFF).astype(jnp.int32) - 2047.5) * 2.0**-11)
