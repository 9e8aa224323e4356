import collections
import json
import pickle

import numpy as np
import pytest
import yaml
from locations import RECORDINGS
from matplotlib import pyplot
from navigation.scenarios import benchmark_mapping

from jaxswarm import InputError
from jaxswarm.adapters.multi_drone import MultiDroneUnc

EAST = 6


@pytest.fixture
def build(tmp_path):
    def build(num_drones=2, **changes):
        path = tmp_path / "scenario.yaml"
        path.write_text(yaml.safe_dump(benchmark_mapping(num_drones, **{"seed": 0} | changes)))
        return MultiDroneUnc(str(path))

    return build


class Lookahead:
    """Knows the original's public members and nothing else. Its budget is a count of samples."""

    def __init__(self, env):
        self.env, self.config = env, env.get_config()

    def plan(self, current_state, planning_time_per_step):
        def worth(action):
            state, reward, _, _ = self.env.simulate(current_state, action)
            return reward - np.linalg.norm(state[:, :3] - self.config.goal_positions, axis=1).sum()

        actions = np.arange(self.env.num_actions)
        return np.argmax([sum(worth(action) for _ in range(3)) for action in actions])


def test_a_planner_for_the_original_interface_brings_the_drones_home(build):
    env = build(alpha=1e-9)  # Without slip, so that luck has no say.
    planner, state, done = Lookahead(env), env.reset(), False
    while not done:
        state, _, done, info = env.step(planner.plan(state, 1.0))
    assert info["success"]


@pytest.mark.recordings
@pytest.mark.parametrize("num_drones", [1, 2, 4])
def test_simulate_draws_the_recorded_outcomes(build, num_drones):
    env, num_draws = build(num_drones), 1000
    cases = [
        case
        for path in (RECORDINGS / "navigation").glob("*.json")
        for case in json.loads(path.read_text(encoding="utf-8"))["cases"]
        if case["scenario"] == f"table_{num_drones}.yaml"
    ]
    if not cases:
        pytest.skip("no recorded case has this scenario")
    for case in cases:
        assert env._encode_action(case["drone_actions"]) == case["action"]
        counts = collections.Counter()
        for _ in range(num_draws):
            state, reward, done, info = env.simulate(np.array(case["state"]), case["action"])
            hits = info["num_collisions"], info["num_vehicle_collisions"]
            counts[str(state.tolist()), reward, done, *hits, info["success"]] += 1
        chances = {(str(state), *rest): chance for state, *rest, chance, _ in case["outcomes"]}
        assert counts.keys() <= chances.keys()
        for outcome, chance in chances.items():
            assert counts[outcome] / num_draws == pytest.approx(chance, abs=0.065)  # 4 σ at worst


def test_the_members_that_planners_read(build):
    env = build(obstacle_cells=[[5, 7, 2], ["5", 3, 2], [5, 7, 2]], alpha="1e-2")
    config = env.get_config()
    assert (env.N, env.num_actions, env.cfg) == (2, 64, config)
    assert (config.grid_size, config.alpha, config.seed) == ((10, 10, 5), 0.01, 0)
    assert config.obstacle_cells == [[5, 7, 2], [5, 3, 2], [5, 7, 2]]
    assert env.goals.tolist() == config.goal_positions == [[9, 4, 2], [9, 8, 2]]
    assert np.argwhere(env.obstacles).tolist() == [[5, 3, 2], [5, 7, 2]]
    assert (env.dist_field.dtype, env.dist_field[2, 3, 2]) == (np.float32, 3)
    assert env._action_vectors[EAST].tolist() == [1, 0, 0]
    state = env.reset()
    assert (state.dtype, state.tolist()) == (np.int32, [[0, 2, 2, 0], [0, 6, 2, 0]])
    bare = build(obstacle_cells=None, seed=None).get_config()
    assert (bare.obstacle_cells, bare.seed) == (None, None)


def test_the_horizon_ends_the_live_episode_only(build):
    env = build(1, max_num_steps=2, alpha=1e-9)
    env.reset()[:] = 3  # What a caller does with a state stays with the caller.
    state, reward, done, info = env.step(np.int64(EAST))
    assert (state.tolist(), reward, done) == ([[1, 2, 2, 0]], -1, False)
    assert info == {"num_collisions": 0, "num_vehicle_collisions": 0, "success": False}
    for _ in range(3):
        assert not env.simulate(state, EAST - 8)[2]
    assert state.tolist() == [[1, 2, 2, 0]]
    state[:] = 3
    state, _, done, info = env.step(EAST)
    assert (state.tolist(), done, info["max_steps_reached"]) == ([[2, 2, 2, 0]], True, True)
    env.reset()
    assert not env.step(EAST)[2]


def test_a_seed_fixes_the_episode_however_long_the_planner_thinks(build):
    def episode(env, num_simulations):
        state, states = env.reset(), []
        for _ in range(8):
            for _ in range(num_simulations):
                env.simulate(state, 0)
            states.append(env.step(0)[0].tolist())
        return states

    copied = pickle.loads(pickle.dumps(build()))  # As a pool of workers would.
    assert episode(build(), 0) == episode(copied, 5) != episode(build(seed=1), 0)


def test_a_joint_action_may_outgrow_64_bits(build):
    cells = [[x, y, 0] for x in range(7) for y in range(2)]
    team = {"start_positions": cells, "goal_positions": [[x, y, 1] for x, y, _ in cells]}
    env = build(**team, change_altitude=True, alpha=1e-9)
    assert env.num_actions == 26**14 > 2**64
    assert env.simulate(env.reset(), env._encode_action(np.full(14, 13)))[3]["success"]


def test_misuse_is_named(build):
    env = build(1)
    with pytest.raises(InputError, match=r"call reset\(\)"):
        env.step(0)
    for state, action, message in [
        ([[0, 10, 2, 0]], 0, "off the grid"),
        ([[-1, 0, 2, 0]], 0, "off the grid"),
        ([[0.5, 0, 2, 0]], 0, "whole numbers"),
        ([0, 0, 2, 0], 0, "1 rows"),
        ([[0, 0, 2, 0]], [1], "one integer"),
    ]:
        with pytest.raises(InputError, match=message):
            env.simulate(state, action)


def test_show_draws_the_path_flown(build, monkeypatch):
    shown = []
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: shown.extend(pyplot.gcf().axes))
    env = build(1, alpha=1e-9)
    env.reset()
    env.step(EAST)
    env.show()
    pyplot.close()
    assert [[1, 2]] in [line.get_xydata().tolist() for line in shown[0].lines]


def test_a_generator_of_the_users_seeds_it_and_unseeded_copies_differ(build):
    saved = pickle.dumps(build(1, seed=None, alpha=50))

    def path(seed):
        env = pickle.loads(saved)
        if seed is not None:
            env.rng = np.random.default_rng(seed)
        start = env.reset()
        draws = [env.simulate(start, EAST)[0] for _ in range(12)]
        return np.array(draws).tobytes(), np.array([env.step(EAST)[0] for _ in range(12)]).tobytes()

    assert path(1) == path(1)
    for one, other in ((1, 2), (None, None)):
        assert all(a != b for a, b in zip(path(one), path(other), strict=True))
