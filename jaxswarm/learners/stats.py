"""Statistics that add up on the device, over steps, updates and devices."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Stat(NamedTuple):
    """A mean in the form that can be added up: float32[] each."""

    total: Array
    number: Array

    @property
    def mean(self) -> Array:
        """NaN if nothing was counted, as when no episode ended."""
        return self.total / self.number


Stats = dict[str, Stat]


def stat(values: Array, mask: Array | bool = True) -> Stat:
    """The total and the number of `values` where `mask` is set."""
    mask = jnp.broadcast_to(mask, jnp.shape(values))
    return Stat(jnp.where(mask, values, 0).sum(dtype=jnp.float32), mask.sum(dtype=jnp.float32))


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean of `values` where `mask` is set, or 0 if it is set nowhere."""
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)
