"""Each task's drawing puts its marks where the state says."""

import jax
import numpy as np
import pytest

import jaxswarm
from jaxswarm.envs.contract import Episode
from jaxswarm.envs.defense import advice, rules
from jaxswarm.envs.defense import drawing as defense
from jaxswarm.envs.recharge import drawing as recharge
from jaxswarm.envs.search import bitplanes
from jaxswarm.envs.search import drawing as search
from jaxswarm.envs.sketching import LOST
from jaxswarm.viewing import Film, record, show
from jaxswarm.viewing.stage import Stage

KEY = jax.random.key(0)


def marks(axes, style):
    """The points, as lists, that are drawn with the marker or the line of `style`."""
    found = [
        np.transpose(line.get_data_3d()) if axes.name == "3d" else line.get_xydata()
        for line in axes.lines
        if line.get_marker() == style.get("marker", "None")
        and line.get_color() == style["color"]
        and ("marker" in style or line.get_linestyle() == style.get("linestyle", "-"))
    ]
    return [point.tolist() for points in found for point in points if not np.isnan(point).any()]


def drawn(env, episode, time):
    stage = Stage(env, {"title": episode})
    stage.draw_step(time)
    return stage.figure.axes


def assert_moves(env, episode):
    first, last = Film(env, {"title": episode}, max_frames=2).frames
    below_status = (0, first.height // 10, first.width, first.height)
    assert first.crop(below_status).tobytes() != last.crop(below_status).tobytes()


def test_search_shows_links_wrecks_and_each_belief():
    env = jaxswarm.make("search", num_drones=(4, 5), grid_size=12, comm_range=3)
    start = jax.device_get(env.reset(KEY)[0])
    seen = np.zeros((5, 12, 12), bool)
    seen[1] = True
    state = start.replace(
        scenario=start.scenario.replace(team_size=np.int32(4), target=np.int32([9, 2])),
        position=np.int32([[0, 1], [2, 2], [2, 6], [2, 4], [0, 0]]),
        alive=np.array([True, True, True, False, False]),
        beliefs=start.beliefs.replace(seen=bitplanes.pack(seen), broken=np.uint32([0, 0, 8, 0, 0])),
    )
    world, *beliefs = show(env, state).axes

    assert len(beliefs) == 4, "padding is no drone"
    assert marks(world, search.LINK) == [[1, 0], [2, 2]], "a wreck relays nothing"
    assert marks(world, LOST) == [[4, 2]]
    assert [marks(axes, LOST) for axes in beliefs[:3]] == [[], [], [[4, 2]]]
    assert [marks(axes, search.TARGET) for axes in beliefs[:2]] == [[], [[2, 9]]]
    blank, whole = (np.asarray(axes.images[0].get_array())[..., 0] for axes in beliefs[:2])
    assert (blank == blank[0, 0]).all(), "a belief must not give the map away"
    np.testing.assert_array_equal(whole == 255, bitplanes.unpack(state.scenario.free))
    assert_moves(env, Episode([start.replace(scenario=state.scenario), jax.device_get(state)]))


@pytest.mark.parametrize("change_altitude", [False, True])
def test_navigation_marks_the_drone_that_bounced(change_altitude):
    scenario = jaxswarm.make("navigation", num_drones=2).settings()["scenario"]
    env = jaxswarm.make("navigation", scenario=scenario | {"change_altitude": change_altitude})
    start = jax.device_get(env.reset(KEY)[0])
    moved = start.cell + np.int32([50, 0])
    episode = Episode([start, start.replace(cell=moved, collided=np.True_)])
    (axes,) = drawn(env, episode, 1)

    assert marks(axes, LOST) == [[0, 6, 2] if change_altitude else [0, 6]]
    assert_moves(env, episode)


def test_defense_shows_assignments_and_the_policys_priorities():
    env = jaxswarm.make("defense", num_drones=6, num_slots=8)
    policy = jaxswarm.load_policy("classic", env)
    episode = record(env, policy, KEY)
    state, ts = episode.states[10], episode.steps[10]
    field, bars = drawn(env, episode, 10)

    shares = jax.jit(advice.priorities)(policy, (), ts.obs, ts.action_mask)
    np.testing.assert_allclose(bars.patches[0].get_data().values, shares, rtol=1e-5)
    locked = state.effectors.locked & (state.status[state.effectors.target] == rules.ACTIVE)
    assert locked.any()
    targets = state.tracks.position[:2].T[state.effectors.target[locked]]
    np.testing.assert_allclose(marks(field, defense.LOCKED)[1::2], targets)
    field, _ = drawn(env, episode, len(episode.states) - 1)
    assert len(marks(field, defense.STOPPED) + marks(field, defense.ARRIVED)) == 6
    assert len(show(env, state).axes) == 1, "a state alone has no priorities"
    assert_moves(env, episode)


def test_recharge_marks_just_the_steps_in_which_energy_moved():
    env = jaxswarm.make("recharge", num_chargers=1, num_clients=2, max_steps=90)
    episode = record(env, jaxswarm.load_policy("nearest", env), KEY)
    _, batteries, _ = drawn(env, episode, 90)

    giving = [time for time, ts in enumerate(episode.steps) if ts.terms["transfer"].any()]
    assert giving
    assert [time for time, _ in marks(batteries, recharge.TRANSFER)] == giving
    assert show(env, episode.states[0])._repr_png_().startswith(b"\x89PNG")
    assert_moves(env, episode)
