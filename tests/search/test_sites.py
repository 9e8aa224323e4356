"""`search` on users' maps."""

import jax
import numpy as np
import pytest
from scipy import ndimage

import jaxswarm
from jaxswarm.envs.search import bitplanes

KEYS = jax.random.split(jax.random.key(0), 64)
ROWS = ["#....#..", "..##.#..", ".....#.."]  # with a sealed part on the right


def scenarios(env):
    return jax.device_get(jax.vmap(env.reset)(KEYS)[0].scenario)


def test_spawns_and_targets_lie_in_the_largest_part_of_a_rectangle():
    env = jaxswarm.make("search", map=ROWS)
    drawn = scenarios(env)
    assert {tuple(cell) for cell in drawn.spawn.tolist()} == {(0, 1), (0, 4), (2, 0), (2, 4)}
    assert all(ROWS[row][column] == "." and column < 5 for row, column in drawn.target)
    assert len(np.unique(drawn.target, axis=0)) > 8
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy("frontier", env), KEYS[0], 8)
    assert episodes["success"].all()
    assert episodes["reachable"] == pytest.approx([12 / 18] * 8)


def test_a_far_target_on_the_largest_map():
    blocked = np.zeros((256, 130), bool)
    env = jaxswarm.make("search", map=blocked, spawn=(255, 129), target=(0, 0), num_drones=1)
    state, ts = env.reset(KEYS[0])
    assert state.scenario.shortest_path == 255 + 129
    assert ts.obs.position.tolist() == [[255, 129]]
    assert ts.action_mask.tolist() == [[True, False, True, False]]


def test_the_reachable_share_is_that_of_the_spawns_part():
    drawn = scenarios(jaxswarm.make("search", map="mixed", grid_size=12, density=0.5))
    frees = np.asarray(jax.vmap(bitplanes.unpack)(drawn.free))
    for free, spawn, count in zip(frees, drawn.spawn, drawn.num_reachable, strict=True):
        parts = ndimage.label(free)[0]
        assert count == (parts == parts[tuple(spawn)]).sum() > 1


def test_the_budget_covers_a_long_narrow_map():
    assert jaxswarm.make("search", map=["." * 256]).settings()["max_rounds"][0] >= 3 * 255


@pytest.mark.parametrize("encoder", ["egocentric", "moves"])
def test_opposite_corners_of_a_rectangle_look_alike(encoder):
    def seen_from(spawn):
        env = jaxswarm.make("search", map=np.zeros((6, 20)), spawn=spawn, target=(3, 10))
        return jax.jit(env.encoders[encoder])(env, env.reset(KEYS[0])[1].obs).vector

    np.testing.assert_allclose(near := seen_from((0, 0)), seen_from((5, 19)), atol=1e-6)
    assert encoder != "moves" or (near[:, -2] == -1).all()  # No obstacle is in sight.
