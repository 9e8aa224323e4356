"""Tree search, the hybrid and online PPO."""

import json
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import Probe, TeamProbe

import jaxswarm
from benchmarks import planning
from jaxswarm.envs.contract import shared_stream
from jaxswarm.learners.dqn import DQN
from jaxswarm.planning.guides import LearnedGuide
from jaxswarm.planning.tree import fingerprint
from jaxswarm.runs.loop import train

KEY = jax.random.key(0)
PLAIN = {"rollout_steps": 2, "prior_visits": 1, "exploration": 10, "simulations": 2048}


class Gamble(Probe):
    """Two steps. The first action pays `scale` and stops; the second goes on to a coin toss.

    Calling the toss, which is then in sight, pays 1: worth 0.8, but 0.4 to a plan fixed before
    it. Two lures would make going on worth far more: the masked third action pays 50, and so
    does every step after the end.
    """

    num_agents = 1
    centralised = True
    cheap_reset: ClassVar = True

    def reset(self, key):
        state = {"time": jnp.int32(0), "coin": jnp.int32(0), "score": jnp.float32(0)}
        return state, self._report(state, jnp.float32(0))

    def step(self, key, state, action):
        time, (action,) = state["time"], action
        pays = jnp.where(time == 0, self.scale * (action == 0), action == state["coin"])
        reward = pays + 50 * ((action == 2) | (time == 3))
        time = jnp.where((time == 0) & (action == 1), 1, jnp.where(time == 0, 2, 3))
        state = {
            "time": time,
            "coin": jax.random.randint(key, (), 0, 2),
            "score": state["score"] + reward,
        }
        return state, self._report(state, reward)

    def _report(self, state, reward):
        done = state["time"] >= 2
        return jaxswarm.TimeStep(
            obs=jnp.float32([[state["time"], state["coin"]]]),
            action_mask=jnp.array([[True, True, False]]),
            reward=reward[None],
            terms={},
            potential=jnp.zeros(1),
            acted=jnp.ones(1, bool),
            stream=shared_stream(done, False, 1),
            terminated=done,
            truncated=jnp.bool(False),
            metrics={"score": state["score"], "length": jnp.float32(state["time"])},
        )


@pytest.mark.parametrize(("safe", "expected"), [(0.6, 1.0), (0.9, 0.9)])
def test_search_finds_the_exact_best_action_of_a_tiny_task(safe, expected):
    env = Gamble.create(scale=safe)
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy("mcts", env, **PLAIN), KEY, 12)
    assert episodes["score"] == pytest.approx(expected)
    assert episodes["search_depth"].min() >= 1


@pytest.mark.parametrize(("task", "best"), [(Probe, 3), (TeamProbe, 6)])
def test_search_factors_the_teams_action(task, best):
    env = task.create("cue")
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy("mcts", env, **PLAIN), KEY, 8)
    assert (episodes["score"] == best).all()


def test_fingerprints_tell_states_and_depths_apart():
    cells = jnp.indices((20, 20, 5)).reshape(3, -1).T
    marks = jax.vmap(lambda x: fingerprint({"a": x[:1], "b": jnp.float32(x[1])}, x[2]))(cells)
    assert len(np.unique(marks)) == 2000


@pytest.mark.slow
def test_search_finds_the_way_round_a_wall_that_stops_its_heuristic():
    wall = {
        "grid_size": [10, 10, 1],
        "start_positions": [[3, 5, 0]],
        "goal_positions": [[7, 5, 0]],
        "obstacle_cells": [[4, 3, 0], *([5, y, 0] for y in range(3, 8)), [4, 7, 0]],
        "alpha": 0.05,
        "max_num_steps": 30,
    }
    env = jaxswarm.make(
        "navigation", scenario=jaxswarm.make("navigation").settings()["scenario"] | wall
    )
    # Without routes, as on a grid too large for them, the guide measures straight lines.
    env = env.replace(scenario=env.scenario.replace(prospects=None))
    assert (
        jaxswarm.evaluate(env, jaxswarm.load_policy("heuristic", env), KEY, 8)["success"].mean()
        < 0.5
    )
    assert jaxswarm.evaluate(env, jaxswarm.load_policy("mcts", env), KEY, 8)["success"].mean() > 0.8


def test_the_hybrid_is_paid_no_potential_at_a_time_out():
    env = Probe.create("constant")
    before = env.reset(KEY)[1]
    last = before.replace(potential=jnp.ones(2), truncated=jnp.bool(True))
    assert LearnedGuide(DQN(), None).reward(env, before, last) == 0


@pytest.mark.slow
def test_the_planning_benchmark_reports_time_and_depth(tmp_path):
    planning.main(f"--mcts 16 --episodes 20 --json {tmp_path / 'out.json'}".split())
    row = json.loads((tmp_path / "out.json").read_text())["results"]["mcts, 16"]
    assert row["seconds"] > 0
    assert row["search_depth"]["mean"] >= 1
    assert row["discounted_return"]["mean"] > 200


def test_a_budget_in_seconds_becomes_simulations():
    timed = jaxswarm.load_policy("mcts:seconds=1e-9", Probe.create())
    assert (timed.options.simulations, timed.options.seconds) == (1, None)


def test_search_runs_on_recharge():
    env = jaxswarm.make("recharge", num_chargers=1, num_clients=1, max_steps=150)
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy("mcts:simulations=64", env), KEY, 4)
    assert episodes["delivered"].mean() > 0.3


@pytest.mark.slow
def test_the_hybrid_sees_past_its_depth_by_a_trained_dqn(tmp_path):
    env = Gamble.create(scale=0.6)
    options = {"total_steps": 60_000, "n_step": 1, "learning_rate": 5e-3, "final_epsilon": 0.3}
    train(env, "dqn", out=tmp_path, episodes=0, num_evaluations=0, **options)

    def score(name):
        policy = jaxswarm.load_policy(f"{name}depth=1,rollout_steps=0,prior_visits=1", env)
        return jaxswarm.evaluate(env, policy, KEY, 8)["score"]

    assert score("mcts:") == pytest.approx(0.6)
    assert score(f"hybrid:run={tmp_path},") == pytest.approx(1)


@pytest.mark.slow
def test_online_ppo_learns_from_random_weights_within_an_episode():
    env = Probe.create("cue")
    policy = jaxswarm.load_policy(
        "online_ppo:network.policy_widths=8,network.value-widths=8",
        env,
        total_steps=3000,
        num_envs=16,
        rollout_steps=4,
        learning_rate=0.01,
    )
    assert (jaxswarm.evaluate(env, policy, KEY, 10)["score"] == 3).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mcts:simulation=5", "Did you mean 'simulations'"),
        ("mcts:simulations=0", "simulations must be between"),
        ("mcts:simulations=5,seconds=1", "not both"),
        ("hybrid", "needs a trained DQN"),
        ("optimal", "navigation only"),
    ],
)
def test_bad_planners_are_refused(name, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.load_policy(name, Probe.create())
