import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from probes import Probe, TeamProbe, first_outputs, trained

import jaxswarm
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.replay import Replay, Row, Transition
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy

SMALL = {"batch_size": 32, "replay_size": 2000, "learning_starts": 200, "target_rate": 0.1}
window = jax.jit(jax.vmap(Replay.window, (None, None, 0, None, None)), static_argnums=3)
add = jax.jit(lambda replay, row: replay.add(jax.tree.map(lambda x: x[None], row)))


def first_q(learner, state, choose):
    scores, value, cue = first_outputs(state.policy)
    return learner.q_value(state.policy.env, (scores, value), choose(cue))


@pytest.mark.parametrize(
    ("kind", "value", "options"),
    [
        ("constant", 5, {}),
        ("fault", 5, {"double": False}),
        ("delayed", 0.8**2, {"n_step": 2, "dueling": False, "target_rate": 1, "target_period": 10}),
    ],
)
def test_q_values_bootstrap_at_time_outs_and_faults_but_not_at_ends(kind, value, options):
    learner, state, _ = trained(DQN, Probe.create(kind), final_epsilon=0.5, **SMALL | options)
    assert_allclose(first_q(learner, state, lambda cue: cue), value, rtol=0.03)


@pytest.mark.parametrize(
    ("task", "joint", "pay"), [(Probe, False, 1), (TeamProbe, False, 2), (TeamProbe, True, 2)]
)
def test_q_values_of_the_best_and_worst_allowed_actions(task, joint, pay):
    options = SMALL | {"n_step": 1, "final_epsilon": 0.3, "network": {"joint_actions": joint}}
    learner, state, stats = trained(DQN, task.create("cue", length=2), **options)
    assert_allclose(first_q(learner, state, lambda cue: cue), 1.8 * pay, atol=0.06)
    assert_allclose(first_q(learner, state, lambda cue: 1 - cue), 0.8 * pay, atol=0.06)
    assert state.replay.rows.action.max() == 1  # Exploration keeps to the mask.
    assert_allclose(stats["learner/realised_return"], 0.85 * 1.8 * pay, rtol=0.05)
    assert_allclose(stats["learner/predicted_q"], (0.85 + 0.8) * pay, rtol=0.05)
    assert stats["learner/td_error"] < 0.05


def preferring(scores):
    """A network that gives these scores, and a value of 0, whatever it sees."""
    config = NetworkConfig().override({"policy_widths": (), "value_widths": ()})
    policy = jax.eval_shape(NetworkPolicy.untrained, jax.random.key(0), Probe.create(), config)
    params = jax.tree.map(jnp.zeros_like, policy.params)
    params["Dense_0"]["bias"] = jnp.float32(scores)
    return NetworkPolicy(Probe.create(), params, config)


@pytest.mark.parametrize(("double", "expected"), [(True, 1), (False, 2)])
def test_the_target_is_the_best_allowed_action_of_the_right_network(double, expected):
    online, target = preferring([5, 0, 99]), preferring([1, 2, 99])
    ts = online.env.reset(jax.random.key(0))[1]
    transition = Transition(None, jnp.zeros(2), jnp.ones(2), ts.obs, ts.action_mask)
    assert (DQN(double=double, dueling=False).target(online, target, transition) == expected).all()


def test_junk_in_rows_without_a_step_leaves_the_gradient_alone():
    policy, row = preferring([1, 2, 3]), random_rows(np.random.default_rng(0), 1)[0]
    row = row.replace(obs=jnp.ones((1, 2, 4)), is_step=jnp.array([[True, False]]))

    def loss(params, other):
        targets = jnp.array([[4.0, other]])
        return DQN().loss(policy.replace(params=params), row, targets, jax.random.key(0))

    clean, junk = (jax.grad(loss, has_aux=True)(policy.params, other) for other in (0, 1e6))
    assert clean[0]["Dense_0"]["bias"].any()
    chex.assert_trees_all_equal(clean, junk)


def test_a_rows_q_values_are_the_same_alone_and_in_a_batch():
    learner, env = DQN(), Probe.create()
    scores, value = jax.random.normal(jax.random.key(0), (4, 2, 3)), jnp.ones((4, 2))
    action = jnp.zeros((4, 2), int)
    together = learner.q_value(env, (scores, value), action)
    assert_allclose(together, 1 + scores[..., 0] - scores.mean(-1), atol=1e-6)


def random_rows(generator, count):
    kinds = generator.choice(4, (count, 1, 2), p=[0.7, 0.1, 0.1, 0.1])
    return [
        Row(
            obs=np.int32([index]),
            action_mask=np.ones((1, 2, 3), bool),
            action=np.zeros((1, 2), np.int32),
            reward=generator.normal(size=(1, 2)).astype(np.float32),
            is_step=kind < 2,
            ends=kind % 2 == 1,
        )
        for index, kind in enumerate(kinds)
    ]


@given(st.integers(0, 2**31), st.integers(9, 30))
def test_windows_match_a_plain_loop_on_a_wrapped_buffer(seed, count):
    rows = random_rows(np.random.default_rng(seed), count)
    replay = Replay.empty(rows[0], 8)
    for row in rows:
        replay = add(replay, row)
    found = jax.device_get(window(replay, 0, np.arange(1, 8), 3, 0.5))
    for index, first in enumerate(range(count - 2, count - 9, -1)):
        learners = set(np.flatnonzero(rows[first].is_step))
        running, totals, at = set(learners), np.zeros(2), first
        while at < min(first + 3, count - 1):
            row = jax.tree.map(lambda x: x[0], rows[at])
            if any(not row.is_step[agent] and not row.ends[agent] for agent in running):
                break
            for agent in running:
                totals[agent] += 0.5 ** (at - first - (not row.is_step[agent])) * row.reward[agent]
            running -= set(np.flatnonzero(row.ends))
            at += 1
        for agent in set(running):
            if rows[at].ends[0, agent] and not rows[at].is_step[0, agent]:
                totals[agent] += 0.5 ** (at - first - 1) * rows[at].reward[0, agent]
                running.remove(agent)
        assert (found.row.obs[index], found.next_obs[index]) == (first, at)
        for agent in learners:
            assert found.n_step_return[index, agent] == pytest.approx(totals[agent], abs=1e-5)
            assert found.weight[index, agent] == (0.5 ** (at - first) if agent in running else 0)


@pytest.mark.parametrize(("n_step", "returns"), [(1, [0, 0, 200]), (3, [50, 100, 200])])
def test_team_credit_reaches_the_last_step_of_a_drone_that_never_moved_again(n_step, returns):
    step = random_rows(np.random.default_rng(0), 1)[0]
    step = step.replace(reward=0 * step.reward, is_step=step.is_step | True, ends=step.ends & False)
    credit = step.replace(reward=step.reward + 200, is_step=~step.is_step, ends=~step.ends)
    replay = Replay.empty(step, 8)
    for row in (step, step, step, credit):
        replay = add(replay, row)
    found = window(replay, 0, np.array([3, 2, 1]), n_step, 0.5)
    assert found.n_step_return[:, 0].tolist() == returns
    assert (found.weight[:, 0] == 0).tolist() == [paid > 0 for paid in returns]


@pytest.mark.parametrize("count", [3, 11])
def test_a_rollout_is_added_as_its_rows_would_be_one_by_one(count):
    first, *rows = random_rows(np.random.default_rng(0), count + 1)
    replay = add(Replay.empty(first, 8), first)
    together = replay.add(jax.tree.map(lambda *x: np.stack(x), *rows))
    chex.assert_trees_all_equal(together, functools.reduce(add, rows, replay))


def test_nothing_is_learned_before_learning_starts():
    env = Probe.create()
    learner = DQN.for_task(env, SMALL | {"num_envs": 16, "learning_starts": 200})
    first, update = jax.jit(learner.init)(0, env), jax.jit(learner.update)
    second, stats = update(first)
    for part in ("policy", "target_params", "optimiser", "since_sync"):
        chex.assert_trees_all_equal(getattr(first, part), getattr(second, part))
    assert not any(stats["learner/td_error"])
    assert all(update(second)[1]["learner/td_error"])


def test_stored_features_are_those_of_the_stored_observations():
    env = jaxswarm.make("search", num_drones=1, max_rounds=2, grid_size=8)

    def rows(features):
        options = {"num_envs": 4, "replay_size": 40, "replay_features": features}
        learner = DQN.for_task(env, options)
        state, _ = learner.update(learner.init(0, env))
        stored = jax.tree.map(lambda x: x[:, :4], state.replay.rows)
        found = stored.obs if features else jax.vmap(jax.vmap(state.policy.encode))(stored.obs)
        return found.vector, stored.is_step

    (stored, is_step), (encoded, _) = jax.jit(lambda: (rows(True), rows(False)))()
    assert not is_step.all()  # A time-out's last observation is among them.
    np.testing.assert_allclose(stored, encoded, atol=1e-6)


def test_a_truncated_step_keeps_its_final_observation():
    env = jaxswarm.make("search", num_drones=1, max_rounds=1, density=0, grid_size=8)
    learner = DQN.for_task(env, {"num_envs": 4, "replay_size": 100, "replay_features": False})

    @jax.jit
    def sample():
        state, _ = learner.update(learner.init(0, env))
        return state.replay.windows(*state.replay.sample(jax.random.key(1), (64,)), 3, 0.5)

    batch = jax.device_get(sample())
    timed_out = (batch.row.is_step & ~batch.row.ends)[:, 0]
    moved = np.abs(batch.next_obs.position - batch.row.obs.position).sum((1, 2))
    assert timed_out.sum() > 10
    assert (moved[timed_out] == 1).all()  # A new start would be on a corner.
    assert (batch.weight[timed_out] == 0.5).all()


def test_the_published_replay_fits_in_300_megabytes():
    env = jaxswarm.make("search", num_drones=(1, 4))
    learner = DQN.for_task(env, recipe="published")
    replay = jax.eval_shape(learner.init, np.uint32(0), env).replay
    assert replay.rows.reward.size == 200_000
    assert sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(replay)) < 300e6


def test_target_copies_keep_their_own_period():
    env = Probe.create()
    options = {
        "num_envs": 5,
        "gradient_steps": 3,
        "target_period": 7,
        "target_rate": 1,
        "learning_starts": 0,
    }
    learner = DQN.for_task(env, SMALL | options)
    state, update, copies = jax.jit(learner.init)(0, env), jax.jit(learner.update), []
    for number in range(1, 15):
        before = jax.tree.leaves(state.target_params)[0]
        state, _ = update(state)
        if (jax.tree.leaves(state.target_params)[0] != before).any():
            copies.append(number)
    assert copies == [3, 5, 7, 10, 12, 14]
    chex.assert_trees_all_equal(state.target_params, state.policy.params)


def test_schedules():
    learner = DQN(
        learning_rate=5e-4,
        final_learning_rate=1e-6,
        warmup_share=0.1,
        epsilon_share=0.5,
        final_epsilon=0.04,
    )
    assert_allclose(
        learner.rate(jnp.array([0, 0.1, 0.55, 1])), [1e-4, 5e-4, 2.505e-4, 1e-6], rtol=1e-3
    )
    assert_allclose(learner.exploration(jnp.array([0, 0.25, 0.9])), [1, 0.52, 0.04], rtol=1e-5)
    assert learner.replace(epsilon_decay="exponential").exploration(0.25) == pytest.approx(0.2)


def test_no_key_is_used_twice():
    env = Probe.create()
    learner = DQN.for_task(env, SMALL | {"learning_starts": 0})
    with jax.debug_key_reuse(True):
        _, stats = jax.jit(lambda: learner.update(learner.init(0, env)))()
    assert stats["learner/td_error"][1] == learner.gradient_steps


@pytest.mark.parametrize(
    ("task", "settings", "options", "message"),
    [
        ("defense", {}, {"network": {"joint_actions": True}}, "at most 65,536 joint actions"),
        ("search", {}, {"network": {"joint_actions": True}}, "needs one controller"),
        ("search", {}, {"network": {"gru_width": 8}}, "for PPO only"),
        ("search", {}, {"total_steps": 1000}, "nothing is learned"),
        ("search", {}, {"replay_size": 10}, "replay_size must hold"),
    ],
)
def test_what_it_cannot_do_is_refused(task, settings, options, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        DQN.for_task(jaxswarm.make(task, **settings), options)
