"""JaxMARL's simple spread, stepped as our tasks are."""
# mypy: disable-error-code=import-not-found

from typing import Any

import jax
import jax.numpy as jnp
import jaxmarl
from jax import Array
from jax.tree_util import Partial

from benchmarks.harness import Clock, Row
from benchmarks.throughput import rates
from jaxswarm.envs.sampling import sample_allowed

MPE = "MPE_simple_spread_v3"


def stepping(clock: Clock, sizes: list[int], loop: str) -> list[Row]:
    env: Any = jaxmarl.make(MPE)
    choices = (env.num_agents, env.action_space(env.agents[0]).n)

    def reset(key: Array, size: int) -> Any:
        return jax.vmap(env.reset)(jax.random.split(key, size))[1]

    def step(key: Array, state: Any) -> tuple[Any, Any]:
        (action_key, step_key), size = jax.random.split(key), len(state.step)
        action = sample_allowed(action_key, jnp.ones((size, *choices), bool))
        actions = dict(zip(env.agents, action.T, strict=True))
        keys = jax.random.split(step_key, size)
        obs, state, reward, _, _ = jax.vmap(env.step)(keys, state, actions)  # It resets itself.
        return state, (obs, reward)

    rows = rates(clock, reset, Partial(step), sizes, loop, env.num_agents)
    return [{"task": MPE} | row for row in rows]
