"""The one evaluator: plays a chosen set of episodes, each to its end."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import replace_where
from jaxswarm.envs.contract import Env, Policy, static

MAX_EPISODES = 100_000_000
BLOCK = 4096  # Episodes per compiled call. Fixed, so that any count shares one compilation.


class _Slot(struct.PyTreeNode):
    """One episode in play."""

    episode: Array  # int32[]; its place in the block
    time: Array  # int32[]; steps taken
    state: Any
    view: Any
    action_mask: Array
    memory: Any


class _Adopted(Policy):
    """Any object with `init` and `act`, as a pytree."""

    start: Callable[..., Any] = static()
    choose: Callable[..., Any] = static()

    def init(self, key: Array) -> Any:
        return self.start(key)

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        return self.choose(key, memory, obs, action_mask)


def final_key(seed: int) -> Array:
    """The key of a final table's episodes. Training folds in counts that never get this high."""
    return jax.random.fold_in(jax.random.key(seed), np.uint32(2**32 - 1))


def periodic_key(seed: int) -> Array:
    """The key of the episodes behind a run's curves, kept apart from the final ones."""
    return jax.random.fold_in(jax.random.key(seed), np.uint32(2**32 - 2))


def evaluate(
    env: Env, policy: Policy, key: Array, num_episodes: int = 1000, batch_size: int | None = None
) -> dict[str, np.ndarray]:
    """Each metric's value in each episode, float32[episode], NaN where it is undefined.

    Episode i takes its start and its noise from `key` and i alone. So all policies meet the
    same instances, whatever `num_episodes`, and `batch_size`, the number in play at once.
    """
    num_episodes = checks.integer("num_episodes", num_episodes, 1, MAX_EPISODES)
    if not hasattr(policy, "act"):
        raise checks.InputError(f"{policy!r} is not a policy; get one from load_policy")
    if isinstance(key, int):
        raise checks.InputError(f"key must be a JAX key, such as jax.random.key({key})")
    if isinstance(policy, Policy):
        policy = policy.for_env(env)
    else:
        # A new function each call: the object may have changed since its last compilation.
        policy = _Adopted(functools.partial(policy.init), policy.act)
    batch_size = policy.episodes_at_once if batch_size is None else batch_size
    batch_size = min(checks.integer("batch_size", batch_size, 1), num_episodes, BLOCK)
    metrics = {name: np.empty(num_episodes, np.float32) for name in env.metrics}
    for first in range(0, num_episodes, BLOCK):
        count = min(BLOCK, num_episodes - first)
        for name, values in _play_block(env, policy, key, first, count, batch_size).items():
            column = metrics.setdefault(name, np.empty(num_episodes, np.float32))
            column[first : first + count] = np.asarray(values)[:count]
    for name, metric in env.metrics.items():
        if metric.defined_by:
            metrics[name][metrics[metric.defined_by] == 0] = np.nan
    return metrics


@functools.partial(jax.jit, static_argnames="batch_size")
def _play_block(
    env: Env,
    policy: Policy,
    key: Array,
    first: Array,
    count: Array,
    batch_size: int,
) -> dict[str, Array]:
    """Plays `count` episodes from number `first`. A finished slot takes the next in line."""

    def keys(episode: Array, time: Array) -> Array:
        """One for the task and one for the policy, so that neither shifts the other's draws."""
        return jax.random.split(jax.random.fold_in(jax.random.fold_in(key, first + episode), time))

    def start(episode: Array) -> _Slot:
        time = jnp.int32(0)
        env_key, policy_key = keys(episode, time)
        state, ts = env.reset(env_key)
        return _Slot(
            episode, time, state, policy.view(state, ts), ts.action_mask, policy.init(policy_key)
        )

    def advance(slot: _Slot) -> tuple[_Slot, Array, dict[str, Array]]:
        time = slot.time + 1
        env_key, policy_key = keys(slot.episode, time)
        memory, action = policy.act(policy_key, slot.memory, slot.view, slot.action_mask)
        state, ts = env.step(env_key, slot.state, action)
        slot = _Slot(slot.episode, time, state, policy.view(state, ts), ts.action_mask, memory)
        return slot, ts.done, ts.metrics | policy.metrics(memory)

    def play(carry: tuple[_Slot, Array, Array, Any]) -> tuple[_Slot, Array, Array, Any]:
        slots, free, num_started, results = carry
        episode = jnp.where(free, num_started + jnp.cumsum(free) - 1, slots.episode)
        slots = replace_where(
            free & (episode < count), lambda rows: jax.vmap(start)(episode[rows]), slots
        )
        slots, done, metrics = jax.vmap(advance)(slots.replace(episode=episode))
        done &= episode < count
        place = jnp.where(done, episode, BLOCK)
        results = {
            name: results[name].at[place].set(metrics[name], mode="drop") for name in results
        }
        return slots, done, num_started + free.sum(), results

    def unfinished(carry: tuple[_Slot, Array, Array, Any]) -> Array:
        slots, free, num_started, _ = carry
        return (num_started < count) | (~free & (slots.episode < count)).any()

    # Slots begin blank and free, so that `reset` is compiled once.
    blank = jax.eval_shape(jax.vmap(start), jnp.arange(batch_size))
    slots = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), blank)
    own_metrics = jax.eval_shape(lambda: policy.metrics(policy.init(key)))
    results = {name: jnp.zeros(BLOCK) for name in [*env.metrics, *own_metrics]}
    carry = (slots, jnp.ones(batch_size, bool), jnp.int32(0), results)
    return jax.lax.while_loop(unfinished, play, carry)[-1]
