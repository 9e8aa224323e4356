import functools
import itertools

import jax
import numpy as np
import pytest
from navigation.scenarios import custom, public

import jaxswarm
from jaxswarm.envs.navigation import rules
from jaxswarm.planning.exact import optimal, optimal_value


@pytest.mark.parametrize(("num_drones", "value"), [(1, 71.8753), (2, 140.8830)])
def test_benchmark_optima(num_drones, value):
    env = jaxswarm.make("navigation", num_drones=num_drones)
    assert optimal_value(env) == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("example_config", 141.5416), ("flat_empty", 87.8975), ("null_obstacles_3d", 76.7385)],
)
def test_other_known_optima(name, value):
    assert optimal_value(public(name)) == pytest.approx(value, abs=1e-3)


def expectimax(env):
    """The optimum by listing every joint action and joint move."""
    scenario = env.scenario
    moves = np.array(list(itertools.product(range(env.num_actions), repeat=env.num_agents)))
    start = rules.initial_state(scenario)

    @jax.jit
    def expand(cell):
        state = start.replace(cell=cell, reached=cell == scenario.goal_cells)
        tables = rules.move_probabilities(scenario, cell[:, None], np.arange(env.num_actions))
        new, outcome = jax.vmap(rules.transition, (None, None, 0))(scenario, state, moves)
        return functools.reduce(jax.numpy.kron, tables), new.cell, new.terminated, outcome.reward

    @functools.cache
    def value(cell, steps):
        joint, cells, ended, worth = map(np.array, expand(np.array(cell)))
        if steps > 1:
            for move in np.flatnonzero(joint.any(0) & ~ended):
                worth[move] += discount * value(tuple(cells[move]), steps - 1)
        return (joint @ worth).max()

    discount = float(env.discount)
    return value(tuple(np.asarray(start.cell)), int(scenario.max_num_steps))


@pytest.fixture(scope="module")
def crowded():
    """Three drones, one already home, and so little time that the clock changes their moves."""
    starts, goals = [(0, 0, 0), (2, 1, 0), (0, 2, 0)], [(2, 2, 0), (0, 0, 0), (0, 2, 0)]
    return custom(starts, goals, [(1, 1, 0)], grid_size=(3, 3, 1), max_num_steps=3, alpha=0.2)


def test_three_drones_agree_with_expectimax(crowded):
    assert optimal_value(crowded) == pytest.approx(expectimax(crowded), abs=1e-3)


def test_the_policy_earns_its_value(crowded):
    episodes = jaxswarm.evaluate(crowded, optimal(crowded), jax.random.key(0), 4000)
    returns = episodes["discounted_return"]
    error = returns.std() / np.sqrt(len(returns))
    assert returns.mean() == pytest.approx(optimal_value(crowded), abs=4 * error)


def test_the_policy_reads_the_clock():
    env = custom([(0, 0, 0)], [(2, 0, 0)], grid_size=(3, 1, 1), max_num_steps=5)
    policy, state = optimal(env), rules.initial_state(env.scenario)
    assert policy.q_values(state.replace(time=state.time + 3)).max() > 50
    assert policy.q_values(state.replace(time=state.time + 4)).max() == pytest.approx(-1)


def team(size):
    return [[(x, y, 0) for x in range(size)] for y in (0, 1)]


@pytest.mark.parametrize(
    ("size", "changes", "message"),
    [
        (4, {}, "100,000,000 joint states"),
        (200, {"grid_size": (200, 50, 1)}, "about 1e800 joint states"),
        (1, {"grid_size": (300, 300, 1)}, "cells for one drone"),
        (3, {"grid_size": (5, 5, 3), "change_altitude": True}, "states × joint actions"),
        (3, {"max_num_steps": 1000}, "states × max_num_steps"),
    ],
)
def test_large_scenarios_are_refused(size, changes, message):
    with pytest.raises(jaxswarm.InputError, match=f"{message}, and the limit is"):
        optimal(custom(*team(size), **changes))


def test_other_tasks_are_refused():
    with pytest.raises(jaxswarm.InputError, match="navigation only"):
        optimal(jaxswarm.make("recharge"))
