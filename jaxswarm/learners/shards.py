"""How a learner's worlds are shared out over devices.

A learner runs once on each device, under `jax.shard_map`, with its share of the worlds and a copy
of all else. Called on its own, it is the only shard, and these functions change nothing.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar, get_args

import jax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

AXIS = "worlds"

Tree = TypeVar("Tree")
PerWorld = Annotated[Tree, AXIS]  # A field of a state whose leaves start with the env axis.


def mesh(devices: Sequence[Any], num_parts: int) -> Mesh:
    """As many of `devices` as get equal shares of so many parts."""
    count = max(n for n in range(1, len(devices) + 1) if num_parts % n == 0)
    return Mesh(devices[:count], (AXIS,))


def layout(kind: Any, split: Any, copied: Any) -> Any:
    """A prefix tree for the state class `kind`: `split` at `PerWorld` fields, else `copied`."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    marked = [AXIS in get_args(field.type) for field in fields]
    if not any(marked):
        return copied
    pairs = zip(fields, marked, strict=True)
    return kind(*(split if mark else layout(field.type, split, copied) for field, mark in pairs))


def count() -> int:
    return jax.sharding.get_abstract_mesh().shape.get(AXIS, 1)


def own(key: Array) -> Array:
    """A key that differs between shards."""
    return jax.random.fold_in(key, jax.lax.axis_index(AXIS)) if count() > 1 else key


def total(tree: Tree) -> Tree:
    """The sum of all shards' float32 leaves, sent as one message."""
    if count() == 1:
        return tree
    flat, unflatten = ravel_pytree(tree)
    return unflatten(jax.lax.psum(flat, AXIS))


def mean(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf / count(), total(tree))
