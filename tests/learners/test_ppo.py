import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import Probe, TeamProbe, first_outputs, trained, update_program

import jaxswarm
from jaxswarm import cpu
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON
from jaxswarm.learners.learner import linear
from jaxswarm.learners.ppo import PPO
from jaxswarm.learners.reward_scale import RewardScale


def a_batch(env, **options):
    learner = PPO.for_task(env, {"num_envs": 5, "rollout_steps": 7} | options)

    @jax.jit
    def gather():
        def collect(state, key):
            return learner.collect(key, state)[:2]

        # The second rollout, which begins in mid-episode.
        state, rollouts = jax.lax.scan(
            collect, learner.init(0, env), jax.random.split(jax.random.key(0))
        )
        return learner.prepare(state, jax.tree.map(lambda x: x[1], rollouts))

    return learner, *gather()


def gradient(learner, state, batch):
    def loss(params, batch):
        return learner.loss(state.policy.replace(params=params), batch, 0.0)

    return jax.jit(jax.value_and_grad(loss, has_aux=True))(state.policy.params, batch)


@pytest.mark.parametrize(("kind", "value"), [("constant", 5), ("fault", 5), ("delayed", 0.8**2)])
def test_values_bootstrap_at_time_outs_and_faults_but_not_at_ends(kind, value):
    _, state, _ = trained(PPO, Probe.create(kind), normalise_reward=False)
    assert_allclose(first_outputs(state.policy)[1], value, rtol=0.03)


@pytest.mark.parametrize(
    ("task", "best", "options"),
    [
        (Probe, 3, {"network": {"central_critic": True}, "num_envs": 14}),
        (TeamProbe, 6, {"clip_value": True, "final_clip": 0.05, "minibatch_by": "step"}),
    ],
)
def test_it_learns_the_best_allowed_action(task, best, options):
    _, _, stats = trained(PPO, task.create("cue"), **options)
    assert 0.97 * best < stats["score"] <= best


@pytest.mark.slow
def test_only_a_recurrent_network_remembers_the_cue():
    env = Probe.create("memory")
    assert trained(PPO, env)[2]["score"] < 0.6
    _, state, _ = trained(PPO, env, network={"gru_width": 8})
    assert jaxswarm.evaluate(env, state.policy, jax.random.key(0), 100)["score"].mean() == 1


def test_the_first_ratio_is_one_across_episode_ends():
    learner, state, batch = a_batch(Probe.create("memory"), network={"gru_width": 8})
    assert batch.rollout.restarts[:-1].any()
    assert np.abs(batch.rollout.memory[0]).max() > 0.01
    assert not batch.rollout.memory[2].any()  # Cleared before an episode's first observation.
    logit, value = batch.rollout.outputs(state.policy)
    assert_allclose(logit, batch.rollout.scores, atol=1e-7)
    assert_allclose(value, batch.rollout.value, atol=1e-6)
    assert gradient(learner, state, batch)[0][1]["kl"] < 1e-9


def test_a_rollout_ends_with_the_value_of_what_comes_next():
    options = {"network": {"gru_width": 8}, "normalise_reward": False}
    learner, state, batch = a_batch(Probe.create("memory"), **options)
    following = jax.jit(learner.collect)(jax.random.key(1), state)[1].value[0]
    last = jax.tree.map(lambda x: x[-1], batch.rollout)
    assert not last.restarts.any()
    assert np.abs(following).min() > 1e-4
    assert_allclose(batch.value_target[-1], last.reward + 0.8 * following, atol=1e-6)


def test_advantages_match_a_plain_loop():
    generator = np.random.default_rng(0)
    _, _, batch = a_batch(Probe.create())
    shape = batch.advantage.shape
    value, reward = generator.normal(size=(2, *shape))
    next_value = np.concatenate([value[1:], generator.normal(size=(1, *shape[1:]))])
    stream, acted = (
        generator.choice([GOES_ON] * 3 + [BOOTSTRAPS, ENDS], shape),
        generator.random(shape) < 0.7,
    )
    rollout = batch.rollout.replace(reward=reward, stream=stream, agent_acted=acted)
    expected = np.zeros(shape)
    for lane in np.ndindex(shape[1:]):
        # The λ-return from the next step on, mixed with its value.
        following = next_value[-1][lane]
        for at in ((time, *lane) for time in reversed(range(shape[0]))):
            rest = {GOES_ON: following, BOOTSTRAPS: next_value[at], ENDS: 0}[stream[at]]
            if acted[at] or stream[at] != BOOTSTRAPS:
                expected[at] = reward[at] + 0.9 * rest - value[at]
            following = value[at] + 0.7 * expected[at]
    assert_allclose(rollout.advantages(value, next_value[-1], 0.9, 0.7), expected, atol=1e-5)


def test_junk_in_inactive_slots_leaves_the_gradient_alone():
    learner, state, batch = a_batch(Probe.create("fault"))
    rollout, idle = batch.rollout, ~batch.rollout.valued
    assert 0 < idle.mean() <= 0.6  # A broken agent, and the rest after a time-out.
    inputs = rollout.inputs
    inputs = inputs.replace(vector=jnp.where(idle[..., None], 77, inputs.vector))
    junk = batch.replace(
        rollout=rollout.replace(inputs=inputs, value=rollout.value + 9 * idle),
        value_target=batch.value_target + 9 * idle,
        advantage=batch.advantage + 1e3 * idle,
        log_prob=batch.log_prob - 1e3 * idle,
    )
    chex.assert_trees_all_close(gradient(learner, state, batch), gradient(learner, state, junk))


@pytest.mark.parametrize("mask", [[True, False, False], [False, False, False]])
def test_the_loss_is_finite_with_one_allowed_action_or_none(mask):
    learner, state, batch = a_batch(Probe.create())
    rollout = batch.rollout
    masks = jnp.broadcast_to(jnp.array(mask), rollout.action_mask.shape)
    batch = batch.replace(rollout=rollout.replace(action_mask=masks, action=0 * rollout.action))
    chex.assert_tree_all_finite(gradient(learner, state, batch))


def test_rewards_stay_with_their_world_and_agent():
    _, _, batch = a_batch(Probe.create("cue"), normalise_reward=False)
    rollout = batch.rollout
    assert rollout.reward.shape == (7, 5, 2)
    cue = rollout.inputs.vector[..., :2].argmax(-1)
    assert_array_equal(rollout.reward, rollout.action == cue)
    assert 0.2 < rollout.reward.mean() < 0.8


def test_compact_observations_give_the_same_gradient_as_stored_features(monkeypatch):
    stored = gradient(*a_batch(Probe.create()))
    monkeypatch.setattr("jaxswarm.learners.learner.MAX_FEATURE_BYTES", 0)
    learner, state, batch = a_batch(Probe.create())
    assert not isinstance(batch.rollout.inputs, jaxswarm.Features)
    chex.assert_trees_all_close(gradient(learner, state, batch), stored, atol=1e-7)


def test_shaping_uses_the_learners_discount_and_no_potential_after_an_end():
    env = Probe.create()
    ts = env.reset(jax.random.key(0))[1].replace(
        potential=jnp.full(2, 10.0), stream=jnp.int8([BOOTSTRAPS, ENDS])
    )
    learner = PPO.for_task(env, {"discount": 0.5, "reward": {"potential": 2}})
    assert learner.learning_reward(env, jnp.ones(2), ts).tolist() == [8, -2]


def test_the_reward_scale_is_the_spread_of_all_returns_so_far():
    rewards = np.random.default_rng(0).normal(3, 2, (2, 50, 4, 1)) * np.reshape(
        [1, 5], (2, 1, 1, 1)
    )
    scale = RewardScale.init(4, 1)
    for reward in rewards:
        scale = scale.update(reward, np.ones(reward.shape, bool), np.zeros(reward.shape))
    assert_allclose(scale.spread, rewards.std(), rtol=1e-3)


def test_schedules_are_linear_or_constant():
    assert linear(1.0, 0.2, 0.5) == pytest.approx(0.6)
    assert linear(1.0, None, 0.5) == 1


def test_a_chunks_output_ignores_the_step_budget_and_calls_no_host():
    env, outputs = Probe.create(), []
    for total_steps in (10**4, 10**12):
        learner = PPO.for_task(env, {"total_steps": total_steps})
        lowered = update_program(learner, env)[0].lower()
        outputs.append([leaf.shape for leaf in jax.tree.leaves(lowered.out_info)])
        assert "callback" not in lowered.as_text()
    assert outputs[0] == outputs[1]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU tiles it")
def test_no_sum_is_cut_into_tiles_which_can_take_half_a_minute_to_compile():
    options = cpu.training_options(1, optimise=True)
    program = jax.jit(jnp.sum, compiler_options=options).lower(jnp.ones((32, 128)))
    assert "reduce-window" not in program.compile().as_text()


def test_no_key_is_used_twice():
    env = Probe.create()
    learner = PPO.for_task(env, {"num_envs": 4, "rollout_steps": 4})
    with jax.debug_key_reuse(True):
        state, _ = jax.jit(lambda: learner.update(learner.init(0, env)))()
    assert state.num_updates == 1


@pytest.mark.parametrize("num_envs", [8, 1])
def test_a_minibatch_of_one_decision_learns(num_envs):
    options = {"rollout_steps": 1, "num_minibatches": num_envs, "learning_rate": 2e-3}
    *_, stats = trained(PPO, TeamProbe.create(), num_envs=num_envs, total_steps=6000, **options)
    assert stats["score"] > 5.5


def test_subclasses_never_run_each_others_methods():
    class Doubled(PPO):
        def gamma(self, env):
            return 2 * super().gamma(env)

    gamma = jax.jit(lambda learner: learner.gamma(Probe.create()))
    assert_allclose([gamma(PPO()), gamma(Doubled())], [0.8, 1.6])
