"""One episode of an evaluation, played again and kept."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Episode, Policy
from jaxswarm.evaluation import episodes
from jaxswarm.flags import usual_flags
from jaxswarm.nodes import is_key

MAX_BYTES = 2**30  # of one recording

_start = jax.jit(episodes.start_episode)
_advance = jax.jit(episodes.advance_episode)


@usual_flags
def record(env: Env, policy: Policy, key: Array, episode: int = 0) -> Episode:
    """Episode number `episode` of `evaluate(env, policy, key)`, step by step."""
    episode = checks.integer("episode", episode, 0, episodes.MAX_EPISODES - 1)
    policy = episodes.ready_policy(env, policy, key)
    slot, ts = _start(env, policy, key, np.int32(episode))
    moments = [_on_host((slot.state, ts, slot.memory))]
    actions = []
    size = sum(leaf.nbytes for leaf in jax.tree.leaves(moments))
    while not moments[-1][1].done:
        if (len(moments) + 1) * size > MAX_BYTES:
            raise checks.InputError(
                f"this episode is too long to draw: its first {len(moments):,} steps fill "
                f"{MAX_BYTES / 2**30:g} GiB. Shorten it with the task's settings."
            )
        slot, ts, action = _advance(env, policy, key, slot)
        actions.append(np.asarray(action))
        moments.append(_on_host((slot.state, ts, slot.memory)))
    states, steps, memories = zip(*moments, strict=True)
    return Episode(states, steps, policy, memories, actions)


def worst_episode(env: Env, results: Mapping[str, np.ndarray], metric: str | None = None) -> int:
    """The number of the worst episode in `evaluate`'s results, by the headline or by `metric`.

    Episodes in which that is undefined are left out. The other metrics break ties, in their order.
    """
    metric = checked_metric(env, metric)
    if np.isnan(results[metric]).all():
        raise checks.InputError(f"no episode has a {metric}, so none is the worst by it")
    merits = [
        -results[name] if env.metrics[name].lower_is_better else results[name]
        for name in (metric, *env.metrics)
    ]
    return int(np.lexsort(merits[::-1])[0])  # NaN sorts last.


def checked_metric(env: Env, metric: str | None) -> str:
    """`metric`, or else the task's headline."""
    return checks.choice(f"{env.name} metric", metric or next(iter(env.metrics)), env.metrics)


def describe(env: Env, episode: Episode, time: int, *more: str) -> str:
    """The step, with the first two metrics of the episode so far, and any `more`."""
    names = [name for name, metric in env.metrics.items() if metric.shown and not metric.defined_by]
    values, parts = episode.steps[time].metrics, [f"step {time}"]
    for name in dict.fromkeys([*names[:2], *more]):
        defined = env.metrics[name].defined(values)
        parts.append(f"{name} {round(float(values[name]), 2):zg}" if defined else f"no {name}")
    return ",  ".join(parts)


def _on_host(tree: Any) -> Any:
    """Many times faster than `jax.device_get` on small arrays. Keys have no NumPy form."""
    return jax.tree.map(lambda x: x if is_key(x) else np.asarray(x), tree)
