"""Cutting a batch, whose arrays start with [time, env], into minibatches."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def count_in(size: int, num_minibatches: int) -> int:
    """The nearest count that divides `size`, so that any `num_envs` loses no data."""
    return max(n for n in range(1, min(size, num_minibatches) + 1) if size % n == 0)


def cut(
    key: Array, batch: Any, num_epochs: int, num_minibatches: int, by_step: bool
) -> tuple[Any, Array]:
    """The batch to `take` from, and the worlds of each minibatch in turn, int32[turn, world].

    `by_step` makes each step a world of its own.
    """
    if by_step:
        batch = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[None], batch)
    size = jax.tree.leaves(batch)[0].shape[1]
    order = jnp.arange(size)  # Worlds are independent, so one pass needs no shuffle.
    if num_epochs > 1 or by_step:
        order = jax.random.permutation(key, jnp.tile(order, (num_epochs, 1)), 1, True)
    return batch, order.reshape(-1, size // count_in(size, num_minibatches))


def take(batch: Any, rows: Array) -> Any:
    """`[:, rows]` of every array, as a gather of a matrix's rows, which a CPU does fastest."""
    num_steps, num_envs = jax.tree.leaves(batch)[0].shape[:2]
    places = (num_envs * jnp.arange(num_steps)[:, None] + rows).ravel().astype(jnp.uint32)

    def pick(array: Array) -> Array:
        matrix = array.reshape(num_steps * num_envs, math.prod(array.shape[2:]))
        picked = matrix.at[places].get(mode="promise_in_bounds")
        return picked.reshape(num_steps, len(rows), *array.shape[2:])

    return jax.tree.map(pick, batch)
