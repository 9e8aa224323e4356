import json
import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from adapters.tasks import Mirrored, task
from probes import Probe

import jaxswarm
from jaxswarm import InputError

gymnax = pytest.importorskip("gymnax")

from gymnax.wrappers.purerl import FlattenObservationWrapper, LogWrapper  # noqa: E402

from jaxswarm.adapters import pure  # noqa: E402
from jaxswarm.adapters.gymnax import from_gymnax, to_gymnax  # noqa: E402

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 40)


def cartpole(**changes):
    other, params = gymnax.make("CartPole-v1")
    return from_gymnax(other, params.replace(**changes))


def test_the_package_of_adapters_needs_neither_library():
    code = "import sys, jaxswarm.adapters; assert not {'gymnax', 'jaxmarl'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_joint_action_steps_the_task_as_its_digits_do():
    env = to_gymnax(task("navigation"))
    assert isinstance(env, gymnax.environments.environment.Environment)
    obs, state = env.reset(KEY)
    assert env.action_space().n == 64 == len(env.action_mask(state))
    assert obs.shape == env.observation_space().shape
    _, after, reward, _, _ = env.step_env(KEY, state, 6 + 8 * 3)
    expected, ts = env.task.step(KEY, state.world.state, jnp.array([6, 3]))
    chex.assert_trees_all_equal((after.world.state, reward), (expected, ts.reward[0]))


def test_a_mirrored_view_has_mirrored_actions_and_masks():
    env = to_gymnax(Mirrored.create())
    _, state = env.reset(KEY)
    shown = state.world.state["cue"] + 1
    assert env.step(KEY, state, shown[0] + 3 * shown[1])[2] == 2
    assert np.flatnonzero(env.action_mask(state)).tolist() == [4, 5, 7, 8]


def test_its_wrappers_log_episodes_that_the_task_or_the_limit_ends():
    env = LogWrapper(FlattenObservationWrapper(to_gymnax(Probe.create("delayed"))))

    @jax.jit
    def play(params):
        def step(state, key):
            _, state, _, _, info = env.step(key, state, 0, params)
            return state, info

        return jax.lax.scan(step, env.reset(KEY, params)[1], KEYS[:6])[1]

    info = play(env.default_params)
    assert info["returned_episode"].tolist() == [False, False, True] * 2
    assert info["returned_episode_returns"][-1] == 2 and not info["truncated"].any()
    info = play(env.default_params.replace(max_steps_in_episode=2))
    assert info["returned_episode"].tolist() == info["truncated"].tolist() == [False, True] * 3


def test_shaping_takes_the_discount_that_it_is_given():
    env = to_gymnax(task("navigation"), reward_weights={"potential": 1}, shaping_discount=0.5)
    _, state = env.reset(KEY)
    _, after, reward, _, _ = env.step_env(KEY, state, 0)
    assert reward == pytest.approx(0.5 * after.world.potential[0] - state.world.potential[0])


def test_restarts_under_vmap_are_those_of_single_worlds():
    env, done = Probe.create(), np.arange(40) % 3 == 0
    worlds = jax.vmap(pure.start, (None, 0))(env, jax.random.split(KEYS[1], 40))
    alone = jax.lax.map(lambda each: pure.restart(env, *each), (KEYS, done, worlds))
    batched = jax.vmap(pure.restart, (None, 0, 0, 0))
    chex.assert_trees_all_equal(batched(env, KEYS, done, worlds), alone)
    # As with several seeds, and with a setting for each world.
    nested = jax.vmap(batched, (None, None, 0, None))(env, KEYS, np.stack([~done, done]), worlds)
    chex.assert_trees_all_equal(jax.tree.map(lambda x: x[1], nested), alone)
    varied = jax.vmap(pure.restart)(env.replace(scale=jnp.ones(40)), KEYS, done, worlds)
    chex.assert_trees_all_equal(varied, alone)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator draws them all")
def test_under_vmap_no_start_is_drawn_until_a_world_finishes():
    drawn = []

    class Counted(Probe):
        def reset(self, key):
            jax.debug.callback(lambda _: drawn.append(1), jax.random.key_data(key))
            return super().reset(key)

    env = to_gymnax(Counted.create())
    _, state = jax.block_until_ready(jax.vmap(env.reset)(KEYS))
    for expected in (40, 40, 80):
        state = jax.vmap(env.step)(KEYS, state, jnp.zeros(40, int))[1]
        jax.effects_barrier()
        assert len(drawn) == expected


def test_what_cannot_cross_is_refused():
    with pytest.raises(InputError, match=r"4\^9, which is above 65,536"):
        to_gymnax(jaxswarm.make("search", num_drones=9))
    with pytest.raises(InputError, match="Discrete actions only"):
        from_gymnax(*gymnax.make("Pendulum-v1"))
    other, _ = gymnax.make("CartPole-v1")
    with pytest.raises(InputError, match="without wrappers"):
        from_gymnax(LogWrapper(other))
    with pytest.raises(InputError, match="EnvParams"):
        from_gymnax(other, {"gravity": 1})


def test_cartpole_keeps_the_contract():
    jaxswarm.check_contract(cartpole(), max_steps=200)


def test_the_step_limit_truncates_unless_the_pole_falls_in_that_step():
    def last(env):
        state, ts = env.reset(KEY)
        while not ts.done:
            state, ts = env.step(KEY, state, jnp.array([1]))
        return int(ts.metrics["length"]), bool(ts.terminated), bool(ts.truncated), ts

    env = cartpole()
    fall, terminated, _, ts = last(env)
    assert terminated and ts.metrics["episode_return"] == fall
    assert abs(ts.obs[0, 2]) > 0.2  # The last observation, not the next start.
    for limit, ending in ((fall, (True, False)), (fall - 1, (False, True))):
        cut = jaxswarm.make(env.name, params={"max_steps_in_episode": limit})
        assert last(cut)[:3] == (limit, *ending)


def test_saved_settings_rebuild_their_own_environment_and_no_other():
    def saved(env):
        return json.loads(json.dumps(env.settings()))

    heavy = cartpole(gravity=20.0)
    cartpole()
    assert jaxswarm.make(heavy.name, **saved(heavy)).their_params.gravity == 20
    small, large = (from_gymnax(gymnax.make("Catch-bsuite", rows=n)[0]) for n in (5, 6))
    assert jaxswarm.make(small.name, **saved(small)).other is small.other is not large.other
    with pytest.raises(InputError, match="call from_gymnax on the same environment"):
        jaxswarm.make(small.name, variant="0")
    with pytest.raises(InputError, match="Did you mean 'gravity'"):
        jaxswarm.make(heavy.name, params={"gravty": 1})


@pytest.mark.slow
def test_a_run_from_two_devices_goes_on_in_another_process(tmp_path):
    code = """if True:
        import sys, gymnax, jaxswarm
        from jaxswarm.adapters.gymnax import from_gymnax
        env = from_gymnax(gymnax.make("CartPole-v1")[0])
        jaxswarm.train(env, out=sys.argv[1], total_steps=4096, episodes=0, num_evaluations=0)
    """
    two = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", code, str(tmp_path)], check=True, env=two)
    env = cartpole()
    run = jaxswarm.resume(tmp_path, total_steps=8192)
    chex.assert_trees_all_equal(jaxswarm.load_policy(run, env).params, run.policies[0].params)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_our_learners_balance_the_pole(learner, tmp_path, optimised):
    env = cartpole()
    run = jaxswarm.train(
        env, learner, out=tmp_path, episodes=100, baselines=False, num_evaluations=0
    )
    assert run.report.results[learner]["episode_return"].mean > 475


@pytest.mark.slow
def test_rejax_learns_and_evaluates_through_it(optimised):
    rejax = pytest.importorskip("rejax")
    env = to_gymnax(Mirrored.create())  # Each agent's best allowed move pays 1, and a masked one 5.
    ppo = rejax.PPO.create(env=env, total_timesteps=2**14, num_steps=8, learning_rate=3e-3)
    _, (lengths, returns) = jax.jit(ppo.train)(KEY)
    assert (lengths == 3).all()
    assert returns[0].mean() < 15 and returns[-1].mean() > 28
