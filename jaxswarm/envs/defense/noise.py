"""A step's noise from few random bits. Each word of JAX's generator is dear on a CPU."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.defense.arrays import cos_and_sin


def sample(key: Array, uniform: tuple[int, ...], normal: tuple[int, ...]) -> tuple[Array, Array]:
    """Uniform numbers in [0, 1) and standard normal ones, float32 arrays of these shapes."""
    num_uniform, num_normal = math.prod(uniform), math.prod(normal)
    words = jax.random.bits(key, (num_uniform + -(-num_normal // 2),), jnp.uint32)
    shares = (words[:num_uniform] >> 8).astype(jnp.int32) * 2.0**-24
    return shares.reshape(uniform), _normal_pairs(words[num_uniform:])[:num_normal].reshape(normal)


def _normal_pairs(words: Array) -> Array:
    """Two from each word, out to 5.4: Box and Muller's radius from 20 bits, and angle from 12."""
    radius = jnp.sqrt(-2 * jnp.log(((words >> 12).astype(jnp.int32) + 0.5) * 2.0**-20))
    angle = ((words & 0xFFF).astype(jnp.int32) - 2047.5) * (jnp.pi / 2048)
    return jnp.concatenate([radius * part for part in cos_and_sin(angle)])
