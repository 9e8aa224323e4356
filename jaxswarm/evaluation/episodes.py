"""The one evaluator: plays a chosen set of episodes, each to its end."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm import checks, cpu
from jaxswarm.envs.autoreset import replace_few, select
from jaxswarm.envs.contract import Env, Policy, TimeStep, static
from jaxswarm.flags import usual_flags
from jaxswarm.progress import next_count

MAX_EPISODES = 100_000_000
BLOCK = 4096  # Episodes per compiled call. Fixed, so that any count shares one compilation.
CPU_BATCH = 128  # Episodes in play at once. An accelerator plays a whole block.
STRIDE = 32  # Steps that an accelerator takes before it asks the host what is left to play.
CALL_SECONDS = 0.5


class Slot(struct.PyTreeNode):
    """One episode in play."""

    episode: Array  # int32[]; its number in the evaluation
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


@usual_flags
def evaluate(
    env: Env,
    policy: Policy,
    key: Array,
    num_episodes: int = 1000,
    batch_size: int | None = None,
    progress: Callable[[int], object] = lambda finished: None,
) -> dict[str, np.ndarray]:
    """Plays a policy's episodes, each to its end.

    Episode i takes its start and its noise from `key` and i alone. So all policies meet the
    same instances, whatever `num_episodes` and `batch_size`.

    Args:
        env: The task.
        policy: A `Policy`, or any object with its `init` and `act`.
        key: Picks the episodes.
        num_episodes: How many.
        batch_size: The number in play at once. By default, what suits the device.
        progress: Gets the number of episodes that have just ended, about twice a second.

    Returns:
        Each metric's value in each episode, float32[episode], NaN where it is undefined.
    """
    num_episodes = checks.integer("num_episodes", num_episodes, 1, MAX_EPISODES)
    policy = ready_policy(env, policy, key)
    # A planner's steps are long, so none is spent on an episode that has ended.
    wide = cpu.on_accelerator() and policy.episodes_at_once is None
    if batch_size is None:
        batch_size = BLOCK if wide else policy.episodes_at_once or CPU_BATCH
    batch_size = min(checks.integer("batch_size", batch_size, 1), num_episodes, BLOCK)
    metrics = {name: np.empty(num_episodes, np.float32) for name in env.metrics}
    for first in range(0, num_episodes, BLOCK):
        count = min(BLOCK, num_episodes - first)
        stride = STRIDE if wide else 1
        play = functools.partial(_play_block, env, policy, key, first, count, progress, stride)
        results, batch_size = _within_memory(play, batch_size)
        for name, values in results.items():
            column = metrics.setdefault(name, np.empty(num_episodes, np.float32))
            column[first : first + count] = values[:count]
    for name, metric in env.metrics.items():
        metrics[name][~metric.defined(metrics)] = np.nan
    return metrics


def _within_memory(play: Callable[[int], Any], batch_size: int) -> tuple[Any, int]:
    """The results of `play` and the batch size that it had room for, which does not change them."""
    try:
        return jax.device_get(play(batch_size)), batch_size
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) or batch_size == 1:
            raise
    return _within_memory(play, max(batch_size // 8, 1))


def ready_policy(env: Env, policy: Any, key: Array) -> Policy:
    """`policy` as a pytree that holds `env`. Refuses what is no policy, and what is no key."""
    if not hasattr(policy, "act"):
        raise checks.InputError(f"{policy!r} is not a policy; get one from load_policy")
    checks.random_key(key)
    if isinstance(policy, Policy):
        return policy.for_env(env)
    # A new function each call: the object may have changed since its last compilation.
    return _Adopted(functools.partial(policy.init), policy.act)


def start_episode(env: Env, policy: Policy, key: Array, episode: Array) -> tuple[Slot, TimeStep]:
    """The start of episode number `episode` of the evaluation with `key`."""
    steps = jnp.int32(0)
    env_key, policy_key = _keys(key, episode, steps)
    state, ts = env.reset(env_key)
    memory = policy.init(policy_key)
    return Slot(episode, steps, state, policy.view(state, ts), ts.action_mask, memory), ts


def advance_episode(
    env: Env, policy: Policy, key: Array, slot: Slot
) -> tuple[Slot, TimeStep, Array]:
    """One step of an episode that `start_episode` began with the same `key`, and its action."""
    steps = slot.time + 1
    env_key, policy_key = _keys(key, slot.episode, steps)
    memory, action = policy.act(policy_key, slot.memory, slot.view, slot.action_mask)
    state, ts = env.step(env_key, slot.state, action)
    slot = Slot(slot.episode, steps, state, policy.view(state, ts), ts.action_mask, memory)
    return slot, ts, action


def _keys(key: Array, episode: Array, steps: Array) -> Array:
    """One for the task and one for the policy, so that neither shifts the other's draws."""
    return jax.random.split(jax.random.fold_in(jax.random.fold_in(key, episode), steps))


class _Block(struct.PyTreeNode):
    """Up to `BLOCK` episodes, as far as they have been played."""

    slots: Slot  # [batch]
    free: Array  # bool[batch]
    next_episode: Array  # int32[]
    num_finished: Array  # int32[]
    results: dict[str, Array]  # float32[BLOCK] each


def _play_block(
    env: Env,
    policy: Policy,
    key: Array,
    first: int,
    count: int,
    progress: Callable[[int], object],
    stride: int,
    batch_size: int,
) -> dict[str, Array]:
    """Plays `count` episodes from number `first`, in calls short enough to be interrupted."""
    block, turns, finished = _blank_block(env, policy, key, first, batch_size), 1, 0
    while finished < count:
        began, before = time.monotonic(), finished
        block = _play_turns(env, policy, key, first, count, block, turns, stride)
        finished = int(block.num_finished)
        turns = min(next_count(turns, turns, time.monotonic() - began, CALL_SECONDS), 2**30)
        progress(finished - before)
    return block.results


@functools.partial(jax.jit, static_argnames="batch_size")
def _blank_block(env: Env, policy: Policy, key: Array, first: Array, batch_size: int) -> _Block:
    """Slots begin blank and free, so that `reset` is compiled once."""
    start = jax.vmap(lambda episode: start_episode(env, policy, key, episode)[0])
    blank = jax.eval_shape(start, jnp.arange(batch_size))
    slots = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), blank)
    own_metrics = jax.eval_shape(lambda: policy.metrics(policy.init(key)))
    results = {name: jnp.zeros(BLOCK) for name in [*env.metrics, *own_metrics]}
    return _Block(slots, jnp.ones(batch_size, bool), jnp.int32(first), jnp.int32(0), results)


@functools.partial(jax.jit, static_argnames="stride", donate_argnames="block")
def _play_turns(
    env: Env,
    policy: Policy,
    key: Array,
    first: Array,
    count: Array,
    block: _Block,
    num_turns: Array,
    stride: int,
) -> _Block:
    """In each turn, the slots that have finished take the next in line, and all play `stride`
    steps."""
    end, batch_size = first + count, len(block.free)

    def start(episode: Array) -> Slot:
        return start_episode(env, policy, key, episode)[0]

    def advance(slot: Slot) -> tuple[Slot, Array, dict[str, Array]]:
        slot, ts, _ = advance_episode(env, policy, key, slot)
        return slot, ts.done, ts.metrics | policy.metrics(slot.memory)

    def step(_: Array, carry: tuple[Slot, Array, Any]) -> tuple[Slot, Array, Any]:
        slots, over, kept = carry
        slots, done, metrics = jax.vmap(advance)(slots)
        metrics = {name: metrics[name].astype(value.dtype) for name, value in kept.items()}
        return slots, done, select(over, kept, metrics)  # A policy's own go on past the end.

    def play(carry: tuple[_Block, Array]) -> tuple[_Block, Array]:
        block, turn = carry
        slots, free, next_episode = block.slots, block.free, block.next_episode
        episode = jnp.where(free, next_episode + jnp.cumsum(free) - 1, slots.episode)
        slots = replace_few(
            free & (episode < end),
            lambda rows: jax.vmap(start)(episode[rows]),
            slots,
            stride * Env.ending_share,
        )
        blank = {name: jnp.zeros(batch_size) for name in block.results}
        begun = slots.replace(episode=episode), jnp.zeros(batch_size, bool), blank
        slots, done, metrics = jax.lax.fori_loop(0, stride, step, begun)
        done &= episode < end
        place = jnp.where(done, episode - first, BLOCK)
        results = {
            name: values.at[place].set(metrics[name], mode="drop")
            for name, values in block.results.items()
        }
        finished = block.num_finished + done.sum()
        return _Block(slots, done, next_episode + free.sum(), finished, results), turn + 1

    def goes_on(carry: tuple[_Block, Array]) -> Array:
        return (carry[0].num_finished < count) & (carry[1] < num_turns)

    return jax.lax.while_loop(goes_on, play, (block, jnp.int32(0)))[0]
