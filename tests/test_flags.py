"""JAX's global flags change no result."""

import contextlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm
from jaxswarm.adapters.gymnasium import GymVectorEnv
from jaxswarm.adapters.pettingzoo import ParallelEnv
from jaxswarm.runs.loop import train

SMALL = {
    "search": {"grid_size": 8, "max_rounds": 10, "num_drones": 2},
    "navigation": {"num_drones": 2},
    "defense": {"num_drones": 6},
    "recharge": {"max_steps": 10},
}
TINY = {"total_steps": 256, "num_envs": 8, "rollout_steps": 4, "episodes": 4, "baselines": False}
FLAGS = {
    "jax_enable_x64": True,
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_default_prng_impl": "rbg",
    "jax_threefry_partitionable": False,
    "jax_legacy_prng_key": "error",
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_debug_key_reuse": True,
}


@contextlib.contextmanager
def flags():
    before = {name: jax.config.values[name] for name in FLAGS}
    try:
        for name, value in FLAGS.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def key():
    return jax.random.key(0, impl="threefry2x32")


def own_loop(task):
    """What a user writes: their own `jit`, `vmap` and `scan` around a task and a script."""
    env = jaxswarm.make(task, **SMALL[task])
    script = jaxswarm.load_policy(list(env.baselines)[-1], env)

    def episode(env, number):
        def step(carry, time):
            state, ts, memory = carry
            view, keys = script.view(state, ts), [jax.random.fold_in(own, time + n) for n in (0, 9)]
            memory, action = script.act(keys[0], memory, view, ts.action_mask)
            state, ts = env.step(keys[1], state, action)
            return (state, ts, memory), next(iter(env.encoders.values()))(env, ts.obs)

        own = jax.random.fold_in(key(), number)
        start = *env.reset(jax.random.fold_in(own, 99)), script.init(key())
        (state, ts, _), features = jax.lax.scan(step, start, jnp.arange(3, dtype=jnp.int32))
        return ts, features, env.global_state(state)

    return jax.jit(jax.vmap(episode, (None, 0)))(env, jnp.arange(2, dtype=jnp.int32))


@pytest.mark.parametrize("task", SMALL)
def test_a_task_steps_alike(task):
    expected = jax.device_get(own_loop(task))
    with flags():
        found = jax.device_get(own_loop(task))
    chex.assert_trees_all_equal_dtypes(found, expected)
    chex.assert_trees_all_close(found, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "learner"),
    [("search", "ppo"), ("navigation", "dqn"), ("defense", "ppo"), ("recharge", "dqn")],
)
def test_a_task_trains_and_is_scored(task, learner, tmp_path):
    options = (
        {"learning_starts": 32, "replay_size": 512, "batch_size": 8} if learner == "dqn" else {}
    )
    with flags():
        env = jaxswarm.make(task, **SMALL[task])
        run = train(env, learner, out=tmp_path, num_evaluations=0, **TINY, **options)
        scores = jaxswarm.evaluate(env, jaxswarm.load_policy(tmp_path, env), key(), 4)
    assert {leaf.dtype for leaf in jax.tree.leaves(run.policies[0].params)} == {np.dtype("float32")}
    chex.assert_trees_all_equal(jaxswarm.evaluate(env, run.policies[0], key(), 4), scores)


def test_adapters_and_play_work():
    def step(key, worlds):
        action = worlds.action_mask.argmax(-1)
        return jaxswarm.AutoReset(env, len(action)).step(key, worlds, action)[0]

    with flags():
        env = jaxswarm.make("navigation", num_drones=2)
        many, team = GymVectorEnv(env, 2), ParallelEnv(env)
        many.reset(seed=0), team.reset(seed=0)
        assert many.step(np.zeros((2, 2), int))[0].dtype == np.float32
        assert team.step(dict.fromkeys(team.agents, 0))[0]["agent_0"].dtype == np.float32
        worlds = jaxswarm.play(step, key(), jaxswarm.AutoReset(env, 4).reset(key()), 1)
    assert worlds.state.time.tolist() == [1] * 4
