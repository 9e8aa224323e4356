"""What a learner needs to know when its worlds are shared out over devices.

A learner runs once on each device, under `jax.shard_map`, with its share of the worlds and a copy
of all else. Called on its own, it is the only shard, and these functions change nothing.
"""

import jax
from jax import Array
from jax.flatten_util import ravel_pytree

AXIS = "worlds"


def count() -> int:
    return jax.sharding.get_abstract_mesh().shape.get(AXIS, 1)


def own(key: Array) -> Array:
    """A key that differs between shards."""
    return jax.random.fold_in(key, jax.lax.axis_index(AXIS)) if count() > 1 else key


def total[Tree](tree: Tree) -> Tree:
    """The sum of all shards' float32 leaves, sent as one message."""
    if count() == 1:
        return tree
    flat, unflatten = ravel_pytree(tree)
    return unflatten(jax.lax.psum(flat, AXIS))


def mean[Tree](tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf / count(), total(tree))
