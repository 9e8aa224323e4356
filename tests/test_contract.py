"""What every registered task, and the auto-reset wrapper around it, must do."""

from typing import ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import Probe, TeamProbe
from scipy import stats

import jaxswarm
from jaxswarm.adapters.pettingzoo import ParallelEnv
from jaxswarm.envs.autoreset import replace_few
from jaxswarm.envs.registry import TASKS
from jaxswarm.envs.sampling import pick, sample_allowed
from jaxswarm.learners.ppo import PPO
from jaxswarm.testing import check_contract


@pytest.mark.parametrize("name", list(TASKS))
def test_every_task_keeps_the_contract(name):
    check_contract(jaxswarm.make(name))


def test_the_check_catches_a_task_that_pays_after_its_end():
    class Leaky(Probe):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(reward=ts.reward + 1)

    check_contract(Probe.create(), max_steps=5)
    with pytest.raises(AssertionError, match="nothing is paid"):
        check_contract(Leaky.create(), max_steps=5)


def test_one_trace_serves_reset_step_step_and_other_settings():
    @jax.jit
    @chex.assert_max_traces(n=1)
    def step(env, state, ts):
        return env.step(jax.random.key(0), state, ts.action_mask.argmax(-1))

    for settings in ({}, {"density": (0.1, 0.3), "fault_prob": 0.01, "max_rounds": 300}):
        env = jaxswarm.make("search", **settings)
        step(env, *step(env, *env.reset(jax.random.key(0))))


def test_classes_with_the_same_fields_never_share_a_compilation():
    assert jax.tree.structure(Probe.create()) != jax.tree.structure(TeamProbe.create())


def play(env, num_envs, num_steps):
    """Random play under auto-reset: each step's inputs and outputs."""
    simulator = jaxswarm.AutoReset(env, num_envs)

    def step(worlds, key):
        action_key, step_key = jax.random.split(key)
        action = sample_allowed(action_key, worlds.action_mask)
        following, _, ts = simulator.step(step_key, worlds, action)
        return following, (worlds, action, ts)

    keys = jax.random.split(jax.random.key(0), num_steps)
    return jax.jit(lambda: jax.lax.scan(step, simulator.reset(jax.random.key(1)), keys)[1])()


class CheapProbe(Probe):
    cheap_reset: ClassVar = True


@pytest.mark.parametrize("task", [Probe, CheapProbe])
def test_auto_reset_keeps_the_final_observation(task):
    env = task.create(length=2)
    worlds, action, ts = play(env, 50, 3)
    state = jax.tree.map(lambda x: x[1], worlds.state)
    _, plain = jax.vmap(env.step, (None, 0, 0))(jax.random.key(0), state, action[1])
    assert ts.done[1].all()
    chex.assert_trees_all_equal(ts.obs[1], plain.obs)
    assert (worlds.state["time"][2] == 0).all()
    assert (worlds.obs[2] != ts.obs[1]).any((1, 2)).all()


def test_auto_reset_gives_new_starts_and_the_metrics_of_independent_episodes():
    env = jaxswarm.make("search", grid_size=8, max_rounds=12, density=0.35)
    worlds, _, ts = jax.device_get(play(env, 40, 400))
    maps = worlds.state.scenario.free[worlds.state.turns == 0]
    assert len(np.unique(maps, axis=0)) == len(maps) > 1000
    alone = jaxswarm.evaluate(env, jaxswarm.load_policy("random", env), jax.random.key(2), 2000)
    for name in ("success", "coverage"):
        assert ts.metrics[name][ts.done].mean() == pytest.approx(alone[name].mean(), abs=0.05)


@pytest.mark.parametrize(("num_flagged", "num_computed"), [(0, 0), (3, 32), (33, 64), (1024, 1024)])
def test_sparse_work_follows_the_number_of_finished_worlds(num_flagged, num_computed):
    flag, computed = np.random.default_rng(0).permutation(1024) < num_flagged, []

    def compute(rows):
        jax.debug.callback(lambda rows: computed.extend(rows), rows)
        return rows

    result = replace_few(jnp.asarray(flag), compute, jnp.full(1024, -1))
    assert result.tolist() == np.where(flag, np.arange(1024), -1).tolist()
    assert len(computed) == num_computed


def test_sampling_follows_the_logits_and_the_mask():
    logits = jnp.tile(jnp.log(jnp.array([0.1, 0, 0.6, 0.3, 0])), (20_000, 1))
    draws = jax.random.uniform(jax.random.key(0), (20_000,))
    shares = np.bincount(pick(draws, logits), minlength=5) / 20_000
    assert shares.tolist() == [pytest.approx(p, rel=0.06) for p in (0.1, 0, 0.6, 0.3, 0)]
    mask = np.tile(np.arange(51) % 3 > 0, (200_000, 1))
    counts = np.bincount(sample_allowed(jax.random.key(1), mask), minlength=51)
    assert not counts[~mask[0]].any()
    assert stats.chisquare(counts[mask[0]]).pvalue > 0.001
    assert set(sample_allowed(jax.random.key(0), jnp.zeros((99, 3), bool)).tolist()) == {0, 1, 2}


def test_auto_reset_draws_no_start_while_no_episode_ends():
    calls = []

    class Counted(Probe):
        def reset(self, key):
            jax.debug.callback(lambda: calls.append(1))
            return super().reset(key)

    jax.block_until_ready(play(Counted.create(length=9), 4, 8))
    jax.effects_barrier()
    assert len(calls) == 1


@pytest.mark.parametrize("name", list(TASKS))
def test_an_action_of_the_wrong_shape_or_type_is_refused(name):
    env, key = jaxswarm.make(name), jax.random.key(0)
    state, _ = jax.eval_shape(env.reset, key)
    jax.eval_shape(env.step, key, state, [0] * env.num_agents)
    for action in (0, [0], [0.0] * env.num_agents):
        with pytest.raises(jaxswarm.InputError, match="one for each agent"):
            jax.eval_shape(env.step, key, state, action)


@pytest.mark.parametrize("name", list(TASKS))
def test_the_default_features_go_with_the_tasks_own_actions(name):
    env = jaxswarm.make(name)
    features = jax.eval_shape(next(iter(env.encoders.values())), env, env.shapes()[1].obs)
    assert features.action_order is None


@pytest.mark.parametrize(
    ("task", "settings", "script"),
    [
        ("search", {"vision_radius": 0, "grid_size": 8}, "frontier"),
        ("search", {"vision_radius": 0, "grid_size": 8}, "nearest"),
        ("defense", {"num_drones": 12}, "assignment"),
    ],
)
def test_our_scripts_keep_to_the_mask_and_beat_chance(task, settings, script):
    class Audited(jaxswarm.Policy):
        inner: jaxswarm.Policy

        def init(self, key):
            return self.inner.init(key), jnp.float32(0)

        def act(self, key, memory, obs, action_mask):
            own, action = self.inner.act(key, memory[0], obs, action_mask)
            forbidden = ~action_mask[jnp.arange(len(action)), action]
            return (own, memory[1] + forbidden.sum()), action

        def metrics(self, memory):
            return {"forbidden": memory[1]}

    env, key = jaxswarm.make(task, **settings), jax.random.key(0)
    found = jaxswarm.evaluate(env, Audited(jaxswarm.load_policy(script, env)), key, 64)
    assert not found["forbidden"].any()
    if task == "search":
        chance = jaxswarm.evaluate(env, jaxswarm.load_policy("random", env), key, 64)
        assert found["success"].all() and found["spl"].mean() > chance["spl"].mean()


def test_only_a_central_critic_needs_the_global_state():
    class Bare(Probe):
        global_state = jaxswarm.Env.global_state

    check_contract(Bare.create(), max_steps=5)
    PPO.for_task(Bare.create())
    assert not hasattr(ParallelEnv(Bare.create()), "state_space")
    with pytest.raises(jaxswarm.InputError, match=r"give Bare a method global_state"):
        PPO.for_task(Bare.create(), {"network": {"central_critic": True}})


def test_a_setting_may_have_the_name_of_a_member_of_env():
    class Table(jaxswarm.Env):
        transition: jax.Array
        num_agents: int = jaxswarm.static()
        scale: float

    env = jax.tree.map(lambda x: 2 * x, Table(np.float32(3), 5, 1.0))
    assert (env.transition, env.num_agents, env.scale) == (6, 5, 2)
