"""Nested dicts of arrays as one array, so that a step costs one transfer to the host."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def pack(tree: dict[str, Any]) -> Array:
    """float32[value]: every leaf, in order. Flags and small integers survive exactly."""
    return jnp.concatenate([leaf.ravel().astype(jnp.float32) for leaf in jax.tree.leaves(tree)])


def layout(tree: Any) -> np.dtype:
    """The record type that names the values of `pack(tree)`. Leaves need only a shape."""
    if isinstance(tree, dict):
        return np.dtype([(name, layout(tree[name])) for name in sorted(tree)])
    return np.dtype((np.float32, tree.shape))


def unpack(packed: Array, record_type: np.dtype) -> np.ndarray:
    """Records [...] from float32[..., value], not to be written to. Index them like the dicts."""
    # A TPU may hand its arrays over in another order of axes.
    return np.ascontiguousarray(packed).view(record_type)[..., 0]
