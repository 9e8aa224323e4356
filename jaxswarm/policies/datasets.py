"""A policy's episodes as arrays, for imitation and offline learning."""

from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Policy, TimeStep
from jaxswarm.evaluation import episodes
from jaxswarm.evaluation.episodes import Slot
from jaxswarm.flags import usual_flags
from jaxswarm.hardware import limits
from jaxswarm.nodes import num_bytes

BATCH = 256  # episodes in play at once
STRIDE = 16  # steps between looks at which of them have ended


class Transitions(struct.PyTreeNode):
    """NumPy arrays with one row for each step, episode after episode."""

    episode: np.ndarray  # int32[row]; its number, as in `evaluate`
    time: np.ndarray  # int32[row]; steps before this one
    obs: Any  # [row, ...]; compact. `jax.vmap(encoder, (None, 0))(env, obs)` gives features.
    action_mask: np.ndarray  # bool[row, agent, action]
    action: np.ndarray  # int32[row, agent]
    acted: np.ndarray  # bool[row, agent]; leave the other actions out of a loss
    reward: np.ndarray  # float32[row, agent]; the task's own
    terms: dict[str, np.ndarray]  # float32[row, agent] each
    stream: np.ndarray  # int8[row, agent]; as in `TimeStep`
    terminated: np.ndarray  # bool[row]
    truncated: np.ndarray  # bool[row]
    next_obs: Any  # [row, ...]; at an episode's end, its final observation
    next_action_mask: np.ndarray  # bool[row, agent, action]


@usual_flags
def collect(env: Env, policy: Policy, key: Array, num_episodes: int = 1000) -> Transitions:
    """Every step of the episodes that `evaluate` plays with the same arguments.

    Args:
        env: The task.
        policy: Any policy. The rows hold observations, also for one that reads the state.
        key: Picks the episodes.
        num_episodes: How many. More than half the machine's memory can hold raises `InputError`.

    Returns:
        `Transitions`, with no rows past an episode's end.
    """
    num_episodes = checks.integer("num_episodes", num_episodes, 1, episodes.MAX_EPISODES)
    policy = episodes.ready_policy(env, policy, key)
    size, parts, held = min(policy.episodes_at_once or BATCH, num_episodes), [], 0
    for first in range(0, num_episodes, size):
        numbers = np.arange(first, first + size, dtype=np.int32)
        carry, running = _start(env, policy, key, numbers), numbers < num_episodes
        while running.any():
            carry, (steps, over) = _play(env, policy, key, carry)
            kept = ~np.asarray(over) & running[:, None]
            parts.append(_rows(jax.device_get(steps), kept))
            running &= ~np.asarray(carry[1].done)
            held += num_bytes(parts[-1])
        if 2 * held * num_episodes / (first + size) > limits.host_limit():
            raise checks.InputError(f"{num_episodes:,} episodes would not fit in memory")
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    parts.clear()
    return _rows(joined, np.lexsort((joined.time, joined.episode)))


def _rows(steps: Transitions, index: np.ndarray) -> Transitions:
    return jax.tree.map(lambda array: array[index], steps)


_start = jax.jit(jax.vmap(episodes.start_episode, (None, None, None, 0)))


@jax.jit
def _play(env: Env, policy: Policy, key: Array, carry: tuple[Slot, TimeStep]) -> Any:
    """The next steps, and whether each comes after its episode's end: [episode, time, ...]."""

    def step(carry: tuple[Any, TimeStep], _: None) -> Any:
        old, before = carry
        slot, ts, action = episodes.advance_episode(env, policy, key, old)
        row: Any = (
            *(old.episode, old.time, before.obs, before.action_mask, action),
            *(ts.acted, ts.reward, ts.terms, ts.stream, ts.terminated, ts.truncated),
            *(ts.obs, ts.action_mask),
        )
        return (slot, ts), (Transitions(*row), before.done)

    return jax.vmap(lambda carry: jax.lax.scan(step, carry, length=STRIDE))(carry)
