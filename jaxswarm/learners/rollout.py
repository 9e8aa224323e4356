"""The one rollout of all learners: a loop of fixed length that never waits for the host."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.autoreset import AutoReset, Starts, Worlds, select
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON, TimeStep
from jaxswarm.learners.stats import Stats, stat
from jaxswarm.networks.policy import NetworkPolicy, has_memory
from jaxswarm.nodes import static

NUM_DRAWS = 2  # for each agent and step


class Rollout(struct.PyTreeNode):
    """The steps that `Learner.collect` played. Every array starts with [time, env].

    What follows a step is the next one's observation, also at a time-out: the world then rests
    for a step on its final observation, with no agent acting. A stream is one sequence of values:
    the team's under one controller, and else each agent's.
    """

    inputs: Any  # the features if `encoded`, and else the compact observations
    global_state: Array | None  # float32[feature]; only for a central critic
    memory: Any  # the network's, before the step
    scores: Array  # float32[agent, action]; unmasked, as the network gave them then
    value: Array  # float32[stream]; likewise
    action_mask: Array  # bool[agent, action]
    action: Array  # int32[agent]
    agent_acted: Array  # bool[agent]
    reward: Array  # float32[stream]; the one to learn from
    stream: Array  # int8[stream]; as in `TimeStep`
    restarts: Array  # bool[]; whether a new episode begins with the next step
    encoded: bool = static(default=True)

    @property
    def acted(self) -> Array:
        """bool[time, env, stream]: the decisions. A controller acts if any of its agents does."""
        by_stream = self.agent_acted.reshape(*self.stream.shape, -1)
        return by_stream.any(-1)

    @property
    def valued(self) -> Array:
        """bool[time, env, stream]: the steps that have a value to learn."""
        return self.acted | (self.stream != BOOTSTRAPS)

    def outputs(self, policy: NetworkPolicy) -> tuple[Array, Array]:
        """The scores and the values that `policy` gives along these steps, as for a loss."""

        def forward(memory: Any, inputs: Any, global_state: Any) -> tuple[Any, Array, Array]:
            features = inputs if self.encoded else jax.vmap(policy.encode)(inputs)
            return policy.forward(memory, features, global_state)

        if not has_memory(self.memory):
            shape, inputs = self.restarts.shape, (self.memory, self.inputs, self.global_state)
            flat = jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[2:]), inputs)
            return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), forward(*flat)[1:])

        def step(memory: Any, now: Rollout) -> tuple[Any, tuple[Array, Array]]:
            memory, scores, value = forward(memory, now.inputs, now.global_state)
            return _forget(policy, now.restarts, memory), (scores, value)

        return jax.lax.scan(step, jax.tree.map(lambda x: x[0], self.memory), self)[1]

    def advantages(self, value: Array, last_value: Array, gamma: Array, lam: float) -> Array:
        """Generalised advantage estimates (Schulman et al., 2016). Add `value` for λ-returns.

        Args:
            value: float32[time, env, stream]; of each step's observation.
            last_value: float32[env, stream]; of the worlds as the rollout left them.
            gamma: The discount.
            lam: λ.

        Returns:
            float32[time, env, stream]; 0 where a step is not `valued`.
        """
        following = jnp.concatenate([value[1:], last_value[None]])
        following = jnp.where(self.stream == ENDS, 0, following)
        errors = jnp.where(self.valued, self.reward + gamma * following - value, 0)

        def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            error, stream = inputs
            advantage = error + gamma * lam * (stream == GOES_ON) * later
            return advantage, advantage

        return jax.lax.scan(step, jnp.zeros_like(errors[0]), (errors, self.stream), reverse=True)[1]


@jax.jit  # So that it is traced once for a rollout's steps and for what follows the last.
def look(policy: NetworkPolicy, memory: Any, worlds: Worlds) -> tuple[Any, Any, Any]:
    """The features, the global state for a central critic, and the network's outputs."""
    features = jax.vmap(policy.encode)(worlds.obs)
    global_state = jax.vmap(policy.global_state)(worlds.state)
    return features, global_state, policy.forward(memory, features, global_state)


def collect(
    key: Array,
    simulator: AutoReset,
    policy: NetworkPolicy,
    worlds: Worlds,
    memory: Any,
    *,
    explore: Callable[[Array, Array, Array], Array],
    reward: Callable[[Array, TimeStep], Array],
    num_steps: int,
    episode_steps: int,
    encoded: bool,
) -> tuple[Worlds, Any, Rollout, Stats]:
    """Plays `num_steps` steps in every world, with starts and draws that are made beforehand.

    Returns the worlds and the memory to go on from, the steps, and the metrics of the episodes
    that ended. See `Learner.explore` and `Learner.learning_reward`.
    """
    env, keys = simulator.env, jax.random.split(key, 2 + num_steps)

    def step(carry: tuple[Worlds, Starts, Any], inputs: tuple[Array, Array]) -> Any:
        (worlds, starts, memory), (key, draws) = carry, inputs
        features, global_state, (new_memory, scores, value) = look(policy, memory, worlds)
        action = explore(draws, scores, worlds.action_mask)
        following, starts, ts = simulator.advance(key, worlds, action, starts)
        rollout = Rollout(
            inputs=features if encoded else worlds.obs,
            global_state=global_state,
            memory=memory,
            scores=scores,
            value=value,
            action_mask=worlds.action_mask,
            action=action,
            agent_acted=ts.acted,
            reward=reward(worlds.potential, ts),
            stream=ts.stream[:, : env.num_streams],
            restarts=(worlds.resting | ts.done) & ~following.resting,
            encoded=encoded,
        )
        # As one array, since each array that a loop puts out costs a kernel in every step.
        flags = jnp.stack([*(ts.metrics[name] for name in env.metrics), ts.done, worlds.resting])
        return (following, starts, _forget(policy, rollout.restarts, new_memory)), (rollout, flags)

    carry = worlds, simulator.stock(keys[0], num_steps, episode_steps), memory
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


def blank_memory(policy: NetworkPolicy, num_envs: int) -> Any:
    """The network's memory at the start of an episode, [env, ...]."""
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (num_envs, *x.shape)), policy.init())


def _forget(policy: NetworkPolicy, restarts: Array, memory: Any) -> Any:
    return select(restarts, blank_memory(policy, len(restarts)), memory)
