"""The compiled part of a run: several seeds, several updates, no word with the host."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner, Stats


@jax.jit
def init_seeds(learner: Learner, env: Env, seeds: Array) -> Any:
    """The learner's states, [seed, ...]."""
    return _each_seed(lambda seed: learner.init(seed, env), seeds)


@functools.partial(jax.jit, donate_argnames="states")
def advance(learner: Learner, states: Any, num_updates: Array) -> tuple[Any, Stats, Array]:
    """Runs `num_updates` updates on each seed's state.

    Returns the states, their summed statistics, and bool[seed]: whether all is still finite.
    The count is traced, so chunks of any length share one compilation and one result.
    """
    update = jax.jit(learner.update)  # So that it is traced once for both uses below.

    def run(state: Any) -> tuple[Any, Stats, Array]:
        def step(_: Array, carry: tuple[Any, Stats]) -> tuple[Any, Stats]:
            state, stats = update(carry[0])
            return state, jax.tree.map(jnp.add, carry[1], stats)

        zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(state)[1])
        state, stats = jax.lax.fori_loop(0, num_updates, step, (state, zeros))
        leaves = jax.tree.leaves((state.policy.params, state.optimiser, stats))
        return state, stats, jnp.array([jnp.isfinite(leaf).all() for leaf in leaves]).all()

    return _each_seed(run, states)


def _each_seed(function: Callable[[Any], Any], inputs: Any) -> Any:
    """Side by side on an accelerator; in turn on a CPU, where batched products are slower."""
    if len(jax.tree.leaves(inputs)[0]) == 1:
        return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], inputs)))
    if jax.default_backend() == "cpu":
        return jax.lax.map(function, inputs)
    return jax.vmap(function)(inputs)
