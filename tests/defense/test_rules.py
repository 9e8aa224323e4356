"""Each rule on a hand-built world, without noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxswarm.envs.defense import Defense, rules
from jaxswarm.envs.defense.rules import ACTIVE, ARRIVED, AZIMUTH_RATE, ELEVATION_RATE, STOPPED
from jaxswarm.envs.defense.scenario import Swarm, plan_paths

ENV = Defense.create(num_drones=2, num_slots=3, effectors=[(0, 0, 0)] * 2)
PADDED, HOLD = 2, 3
AHEAD, LEFT = (50, 0, 0), (0, 50, 0)
HIT, MISS = 0.0, 0.999


@jax.jit
def _world(start, goal, speed):
    classes = jnp.zeros(3, jnp.int8)
    paths = plan_paths(start, start, goal, speed)
    cost = jnp.array([0.25, 0.75, 0])
    swarm = Swarm(jnp.int32(2), paths, classes, cost, jnp.ones(3), classes, classes, classes)
    return rules.initial_state(swarm, 2, jnp.zeros((3, 3)))


def world(first=AHEAD, second=LEFT, steps=(1000, 1000)):
    """Two drones that stay put, or as good as, and arrive after so many steps."""
    start = np.array([first, second, (0, 0, 0)], np.float32).T
    stride = 1e-5 if max(steps) == 1000 else 0.01
    goal = start + np.outer([0, 0, stride], np.array([*steps, 1]) - 0.5)
    return _world(start, goal, 10 * stride)


@jax.jit
def _step(state, action, draw, error):
    new = rules.transition(state, ENV.effectors.T, action, jnp.full(2, draw), error)
    return new, ENV.time_step(new, ENV.outcome(state, new))


def step(state, action, draw=MISS, error=0.0):
    return _step(state, np.array(action), draw, np.full((3, 3), error, np.float32))


def aimed(state, azimuth):
    return state.replace(effectors=state.effectors.replace(azimuth=jnp.full(2, azimuth, "float32")))


def test_a_path_turns_just_short_of_the_via_point_and_ends_on_the_goal():
    start, via, goal = (jnp.array(p)[:, None] for p in [(0.0, 0, 0), (2.5, 0, 0), (2.0, 1.5, 0)])
    paths = plan_paths(start, via, goal, 10)
    flown = jax.vmap(paths.position)(jnp.arange(6))[:, :2, 0]
    np.testing.assert_allclose(flown, [(0, 0), (1, 0), (2, 0), (2, 1), (2, 1.5), (2, 1.5)])
    assert paths.arrival_time == 4


def test_turns_are_limited_on_each_axis_and_lock_needs_both():
    state, _ = step(world(first=(50, 0, 50)), [0, 1])
    np.testing.assert_allclose(state.effectors.azimuth, [0, AZIMUTH_RATE], atol=1e-6)
    np.testing.assert_allclose(state.effectors.elevation, [ELEVATION_RATE, 0], atol=1e-6)
    assert not state.effectors.locked.any()


def test_a_turn_takes_the_shorter_arc_across_the_back():
    state, _ = step(aimed(world(first=(-50, -1, 0)), 3.1), [0, HOLD])
    assert state.effectors.azimuth[0] == pytest.approx(np.arctan2(-1, -50))
    assert state.effectors.locked[0]


def test_a_drone_straight_behind_is_approached_anticlockwise():
    state, _ = step(aimed(world(), np.pi), [0, HOLD])
    assert state.effectors.azimuth[0] == pytest.approx(AZIMUTH_RATE - np.pi)


def test_a_drone_overhead_leaves_the_azimuth_alone():
    state, _ = step(aimed(world(first=(0.001, 0, 30)), 1.0), [0, 0])
    assert (state.effectors.azimuth == 1).all()


@pytest.mark.parametrize("azimuth", np.linspace(-3, 3, 13))
def test_exactly_one_step_of_turn_locks_whatever_the_rounding(azimuth):
    state = aimed(world(first=(50 * np.cos(azimuth), 50 * np.sin(azimuth), 0)), azimuth)
    state, _ = step(aimed(state, azimuth - AZIMUTH_RATE), [0, 0])
    assert state.effectors.locked.all()


def test_a_cycle_starts_on_lock_and_runs_on_without_it():
    state, counters = world(), []
    for time in range(7):
        state, ts = step(state, [0, 0 if time == 0 else 1])
        counters.append(state.effectors.counter.tolist())
    assert np.transpose(counters).tolist() == [[1, 2, 3, 4, 0, 1, 2], [1, 2, 3, 4, 0, 0, 0]]
    assert ts.metrics["tracking"] == pytest.approx(8 / 14)
    assert ts.metrics["utilization"] == pytest.approx(10 / 14)


@pytest.mark.parametrize("action", [HOLD, PADDED, -1, 99])
def test_an_action_that_names_no_drone_holds(action):
    state, _ = step(aimed(world(AHEAD, AHEAD), 0.01), [action, action], HIT)
    assert (state.effectors.azimuth == np.float32(0.01)).all()
    assert not (state.effectors.locked.any() or state.effectors.counter.any())
    assert (state.status[:2] == ACTIVE).all()


def test_the_hit_curve():
    miss = jnp.array([0, 0.25, 0.2501, 0.4, 0.5, 3])
    np.testing.assert_allclose(
        rules.hit_probability(miss), [0.99, 0.87, 0.2, 0.08, 0, 0], atol=1e-4
    )


def test_only_the_assigned_drone_is_stopped_and_it_counts_once():
    state, ts = step(world(AHEAD, AHEAD), [1, 1], HIT)
    assert state.status[:2].tolist() == [ACTIVE, STOPPED]
    assert ts.terms["stopped"].tolist() == [0.75, 0.75]
    assert ts.action_mask.tolist() == [[True, False, False, True]] * 2
    assert not ts.reward.any()


def test_a_shot_follows_the_detection_and_is_judged_by_the_truth():
    state, _ = step(world(), [HOLD, HOLD], error=0.4)  # 0.57 off the line of sight
    state, _ = step(state, [0, 0], HIT)
    assert (state.effectors.counter == 1).all()
    assert state.status[0] == ACTIVE


def test_a_stopped_drone_keeps_its_detection():
    state, _ = step(world(), [0, HOLD], HIT, error=0.5)
    np.testing.assert_allclose(state.tracks.detections[-1].T[:2], [AHEAD, (0.5, 50.5, 0.5)], 1e-4)


def test_an_arrival_is_paid_and_masked_at_once_but_shown_and_final_a_step_later():
    state, ts = step(world(steps=(1, 2)), [HOLD, HOLD])
    assert ts.reward.tolist() == [-0.25, -0.25]
    assert not ts.action_mask[0, 0] and ts.obs.active[0]
    state, ts = step(state, [0, 0], HIT)
    assert state.status[:2].tolist() == [ARRIVED, ARRIVED], "an arrived drone cannot be hit"
    assert ts.metrics["damage"] == 100 and not ts.terminated
    _, ts = step(state, [HOLD, HOLD])
    assert ts.terminated and not ts.reward.any()


def test_stopping_the_last_drone_ends_the_episode_even_on_its_last_step():
    _, ts = step(world(AHEAD, AHEAD, steps=(1, 1)), [0, 1], HIT)
    assert ts.terminated and ts.metrics["damage"] == 0
