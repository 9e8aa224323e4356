"""The baselines against the benchmark's figures."""

import functools
import json

import jax
import numpy as np
import pytest
from locations import THIRD_PARTY
from scipy import stats
from scipy.special import softmax

import jaxswarm
from jaxswarm.envs.defense.advice import priorities

NUM_EPISODES = 2000
# (mean, sd) over 2,000 episodes of an independent float64 simulator with the exact lock rule.
REFERENCE = {
    "random": {
        "damage": (88.21, 8.24),
        "tracking": (0.0825, 0.0109),
        "utilization": (0.2240, 0.0240),
        "length": (314.8, 34.6),
    },
    "classic": {
        "damage": (51.11, 13.15),
        "tracking": (0.5452, 0.0615),
        "utilization": (0.5523, 0.0422),
        "length": (267.2, 34.2),
    },
}


@functools.cache
def play(name, num_episodes=NUM_EPISODES, observation="published"):
    env = jaxswarm.make("defense", observation=observation)
    policy = env.baselines[name](env)
    return jaxswarm.evaluate(
        env, policy, jax.random.key(0), num_episodes, min(num_episodes // 4, 128)
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE)
def test_agrees_with_the_reference_within_sampling_error(name, optimised):
    for metric, (mean, sd) in REFERENCE[name].items():
        values = play(name)[metric]
        assert values.mean() == pytest.approx(mean, abs=3 * sd * (2 / NUM_EPISODES) ** 0.5), metric
        assert values.std() == pytest.approx(sd, rel=0.1), metric


@pytest.mark.parametrize("name", REFERENCE)
def test_damage_is_distributed_as_in_the_published_episodes(name, optimised):
    path = THIRD_PARTY / "defense" / "stats.json"
    if not path.exists():
        pytest.skip("the benchmark's own results file is not shipped")
    published = json.loads(path.read_text())["published"][name]["damage"]["values"]
    assert stats.ks_2samp(play(name)["damage"], published).pvalue > 0.01


@pytest.mark.slow
def test_assignment_leaves_little_damage(optimised):
    assert play("assignment")["damage"].mean() <= 22


def test_assignment_loses_by_hidden_costs_but_still_beats_classic():
    assert 23 < play("assignment", 48, "noisy")["damage"].mean() < 34


@pytest.mark.parametrize("name", ["random", "classic", "assignment"])
def test_a_swarm_smaller_than_the_team_is_shared_and_padding_is_left_alone(name):
    env = jaxswarm.make("defense", num_drones=2, num_slots=3)
    _, ts = env.reset(jax.random.key(0))
    act = jax.jit(
        jax.vmap(lambda key: env.baselines[name](env).act(key, (), ts.obs, ts.action_mask)[1])
    )
    assert np.unique(act(jax.random.split(jax.random.key(1), 8))).tolist() == [0, 1]


@pytest.mark.parametrize("name", ["classic", "assignment"])
def test_priorities_are_shares_of_the_active_drones(name):
    env = jaxswarm.make("defense", num_drones=2, num_slots=3)
    _, ts = env.reset(jax.random.key(0))
    policy = env.baselines[name](env)
    shares = jax.jit(lambda mask: priorities(policy, (), ts.obs, mask))
    ratings = np.atleast_2d(jax.jit(policy.rate)(ts.obs))[:, :2]
    np.testing.assert_allclose(shares(ts.action_mask), [*softmax(ratings, 1).mean(0), 0], 1e-5)
    assert shares(ts.action_mask.at[:, 0].set(False)).tolist() == [0, 1, 0]
    assert not shares(ts.action_mask.at[:, :2].set(False)).any()
