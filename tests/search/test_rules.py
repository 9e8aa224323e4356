"""Hand-built cases for what the recordings do not show."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import jaxswarm
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON
from jaxswarm.envs.search import bitplanes, crops, observations
from jaxswarm.envs.search.scenario import Scenario
from jaxswarm.testing import check_contract

UP, DOWN, LEFT, RIGHT = range(4)
ENV = jaxswarm.make("search", grid_size=12)
begin = jax.jit(lambda env, *map_, **settings: env.start(Scenario.on_map(*map_, **settings)))
play_round = jax.jit(lambda env, *inputs: env.play_round(*inputs))


def start(target=(9, 9), walls=(), spawn=(0, 0), env=ENV, **settings):
    free = np.ones((12, 12), bool)
    for wall in walls:
        free[wall] = False
    usual = {
        "team_size": 3,
        "vision_radius": 1,
        "comm_range": 1,
        "fault_prob": 0.5,
        "max_rounds": 50,
    }
    settings = jax.tree.map(np.array, usual | settings)
    return begin(env, bitplanes.pack(free), np.array(spawn), np.array(target), **settings)


def play(state, *actions, breaks=(), env=ENV):
    draws = np.array([0 if drone in breaks else 1 for drone in range(3)], np.float32)
    return play_round(env, state, np.array(actions), draws)


def test_drones_after_the_finder_stay_but_share_its_credit():
    state, ts = play(start(target=(0, 1))[0], DOWN, RIGHT, DOWN)
    assert ts.terminated
    assert ts.acted.tolist() == [True, True, False]
    assert state.position.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert ts.stream.tolist() == [ENDS] * 3
    assert ts.terms["team_credit"].tolist() == [200, 0, 200]
    assert ts.reward[2] == 0


def test_a_fault_is_no_step_and_a_wreck_gets_no_credit():
    state, ts = play(start(target=(0, 2))[0], DOWN, RIGHT, DOWN, breaks=[0])
    assert ts.acted.tolist() == [False, True, True]
    assert ts.stream.tolist() == [BOOTSTRAPS, GOES_ON, GOES_ON]
    _, ts = play(state, DOWN, RIGHT, DOWN)
    assert ts.stream.tolist() == [BOOTSTRAPS, ENDS, ENDS]
    assert ts.terms["team_credit"].tolist() == [0, 0, 200]


def test_finding_in_the_last_turn_is_a_success_not_a_time_out():
    _, ts = play(start(target=(0, 1), max_rounds=1)[0], DOWN, DOWN, RIGHT)
    assert ts.terminated
    assert not ts.truncated


def test_padding_counts_for_nothing():
    state, ts = play(start(team_size=2, max_rounds=1)[0], DOWN, RIGHT, DOWN)
    assert ts.truncated
    assert ts.acted.tolist() == [True, True, False]
    assert (ts.reward[2], ts.metrics["drones_lost"], state.collisions) == (0, 0, 0)
    assert (ts.obs.wrecks == -1).all()
    assert (ts.obs.others[:2, 2] == -1).all()


def test_a_snapshot_misses_what_later_turns_fused():
    state, ts = play(start(comm_range=5)[0], DOWN, RIGHT, RIGHT)
    seen_by_second = np.array([0, 2])
    assert bitplanes.contains(state.beliefs.seen, seen_by_second).tolist() == [True] * 3
    assert bitplanes.contains(ts.obs.seen, seen_by_second).tolist() == [False, True, True]


def test_auto_nav_takes_over_on_news_from_the_same_round():
    env = jaxswarm.make("search", grid_size=12, auto_nav=True)
    state, ts = play(start(target=(0, 2), comm_range=5)[0], RIGHT, DOWN, DOWN, env=env)
    assert state.position.tolist() == [[0, 1]] * 3
    assert ts.acted.tolist() == [True, False, False]


def test_auto_nav_flies_round_known_obstacles():
    env = jaxswarm.make("search", grid_size=12, auto_nav=True)
    state, _ = start(target=(0, 2), walls=[(0, 1), (1, 1)], vision_radius=3)
    for _ in range(6):
        state, ts = play(state, UP, UP, UP, env=env)
    assert ts.metrics["spl"] == 1


def test_egocentric_features_are_the_same_from_any_corner():
    walls, encode = [(1, 1), (0, 3), (3, 2)], jax.jit(observations.egocentric)
    _, plain = play(start((2, 4), walls, vision_radius=3)[0], DOWN, RIGHT, RIGHT)
    flipped = start((9, 4), [(11 - r, c) for r, c in walls], spawn=(11, 0), vision_radius=3)
    _, flipped = play(flipped[0], UP, RIGHT, RIGHT)
    assert_allclose(encode(ENV, plain.obs).vector, encode(ENV, flipped.obs).vector, atol=1e-6)
    assert encode(ENV, flipped.obs).action_order[0].tolist() == [DOWN, UP, LEFT, RIGHT]


def test_what_no_drone_has_seen_is_in_no_observation():
    _, one = play(start((9, 9), [(7, 7)])[0], DOWN, RIGHT, DOWN)
    _, other = play(start((5, 11), [(8, 3)])[0], DOWN, RIGHT, DOWN)
    chex.assert_trees_all_equal(one.obs, other.obs)


def test_pairs_are_drawn_anew_for_each_episode():
    env = jaxswarm.make(
        "search", num_drones=(1, 4), vision_radius=(1, 6), fault_prob=(0, 0.003), density=(0.1, 0.3)
    )
    state, _ = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 600))
    drawn = state.scenario
    assert env.num_agents == 4
    assert_allclose(np.bincount(drawn.team_size), [0, 150, 150, 150, 150], atol=40)
    assert set(drawn.vision_radius.tolist()) == {1, 2, 3, 4, 5, 6}
    assert_allclose(np.percentile(drawn.fault_prob, [0, 50, 100]), [0, 0.0015, 0.003], atol=2e-4)
    assert_allclose(np.percentile(drawn.num_free / 1024, [10, 90]), [0.72, 0.88], atol=0.015)
    assert_array_equal(state.alive.sum(-1), drawn.team_size)


@jax.jit
def plane_operations(cells, cell):
    plane, source = bitplanes.pack(cells), bitplanes.box(len(cells), cell)
    reached = bitplanes.flood(source, plane | source)
    window = crops.window(plane, cell, 4, jnp.array([1, -1])).reshape(9, 9)
    return bitplanes.unpack(reached), window, bitplanes.unpack(bitplanes.box(len(cells), cell, 3))


@given(st.sampled_from([7, 45, 64]), st.integers(0, 2**31))
def test_bit_planes_agree_with_plain_arrays(size, seed):
    generator = np.random.default_rng(seed)
    cells, (row, column) = generator.random((size, size)) < 0.7, generator.integers(size, size=2)
    reached, window, box = plane_operations(cells, np.array([row, column]))
    assert_array_equal(window, np.pad(cells, 4)[row : row + 9, column : column + 9][:, ::-1])
    rows, columns = np.indices(cells.shape)
    assert_array_equal(box, np.maximum(abs(rows - row), abs(columns - column)) <= 3)
    cells[row, column] = True
    regions, _ = ndimage.label(cells)
    assert_array_equal(reached, regions == regions[row, column])


@pytest.mark.slow
def test_contract_with_a_large_team_on_a_large_grid():
    settings = {
        "vision_radius": (0, 64),
        "comm_range": (0, 256),
        "density": (0, 0.6),
        "fault_prob": (0, 0.2),
    }
    env = jaxswarm.make("search", num_drones=(1, 16), grid_size=64, max_rounds=20, **settings)
    check_contract(env, max_steps=20, num_envs=4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_drones": 33}, "num_drones must be between 1 and 32"),
        ({"num_drones": 2.5}, "whole number"),
        ({"density": (0.3, 0.1)}, r"\(low, high\) pair"),
        ({"fault_prob": float("nan")}, "fault_prob must be between"),
        ({"grid_size": 10**6}, "grid_size must be between"),
        ({"vison_radius": 2}, "Did you mean 'vision_radius'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.make("search", **settings)


@given(st.sampled_from([2, 7, 32, 45, 128]), st.integers(0, 2**31), st.sampled_from([0.5, 1.0]))
def test_bins_count_as_a_histogram_does(size, seed, share):
    generator = np.random.default_rng(seed)
    cells = generator.random((size, size)) < share
    cell, signs = generator.integers(size, size=2), generator.choice([-1, 1], 2)
    offsets = (np.argwhere(cells) - cell) * signs
    expected = np.histogram2d(*offsets.T, bins=[crops.BIN_EDGES] * 2)[0]
    assert_array_equal(binned(cells, cell, signs), expected)


@jax.jit
def binned(cells, cell, signs):
    return crops.binned(bitplanes.pack(cells), cell, signs).reshape(7, 7)


@pytest.mark.parametrize("count", [1, 4, 9])
def test_each_plane_is_given_the_union_of_those_before_it(count):
    planes = np.random.default_rng(0).integers(0, 2**32, (count, 2, 5), np.uint32)
    expected = [np.bitwise_or.reduce(planes[:index]) for index in range(count)]
    assert_array_equal(bitplanes.earlier(jnp.asarray(planes)), expected)


def test_floods_follow_a_path_that_is_longer_than_their_stride():
    cells = np.ones((15, 15), bool)  # One lane, which winds through every other row.
    cells[1::4, :-1] = cells[3::4, 1:] = False
    free, (start, end) = bitplanes.pack(cells), jnp.array([[0, 0], [14, 0]])
    source, goal = bitplanes.box(15, start), bitplanes.box(15, end)
    assert_array_equal(bitplanes.flood(source, free), free)
    assert bitplanes.distance(source, free, goal) == cells.sum() - 1 > 2 * 3 * 15
    assert bitplanes.moves_towards(goal, free, start).tolist() == [False, False, False, True]
