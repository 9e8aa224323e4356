"""The one rollout of all learners: a loop of fixed length that never waits for the host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.autoreset import AutoReset, Starts, Worlds, select
from jaxswarm.envs.contract import BOOTSTRAPS, TimeStep
from jaxswarm.learners.stats import Stats, stat

NUM_DRAWS = 2  # for each agent and step

# (draws, memory, worlds) -> (memory, int32[env, agent] actions, what else to keep of the step).
# It explores with the draws, which are uniform: float32[NUM_DRAWS, env, agent].
Act = Callable[[Array, Any, Worlds], tuple[Any, Array, Any]]
# (the potential before the step, its report) -> float32[env, stream]
Reward = Callable[[Array, TimeStep], Array]


class Rollout(struct.PyTreeNode):
    """Every field starts with [time, env].

    What follows a step is the next one's observation, also at a time-out: the world then rests
    for a step on its final observation, with no agent acting. See `AutoReset.advance`.
    """

    seen: Any  # What `act` kept.
    action_mask: Array  # bool[agent, action]
    action: Array  # int32[agent]
    agent_acted: Array  # bool[agent]
    reward: Array  # float32[stream]
    stream: Array  # int8[stream]
    restarts: Array  # bool[]; whether a new episode begins with the next step

    @property
    def acted(self) -> Array:
        """bool[time, env, stream]: a controller acts if any of its agents does."""
        by_stream = self.agent_acted.reshape(*self.stream.shape, -1)
        return by_stream.any(-1)

    @property
    def valued(self) -> Array:
        """bool[time, env, stream]: the steps that belong to a stream of values."""
        return self.acted | (self.stream != BOOTSTRAPS)


def collect(
    simulator: AutoReset,
    key: Array,
    worlds: Worlds,
    memory: Any,
    act: Act,
    reward: Reward,
    num_steps: int,
    episode_steps: int,
) -> tuple[Worlds, Any, Rollout, Stats]:
    """Plays `num_steps` steps in every world, with starts and draws that are made beforehand.

    `memory`, [env, ...], is cleared before each episode's first observation. Returns the worlds
    and the memory to go on from, the steps, and the metrics of the episodes that ended.
    """
    env, keys = simulator.env, jax.random.split(key, 2 + num_steps)

    def step(carry: tuple[Worlds, Starts, Any], inputs: tuple[Array, Array]) -> Any:
        (worlds, starts, memory), (key, draws) = carry, inputs
        memory, action, seen = act(draws, memory, worlds)
        following, starts, ts = simulator.advance(key, worlds, action, starts)
        rollout = Rollout(
            seen=seen,
            action_mask=worlds.action_mask,
            action=action,
            agent_acted=ts.acted,
            reward=reward(worlds.potential, ts),
            stream=ts.stream[:, : env.num_streams],
            restarts=(worlds.resting | ts.done) & ~following.resting,
        )
        # As one array, since each array that a loop puts out costs a kernel in every step.
        flags = jnp.stack([*(ts.metrics[name] for name in env.metrics), ts.done, worlds.resting])
        return (following, starts, forget(rollout.restarts, memory)), (rollout, flags)

    carry = worlds, simulator.draw(keys[0], num_steps, episode_steps), memory
    inputs = keys[2:], jax.random.uniform(keys[1], (num_steps, NUM_DRAWS, *worlds.potential.shape))
    with jax.named_scope("rollout"):
        (worlds, _, memory), (rollout, flags) = jax.lax.scan(step, carry, inputs)
    *values, done, resting = jnp.unstack(flags, axis=1)
    metrics = dict(zip(env.metrics, values, strict=True))
    stats = {
        name: stat(metrics[name], (done > 0) & spec.defined(metrics))
        for name, spec in env.metrics.items()
    }
    return worlds, memory, rollout, stats | {"learner/resting": stat(resting)}


def forget(restarts: Array, memory: Any) -> Any:
    return select(restarts, jax.tree.map(jnp.zeros_like, memory), memory)
