"""A policy with its encoder as one `jax.export` program, which runs without this package."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import select
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import ready_policy
from jaxswarm.flags import usual_flags
from jaxswarm.nodes import named_leaves


@usual_flags
def export(
    env: Env, policy: Policy, platforms: Sequence[str] = ("cpu", "cuda", "tpu")
) -> jax.export.Exported:
    """A policy's step in one world as a program, with its weights and the task's settings in it.

    Its `call(key, first, memory, obs, action_mask)` returns `(memory, action)`. `key` is
    uint32[2], as from `jax.random.PRNGKey`. `first`, a bool, starts an episode: the memory that is
    passed then gives only the shapes. `memory` and `obs` are flat dictionaries of arrays, as
    `jaxswarm.named_leaves` makes them. Without a memory, pass `{}`.

    Args:
        env: The task, with the settings to act under.
        policy: One that reads only the observation.
        platforms: Where the program can run.

    Returns:
        A `jax.export.Exported`. Its `serialize()` gives bytes for `jax.export.deserialize`.
    """
    policy, (state, ts) = ready_policy(env, policy, jax.random.key(0)), env.shapes()
    if policy.view(state, ts) is not ts.obs:
        raise checks.InputError("this policy reads the task's state, so it cannot run without it")
    memory = jax.eval_shape(policy.init, jax.random.key(0))

    def act(key: Array, first: Array, kept: Any, obs: Any, action_mask: Array) -> Any:
        start_key, key = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"))
        fresh = policy.init(start_key)
        now = select(first, fresh, _filled(fresh, kept))
        now, action = policy.act(key, now, _filled(ts.obs, obs), action_mask)
        return _flat(now), action

    key, first = jax.ShapeDtypeStruct((2,), jnp.uint32), jax.ShapeDtypeStruct((), bool)
    inputs = key, first, _flat(memory), named_leaves(ts.obs), ts.action_mask
    return jax.export.export(jax.jit(act), platforms=platforms)(*inputs)


def _flat(memory: Any) -> dict[str, Any]:
    return {name: leaf for name, leaf in named_leaves(memory).items() if leaf.size}


def _filled(like: Any, arrays: dict[str, Any]) -> Any:
    leaves = [arrays.get(name, leaf) for name, leaf in named_leaves(like).items()]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
