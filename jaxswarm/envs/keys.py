"""A light generator behind `jax.random`, for training and for batches of worlds.

On a CPU, every use of JAX's default generator is a loop of a dozen kernels, which costs as much as
a small layer and is slow to compile. This one hashes a counter twice under a 64-bit key. JAX's
Philox would do, but in JAX 0.10 it fails to compile under `shard_map`. It is not for secrets.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl

from jaxswarm.cpu import once

GOLDEN = np.uint32(0x9E3779B9)  # Its multiples spread evenly over the 32-bit words.
ROOT = np.array([0x243F6A88, 0x85A308D3], np.uint32)  # The key whose children the seeds are.


def from_seed(seed: Array | int) -> Array:
    """The key of a 32-bit seed."""
    return jax.random.key(seed, impl=GENERATOR)


def converted(key: Array, light: bool = True) -> Array:
    """`key` if it has this generator, and else one that is drawn from it.

    Without `light`, the other way round: a key of this generator gives one of JAX's own.
    """
    if (jax.random.key_impl(key) == GENERATOR) == light:
        return key
    words = jax.random.bits(key, (2,), jnp.uint32)
    return jax.random.wrap_key_data(words, impl=GENERATOR if light else "threefry2x32")


def scramble(word: Array) -> Array:
    """uint32 to uint32, each bit of which depends on all: MurmurHash3's finaliser."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16


def _counters(shape: tuple[int, ...]) -> Array:
    return jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape)


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    if width == 64:
        return jax.lax.bitcast_convert_type(_bits(key, 32, (*shape, 2)), jnp.uint64)
    return scramble(scramble(key[0] + _counters(shape) * GOLDEN) ^ key[1]).astype(f"uint{width}")


def _children(key: Array, numbers: Array | int) -> Array:
    """uint32[..., 2]. One-to-one in `key`, whose words swap the parts they have in `_bits`."""
    first = scramble(key[1] + jnp.asarray(numbers, np.uint32) * GOLDEN)
    second = scramble(first ^ key[0])
    # Whole chains of keys would be copied into every loop that draws, and LLVM's vectoriser takes
    # a time that is exponential in their length.
    return once(jnp.stack([scramble(first + second), second], -1))


GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _children(jnp.asarray(ROOT), seed),
    split=lambda key, shape: _children(key, _counters(shape)),
    random_bits=_bits,
    fold_in=_children,
    name="jaxswarm",
    tag="swarm",
)
