"""Distances along routes, the scripts that follow them, and episodes that draw their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from navigation.scenarios import custom
from numpy.testing import assert_allclose

import jaxswarm
from jaxswarm.envs.navigation import routes, rules
from jaxswarm.envs.navigation.scenario import clearance
from jaxswarm.planning import exact

KEY = jax.random.key(0)
EAST, WEST = 6, 1
# The straight line from the top left to the top right ends in a pocket.
POCKET = ["...#...", "...#...", ".###...", ".......", "......."]


def test_a_distance_goes_round_walls():
    env = jaxswarm.make("navigation", map=POCKET, scen=[[2, 0, 4, 0]], num_drones=1, alpha=1e-9)
    assert_allclose(routes.distance(env.scenario, env.scenario.start_cells), [8], atol=0.01)


def test_a_route_takes_a_wide_door_only_if_slip_makes_the_narrow_one_risky():
    wall = [(5, y, 0) for y in range(12) if y not in (1, 6, 7, 8, 9, 10)]

    def first_move(alpha):
        env = custom([(3, 1, 0)], [(7, 1, 0)], wall, grid_size=(11, 12, 1), alpha=alpha)
        return env.scenario.moves[env.heuristic(env.reset(KEY)[0])[0].argmax()]

    assert first_move(1e-4)[0] == 1
    assert first_move(0.5)[0] < 1 == first_move(0.5)[1]


@pytest.mark.parametrize("name", ["heuristic", "paths", "pretrained"])
def test_policies_come_near_the_optimum_behind_a_wall(name):
    scen = [[2, 0, 4, 0], [6, 0, 1, 1]]
    env = jaxswarm.make("navigation", map=POCKET, scen=scen, num_drones=2)
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy(name, env), KEY, 128)
    assert episodes["discounted_return"].mean() > 0.93 * exact.optimal_value(env)


@pytest.mark.parametrize("collide", [False, True])
def test_a_swap_collides_only_if_set(collide):
    scen = [[1, 0, 3, 0], [2, 0, 0, 0]]
    env = jaxswarm.make("navigation", map=["...."], scen=scen, num_drones=2, swaps_collide=collide)
    start = rules.initial_state(env.scenario)
    state, outcome = rules.transition(env.scenario, start, jnp.array([EAST, WEST]))
    assert (state.terminated, outcome.collisions) == (collide, 2 * collide)
    follows = rules.transition(env.scenario, start, jnp.array([EAST, EAST]))[1]
    assert follows.collisions == 0


def test_paths_gives_way_in_a_corridor_where_swaps_collide():
    rows, scen = ["###.###", "......."], [[0, 1, 6, 1], [6, 1, 0, 1]]
    settings = {"num_drones": 2, "swaps_collide": True, "alpha": 1e-9}
    env = jaxswarm.make("navigation", map=rows, scen=scen, **settings)
    assert jaxswarm.evaluate(env, jaxswarm.load_policy("paths", env), KEY, 2)["success"].all()


@pytest.mark.parametrize(
    "settings", [{"map": "mixed", "grid_size": (7, 6, 2), "density": 0.3}, {"map": POCKET}]
)
def test_each_episode_draws_a_scenario_that_a_file_could_hold(settings):
    env = jaxswarm.make("navigation", num_drones=3, **settings)
    states = jax.device_get(jax.vmap(env.reset)(jax.random.split(KEY, 12))[0])
    assert len(np.unique(states.cell, axis=0)) == 12
    for index in range(12):
        scenario = env.scenario_of(jax.tree.map(lambda leaf, n=index: leaf[n], states))
        assert_allclose(scenario.clearance, clearance(np.asarray(scenario.clearance) == 0), 1e-6)
        same = jaxswarm.make("navigation", scenario=scenario.to_mapping()).scenario
        assert_allclose(scenario.prospects, same.prospects, atol=1e-3)


def test_a_task_on_generated_maps_keeps_the_contract():
    env = jaxswarm.make("navigation", map="rooms", grid_size=8, swaps_collide=True)
    jaxswarm.check_contract(env, max_steps=80)


def test_a_walled_off_goal_is_refused_unless_allowed():
    ends, wall = ([(0, 0, 0)], [(9, 0, 0)]), [(5, y, 0) for y in range(10)]
    with pytest.raises(jaxswarm.InputError, match=r"goal_positions\[0\].* cannot be reached"):
        custom(*ends, wall)
    assert custom(*ends, wall, allow_unreachable=True).settings()["scenario"]["allow_unreachable"]


def test_a_hopeless_route_still_leads_to_the_goal():
    rows = ["#" * 120, "." * 120, "#" * 120]
    env = jaxswarm.make("navigation", map=rows, scen=[[0, 1, 119, 1]], num_drones=1, alpha=2)
    corridor = env.scenario.cells([[(x, 1, 0) for x in range(120)]])
    assert (np.diff(routes.prospect(env.scenario, corridor)[0]) > 0).all()


def test_ppo_starts_out_on_the_routes():
    env = jaxswarm.make("navigation", map=POCKET, scen=[[2, 0, 4, 0]], num_drones=1)
    ppo = jaxswarm.PPO.for_task(env, {"num_envs": 2})
    untrained = jax.jit(ppo.init)(0, env).policy
    assert jaxswarm.evaluate(env, untrained, KEY, 16)["success"].mean() > 0.9
