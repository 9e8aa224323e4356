"""Writes the light generator's bits without end, for a battery of statistical tests to read."""

import contextlib
import itertools
import sys

import jax
from jax import Array

from jaxswarm.envs import keys


@jax.jit
def words(time: int) -> Array:
    """uint32[env, 4], drawn as simulators draw: from a key folded by time and split by world."""
    worlds = jax.random.split(jax.random.fold_in(keys.from_seed(0), time), 2**16)
    return jax.vmap(lambda key: jax.random.bits(key, (4,)))(worlds)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):  # The reader has had enough.
        for time in itertools.count():
            sys.stdout.buffer.write(words(time).tobytes())
