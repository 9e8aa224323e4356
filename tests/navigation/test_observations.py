import jax
import numpy as np
import pytest
from navigation.scenarios import custom

import jaxswarm


def encode(env, name):
    obs = env.reset(jax.random.key(0))[1].obs
    return np.asarray(jax.jit(env.encoders[name])(env, obs).vector)


def per_move(env):
    """Drone 0's last eight groups of features, each as {action: value} without the zeros."""
    groups = encode(env, "egocentric")[0, -64:].reshape(8, 8)
    return [{action: value for action, value in enumerate(group) if value} for group in groups]


def test_team_features():
    env = custom([(0, 5, 0), (5, 5, 0)], [(5, 0, 0), (5, 5, 0)])
    np.testing.assert_allclose(encode(env, "team"), [[0, 1, -1, 0, 1, 0, 0, 0, -1, 0]], atol=1e-6)


def test_egocentric_terrain_and_traffic():
    env = custom([(0, 5, 0), (2, 5, 0)], [(9, 5, 0), (0, 3, 0)], [(1, 6, 0)])
    outside, obstacle, gain, _, within_reach, met, beside, _ = per_move(env)
    assert outside == {0: -1, 1: -1, 2: -1}
    assert obstacle == {7: 1}
    assert gain == {0: -1, 1: -1, 2: -1, 5: 1, 6: 1, 7: 1}
    assert (set(within_reach), set(met), set(beside)) == ({5, 6, 7}, {5}, {3, 6})


def test_a_teammate_on_another_level_is_no_traffic():
    assert not any(per_move(custom([(0, 5, 0), (2, 5, 1)], [(9, 5, 0), (0, 3, 1)]))[4:])


def test_egocentric_rows_fit_any_team_and_grid():
    small = encode(custom([(0, 0, 0)], [(1, 1, 0)], grid_size=(2, 2, 1)), "egocentric")
    assert encode(jaxswarm.make("navigation"), "egocentric").shape == (4, small.shape[1])


@pytest.mark.parametrize("unit", [1, 10])
def test_the_dqn_recipe_follows_the_scale_of_rewards(unit):
    env = custom([(0, 0, 0)], [(1, 1, 0)], goal_reward=100 * unit)
    assert jaxswarm.DQN.recipes(env)["default"]["reward"]["task"] == pytest.approx(0.02 / unit)
