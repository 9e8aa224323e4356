import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from navigation.scenarios import custom

import jaxswarm
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON
from jaxswarm.envs.navigation import rules
from jaxswarm.testing import check_contract

KEY = jax.random.key(0)
WEST, SOUTH, NORTH, EAST, NORTH_EAST = 1, 3, 4, 6, 7
FAR = [(9, 9, 0), (9, 8, 0), (9, 7, 0)]


def flat(starts, goals=FAR, obstacles=(), **changes):
    """A level on which nothing slips."""
    starts = [(x, y, 0) for x, y in starts]
    return custom(starts, goals[: len(starts)], obstacles, alpha=1e-20, **changes)


def play(env, *actions):
    state, ts = env.reset(KEY)
    for action in actions:
        state, ts = env.step(KEY, state, jnp.array(action))
    return env.scenario.positions(state.cell)[:, :2].tolist(), ts


def test_moves_are_numbered_as_in_the_original():
    planar, spatial = (flat([(0, 0)], change_altitude=c).scenario.moves for c in (False, True))
    assert planar[[0, EAST, NORTH]].tolist() == [[-1, -1, 0], [1, 0, 0], [0, 1, 0]]
    assert spatial[[12, 13, 21]].tolist() == [[0, 0, -1], [0, 0, 1], [1, 0, 0]]
    assert (len(planar), len(spatial)) == (8, 26)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_positions_of_any_integer_type_give_the_same_cell(dtype):
    assert jaxswarm.make("navigation").scenario.cells(np.array([9, 4, 2], dtype)) == 472


@pytest.mark.parametrize(
    ("starts", "action", "ends", "collisions"),
    [
        pytest.param([(1, 1), (2, 1)], [EAST, WEST], [[2, 1], [1, 1]], 0, id="swap"),
        pytest.param([(1, 1), (2, 1)], [EAST, EAST], [[2, 1], [3, 1]], 0, id="follow"),
        pytest.param([(1, 1), (3, 1)], [EAST, WEST], [[2, 1], [2, 1]], 2, id="meet"),
        pytest.param([(4, 5), (1, 1)], [NORTH_EAST, EAST], [[5, 6], [2, 1]], 0, id="cut a corner"),
        pytest.param([(4, 5), (6, 5)], [EAST, WEST], [[4, 5], [6, 5]], 2, id="both bounce"),
        pytest.param([(4, 5), (3, 5)], [EAST, EAST], [[4, 5], [4, 5]], 3, id="bounce on follower"),
    ],
)
def test_collisions(starts, action, ends, collisions):
    positions, ts = play(flat(starts, obstacles=[(5, 5, 0)]), action)
    assert positions == ends
    assert ts.reward.tolist() == [-2 - 50 * collisions] * 2
    assert ts.terms["collisions"][0] == collisions
    assert ts.terminated == ts.metrics["collision"] == (collisions > 0)
    assert ts.metrics["success"] == 0


def test_an_arrived_drone_stays_pays_and_is_solid():
    env = flat([(8, 9), (7, 9)])
    _, ts = play(env, [EAST, EAST])
    assert (ts.reward[0], ts.terms["arrivals"][0], ts.stream[0]) == (98, 1, GOES_ON)
    assert ts.action_mask.sum(-1).tolist() == [1, 8]
    positions, ts = play(env, [EAST, EAST], [WEST, EAST])
    assert positions == [[9, 9], [9, 9]]
    assert (ts.reward[0], ts.acted.tolist()) == (-102, [False, True])


def test_the_last_arrival_wins_a_tie_with_the_horizon():
    _, ts = play(flat([(8, 9), (7, 8)], max_num_steps=2), [EAST, EAST], [EAST, EAST])
    assert (ts.terminated, ts.truncated, ts.stream[0], ts.potential[0]) == (True, False, ENDS, 0)
    expected = {"discounted_return": 98 + 0.98 * 98, "success": 1, "collision": 0, "length": 2}
    assert jax.tree.map(float, ts.metrics) == pytest.approx(expected)


def test_the_horizon_truncates():
    _, ts = play(flat([(1, 1), (3, 3)], max_num_steps=2), [EAST, EAST], [EAST, EAST])
    assert (ts.terminated, ts.truncated, ts.stream[0], ts.reward[0]) == (
        False,
        True,
        BOOTSTRAPS,
        -2,
    )


def test_a_team_on_its_goals_succeeds_with_one_unpaid_step():
    _, ts = play(flat([(9, 9), (9, 8)]), [WEST, WEST])
    assert (ts.terminated, ts.metrics["success"], ts.reward[0]) == (True, 1, -2)


def test_the_potential_rises_towards_the_goal():
    env = flat([(5, 9), (5, 8)])
    away, start, towards = (play(env, *a)[1].potential[0] for a in ([[WEST] * 2], [], [[EAST] * 2]))
    assert away < start < towards


def test_slip_by_hand():
    scenario = custom([(0, 0, 0)], [(9, 9, 0)], [(3, 4, 0)], alpha=5).scenario  # q = 1/2
    inward, outward = rules.move_probabilities(scenario, jnp.array(0), jnp.array([EAST, SOUTH]))
    np.testing.assert_allclose(inward * 9, [0, 0, 0, 0, 1, 0, 7, 1], atol=1e-5)
    np.testing.assert_allclose(outward * 3, [0, 0, 0, 0, 1, 0, 1, 1], atol=1e-5)


@pytest.mark.parametrize("change_altitude", [False, True])
def test_slip_draws_from_its_table_in_every_cell(change_altitude):
    settings = {"grid_size": (3, 4, 3), "change_altitude": change_altitude, "alpha": 2}
    scenario = custom([(0, 0, 0)], [(2, 2, 0)], [(1, 1, 1)], **settings).scenario
    num_moves, num_draws = len(scenario.moves), 1000
    # Actions out of range too: they count as commands off the grid.
    cell, action = jnp.mgrid[:36, -1 : num_moves + 1].reshape(2, -1)
    draw = jax.jit(jax.vmap(lambda key: rules.slip(key, scenario, cell, action)))
    moves = np.asarray(draw(jax.random.split(KEY, num_draws)))
    assert np.isin(moves, range(num_moves)).all()
    shares = (moves[..., None] == np.arange(num_moves)).mean(0)
    table = np.asarray(jax.jit(rules.move_probabilities)(scenario, cell, action))
    assert (np.abs(shares - table) <= 6 * np.sqrt(table * (1 - table) / num_draws)).all()


def test_a_sweep_of_numbers_compiles_once():
    chex.clear_trace_counter()
    run = jax.jit(chex.assert_max_traces(lambda env: env.reset(KEY)[1].potential, 1))
    first = run(flat([(1, 1)]))
    assert run(flat([(2, 2)], obstacles=[(5, 5, 0)], goal_reward=5, max_num_steps=7)) != first


def test_drones_slip_independently():
    env = custom([(2, 2, 0), (7, 7, 0)], FAR[:2], alpha=1e9)  # Never obeys.
    worlds = jaxswarm.AutoReset(env, 2000)
    _, stepped, _ = worlds.step(KEY, worlds.reset(KEY), jnp.zeros((2000, 2), jnp.int32))
    assert len(np.unique(stepped.state.cell, axis=0)) == 7 * 7


LINE = [(x, 0, 0) for x in range(40)]
EXTREMES = {
    "one cell": ([(0, 0, 0)], [(0, 0, 0)], {"grid_size": (1, 1, 1), "discount_factor": 0}),
    "crowd": (LINE, LINE[::-1], {"grid_size": (1024, 1, 1), "alpha": 1e-30, "goal_reward": 1e9}),
    "3D, all slip": (
        [(0, 0, 0), (12, 12, 12)],
        [(15, 15, 15), (0, 0, 0)],
        {"grid_size": (16, 16, 16), "change_altitude": True, "alpha": 1e30, "discount_factor": 1},
    ),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_contract_at_extreme_settings(name):
    starts, goals, changes = EXTREMES[name]
    check_contract(custom(starts, goals, max_num_steps=12, **changes), max_steps=12)


@pytest.mark.parametrize("action", [(EAST, WEST), (NORTH, SOUTH)])
def test_luck_has_no_mean_and_offsets_crashes(action):
    env = custom([(1, 1, 0), (3, 1, 0)], FAR[:2], [(1, 2, 0)])
    state, action = rules.initial_state(env.scenario), jnp.array(action)
    moves = jnp.mgrid[:8, :8].reshape(2, -1).T
    spared = jax.jit(jax.vmap(rules.crashes_spared, (None, None, None, 0)))
    chance = np.kron(*rules.move_probabilities(env.scenario, state.cell, action))
    assert chance @ spared(env.scenario, state, action, moves) == pytest.approx(0, abs=1e-6)

    keys = jax.random.split(KEY, 200)
    terms = jax.vmap(env.step, (0, None, None))(keys, state, action)[1].terms
    assert np.corrcoef(terms["luck"][:, 0], terms["collisions"][:, 0] > 0)[0, 1] < -0.5
