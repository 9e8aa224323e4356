"""Statistics that add up on the device, over steps, updates and devices."""

import jax.numpy as jnp
from jax import Array

Stats = dict[str, Array]  # name -> float32[2]: a total and a count


def stat(values: Array, mask: Array | bool = True) -> Array:
    """An entry of `Stats`: the total and the count of `values` where `mask` is set."""
    mask = jnp.broadcast_to(mask, values.shape)
    return jnp.stack([jnp.where(mask, values, 0).sum(), mask.sum()]).astype(jnp.float32)


def masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)
