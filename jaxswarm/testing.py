"""The check that a task keeps the contract. Run it on your own tasks too."""

import json
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import FEATURE_BOUND, GOES_ON, Env, Features, TimeStep
from jaxswarm.envs.sampling import sample_allowed
from jaxswarm.flags import usual_flags


@usual_flags
def check_contract(env: Env, max_steps: int = 1001, num_envs: int = 3) -> None:
    """Plays random episodes, which must end within `max_steps`, and asserts the contract."""
    rebuilt = type(env).create(**json.loads(json.dumps(env.settings())))
    chex.assert_trees_all_equal(rebuilt, env)
    _check_types(env)

    def play(key: Array) -> Any:
        def advance(carry: tuple[Any, Array], key: Array) -> Any:
            state, action_mask = carry
            action_key, step_key = jax.random.split(key)
            new, ts = env.step(step_key, state, sample_allowed(action_key, action_mask))
            same = [
                jnp.array_equal(*pair)
                for pair in zip(*map(jax.tree.leaves, (state, new)), strict=True)
            ]
            inputs = [encode(env, ts.obs) for encode in env.encoders.values()]
            world = env.global_state(new) if env.defines("global_state") else None
            peak = _peak([world, *map(_values, inputs)])
            return (new, ts.action_mask), (ts.replace(obs=None), jnp.array(same).all(), peak)

        reset_key, play_key = jax.random.split(key)
        keys = jax.random.split(play_key, max_steps + 1)
        state, ts = env.reset(reset_key)
        return ts, *jax.lax.scan(advance, (state, ts.action_mask), keys)[1]

    with jax.debug_key_reuse(True):
        keys = jax.random.split(jax.random.key(0), num_envs)
        # `map`, because the key checker mistakes a scan under `vmap` for reuse.
        first, steps, unchanged, peak = jax.device_get(jax.lax.map(play, keys))

    assert not first.done.any(), "reset must not end the episode"
    assert not first.reward.any(), "reset must pay nothing"
    assert steps.done[:, -2].all(), f"an episode outlasted {max_steps} steps"
    assert not (steps.terminated & steps.truncated).any(), "terminated wins a tie"
    assert (steps.stream[steps.done] != GOES_ON).all(), "no stream outlasts its episode"
    assert (peak <= FEATURE_BOUND).all(), f"a feature reached {peak.max()}"
    chex.assert_tree_all_finite(steps)
    _check_absorbing(steps, unchanged)
    for name, metric in env.metrics.items():
        assert not metric.binary or np.isin(steps.metrics[name], (0, 1)).all(), name


def _values(features: Any) -> Any:
    return features.replace(action_order=None) if isinstance(features, Features) else features


def _peak(tree: Any) -> Array:
    """The largest magnitude in a tree; NaN if there is one."""
    return jnp.array([jnp.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(tree)]).max()


def _check_types(env: Env) -> None:
    key, agents = jax.random.key(0), (env.num_agents,)
    first = jax.eval_shape(env.reset, key)
    second = jax.eval_shape(env.step, key, first[0], jnp.zeros(agents, jnp.int32))
    types = [jax.tree.map(lambda x: (x.shape, x.dtype, x.weak_type), t) for t in (first, second)]
    assert types[0] == types[1], "reset and step must agree in shape, dtype and weak type"
    ts = first[1]
    assert set(ts.metrics) == set(env.metrics), "`ts.metrics` must match `env.metrics`"
    for leaves, shape, dtype in [
        ([ts.action_mask], (*agents, env.num_actions), bool),
        ([ts.reward, ts.potential, *ts.terms.values()], agents, jnp.float32),
        ([ts.acted], agents, bool),
        ([ts.stream], agents, jnp.int8),
        ([ts.terminated, ts.truncated], (), bool),
        (list(ts.metrics.values()), (), jnp.float32),
    ]:
        for leaf in leaves:
            assert (leaf.shape, leaf.dtype) == (shape, dtype), f"{leaf} is not {dtype}{shape}"


def _check_absorbing(steps: TimeStep, unchanged: np.ndarray) -> None:
    """`steps` and `unchanged`, whether the state stayed as it was, are [env, time, ...]."""
    over = steps.done[:, :-1]
    assert unchanged[:, 1:][over].all(), "a finished state must stay as it is"
    for paid in (steps.reward, steps.acted, *steps.terms.values()):
        assert not paid[:, 1:][over].any(), "after the end, nothing acts and nothing is paid"
    for kept in (steps.terminated, steps.truncated, *steps.metrics.values()):
        assert (kept[:, 1:][over] == kept[:, :-1][over]).all(), "flags and metrics must stay"
