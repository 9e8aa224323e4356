import json

import chex
import numpy as np
import pytest
import yaml
from navigation.scenarios import benchmark_mapping, public

import jaxswarm
from jaxswarm import InputError


def make(scenario):
    return jaxswarm.make("navigation", scenario=scenario)


@pytest.mark.parametrize("num_drones", [1, 2, 3, 4])
def test_the_benchmark_is_the_published_file(num_drones):
    built_in = jaxswarm.make("navigation", num_drones=num_drones)
    chex.assert_trees_all_equal(public(f"table_{num_drones}"), built_in)


@pytest.mark.parametrize(
    ("name", "num_agents", "num_actions"),
    [
        ("crossing_4_3d", 4, 26),
        ("example_config", 2, 8),
        ("five_drones", 5, 8),
        ("flat_empty", 1, 8),
        ("null_obstacles_3d", 1, 26),
        ("open_large_4", 4, 8),
        ("pillars_large_4_3d", 4, 26),
        ("two_3d", 2, 26),
    ],
)
def test_public_files_load(name, num_agents, num_actions):
    env = public(name)
    assert (env.num_agents, env.num_actions) == (num_agents, num_actions)


def test_settings_outlive_the_file(tmp_path):
    path = tmp_path / "scenario.yaml"
    path.write_text(yaml.safe_dump(benchmark_mapping(alpha=0.3, seed=7)))
    env = make(str(path))
    path.unlink()
    assert env.settings()["scenario"]["alpha"] == 0.3
    chex.assert_trees_all_equal(make(**json.loads(json.dumps(env.settings()))), env)


@pytest.mark.parametrize(
    "changes",
    [
        {"alpha": "5e-1", "max_num_steps": "100", "change_altitude": "no"},
        {"grid_size": np.array([10, 10, 5]), "start_positions": [(0.0, "2", 2), (0, 6, 2)]},
        {"obstacle_cells": [[5, 7, 2], [5, 3, 2], [5, 7, 2]], "seed": None},
    ],
)
def test_other_spellings_give_the_same_task(changes):
    chex.assert_trees_all_equal(make(benchmark_mapping(**changes)), make(benchmark_mapping()))


def test_an_obstacle_may_stand_on_the_far_edge():
    assert make(benchmark_mapping(obstacle_cells=[[9, 0, 0]])).scenario.clearance[6, 4, 0] == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"max_num_step": 5}, "Did you mean 'max_num_steps'"),
        ({"alpha": None, "goal_reward": None}, "gives no goal_reward, alpha"),
        ({"alpha": 0}, "alpha must be above 0"),
        ({"alpha": "0,5"}, "alpha must be a number"),
        ({"step_cost": 1e39}, "step_cost must be between"),
        ({"discount_factor": 98}, "discount_factor must be between 0 and 1"),
        ({"max_num_steps": 0}, "max_num_steps must be between 1 and 1000000"),
        ({"change_altitude": "maybe"}, "change_altitude must be true or false"),
        ({"seed": "random"}, "seed must be a number"),
        ({"grid_size": [10, 10]}, "grid_size must be three numbers"),
        ({"grid_size": [10, 2000, 5]}, "y of grid_size must be between 1 and 1024"),
        ({"grid_size": [1000, 1000, 1000]}, "more than 2,097,152 cells"),
        ({"start_positions": []}, "must list 1 to 256 cells"),
        ({"start_positions": [[0, 0, 2]] * 257}, "must list 1 to 256 cells"),
        ({"start_positions": "0, 2, 2"}, "start_positions must be a list of cells"),
        ({"start_positions": [0, 2, 2]}, r"start_positions\[0\] must be three numbers"),
        ({"start_positions": [[0, 2, 2]]}, "lists 1 cells and goal_positions 2"),
        ({"start_positions": [[0, 2, 2], [0, 2, 2]]}, r"start_positions lists \[0, 2, 2\] twice"),
        ({"start_positions": [[0, 2, 2], [-1, 2, 2]]}, r"x of start_positions\[1\] must be betw"),
        ({"start_positions": [[0, 2.5, 2], [0, 6, 2]]}, "must be a whole number"),
        ({"start_positions": [[5, 3, 2], [0, 6, 2]]}, r"start_positions\[0\].*inside an obstacle"),
        ({"goal_positions": [[9, 4, 2], [5, 3, 2]]}, r"goal_positions\[1\].*inside an obstacle"),
        ({"goal_positions": [[9, 4, 2], [9, 4, 2]]}, "goal_positions lists .* twice"),
        ({"goal_positions": [[9, 4, 2], [9, 10, 2]]}, "y of goal_positions.* between 0 and 9"),
        ({"goal_positions": [[9, 4, 2], [9, 8, 3]]}, "level 3 .* change_altitude is false"),
        ({"obstacle_cells": [[0, 0, 5]]}, r"z of obstacle_cells\[0\] must be between 0 and 4"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_key_and_reason(tmp_path, changes, message):
    path = tmp_path / "bad.yaml"
    path.write_text(yaml.safe_dump(benchmark_mapping(**changes)))
    with pytest.raises(InputError, match=rf"bad\.yaml: .*{message}"):
        make(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_drones": 5}, "between 1 and 4"),
        ({"num_drones": 0}, "between 1 and 4"),
        ({"num_drones": 2, "scenario": "a.yaml"}, "not both"),
        ({"scenario": 3}, "a path or a mapping"),
    ],
)
def test_bad_keywords_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        jaxswarm.make("navigation", **settings)
