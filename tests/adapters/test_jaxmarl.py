import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from adapters.tasks import Mirrored, task
from probes import Probe, TeamProbe

import jaxswarm
from jaxswarm import InputError

jaxmarl = pytest.importorskip("jaxmarl")

from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper  # noqa: E402

from jaxswarm.adapters.jaxmarl import from_jaxmarl, to_jaxmarl  # noqa: E402

KEY = jax.random.key(0)
STAY = {"agent_0": 0, "agent_1": 0}


def test_each_agent_gets_its_row_of_the_task():
    env = to_jaxmarl(task("navigation"), encoder="egocentric")
    assert isinstance(env, jaxmarl.environments.MultiAgentEnv)
    assert env.agent_classes == {"agent": ["agent_0", "agent_1"]}
    _, state = env.reset(KEY)
    obs, after, rewards, _, _ = env.step_env(KEY, state, {"agent_1": 3, "agent_0": jnp.array([6])})
    expected, ts = env.task.step(KEY, state.world.state, jnp.array([6, 3]))
    chex.assert_trees_all_equal((after.world.state, obs), (expected, env.get_obs(after)))
    features = env.task.encoders["egocentric"](env.task, ts.obs)
    for row, agent in enumerate(env.agents):
        np.testing.assert_allclose(obs[agent], features.vector[row], atol=1e-6)
        assert obs[agent].shape == env.observation_space(agent).shape
        assert rewards[agent] == ts.reward[row]
    assert obs["world_state"].shape == (env.world_state_size(),)


def test_a_mirrored_view_has_mirrored_actions_and_masks():
    env = to_jaxmarl(Mirrored.create())
    _, state = env.reset(KEY)
    actions = dict(zip(env.agents, state.world.state["cue"] + 1, strict=True))
    assert env.step(KEY, state, actions)[2] == {"agent_0": 1, "agent_1": 1}
    assert env.get_avail_actions(state)["agent_1"].tolist() == [False, True, True]


def test_a_broken_agent_is_done_before_the_episode_which_can_restart_at_a_given_state():
    env = to_jaxmarl(Probe.create("fault"))
    _, state = env.reset(KEY)
    given, flags = state.replace(step=jnp.int32(7)), []
    for _ in range(3):
        _, state, _, dones, info = env.step(KEY, state, STAY, given)
        flags.append([bool(dones[name]) for name in (*env.agents, "__all__")])
    assert flags == [[False] * 3, [False, True, False], [True] * 3]
    assert info["truncated"].all() and info["acted"].tolist() == [True, False]
    chex.assert_trees_all_equal(state, given)


def test_its_wrappers_batch_and_log_episodes():
    env = to_jaxmarl(TeamProbe.create("delayed"))
    manager = CTRolloutManager(LogWrapper(env), batch_size=5)
    obs, state = manager.batch_reset(KEY)
    for key in jax.random.split(KEY, 3):
        actions = {agent: manager.batch_sample(key, agent) for agent in env.agents}
        obs, state, _, dones, info = manager.batch_step(key, state, actions)
    assert obs["agent_0"].shape == (5, manager.obs_size) and dones["__all__"].all()
    assert (info["returned_episode_returns"] == 2).all() and not state.env_state.step.any()
    assert {leaf.shape for leaf in jax.tree.leaves(info)} == {(5, 2)}  # Its trainers reshape them.


def test_what_cannot_cross_is_refused():
    env = to_jaxmarl(Probe.create())
    with pytest.raises(InputError, match="no action for agent_1"):
        env.step(KEY, env.reset(KEY)[1], {"agent_0": 0})
    with pytest.raises(InputError, match="Discrete actions only"):
        from_jaxmarl(jaxmarl.make("MPE_simple_v3", action_type="Continuous"))
    with pytest.raises(InputError, match="without wrappers"):
        from_jaxmarl(LogWrapper(env))


def test_unequal_agents_are_padded_and_play_as_in_jaxmarl_until_they_are_truncated():
    other = jaxmarl.make("MPE_simple_speaker_listener_v4", max_steps=3)
    env = from_jaxmarl(other)
    (state, ts), (_, theirs), total = env.reset(KEY), other.reset(KEY), 0
    assert ts.action_mask.tolist() == [[True] * 3 + [False] * 2, [True] * 5]
    actions = dict(zip(other.agents, jnp.array([2, 4]), strict=True))
    while not ts.done:
        state, ts = env.step(KEY, state, jnp.array([2, 4]))
        obs, theirs, rewards, dones, _ = other.step_env(KEY, theirs, actions)
        speaker, listener = (obs[agent] for agent in other.agents)
        np.testing.assert_allclose(ts.obs, [np.pad(speaker, (0, 8)), listener], atol=1e-5)
        assert ts.done == dones["__all__"]
        total += np.mean(list(rewards.values()))
    assert ts.truncated and ts.metrics["episode_return"] == pytest.approx(total, abs=1e-4)


def test_a_round_trip_keeps_masks_real_ends_the_world_state_and_the_contract():
    env = from_jaxmarl(to_jaxmarl(Probe.create("delayed")))
    jaxswarm.check_contract(env, max_steps=4)
    state, ts = env.reset(KEY)
    assert ts.action_mask.tolist() == [[True, True, False]] * 2
    assert env.global_state(state).shape == (1,)
    for _ in range(3):
        state, ts = env.step(KEY, state, jnp.zeros(2, int))
    assert ts.terminated and ts.metrics == {"episode_return": 1, "length": 3}


def test_a_variant_follows_from_the_arguments():
    def variant(**arguments):
        return from_jaxmarl(jaxmarl.make("MPE_simple_spread_v3", **arguments)).variant

    assert variant() == variant() != variant(local_ratio=0.1)


@pytest.mark.slow
def test_ppo_beats_random_play_on_simple_spread(tmp_path, optimised):
    env = from_jaxmarl(jaxmarl.make("MPE_simple_spread_v3"))
    options = {"total_steps": 150_000, "num_envs": 64, "learning_rate": 3e-3, "discount": 0.9}
    run = jaxswarm.train(env, out=tmp_path, episodes=0, num_evaluations=0, **options)
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy(run, env), KEY, 256)
    assert episodes["episode_return"].mean() > -23  # Random play gets -28.
