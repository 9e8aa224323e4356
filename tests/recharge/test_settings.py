import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx
from recharge.worlds import KEY, place, play, step

import jaxswarm
from jaxswarm.envs.recharge import rules, scenario
from jaxswarm.testing import check_contract


def make(**settings):
    return jaxswarm.make("recharge", **settings)


def starts(env):
    return jax.jit(jax.vmap(scenario.sample, (None, 0)))(env, jax.random.split(KEY, 2000))


@pytest.mark.parametrize(
    ("fleet", "drain"),
    [((1, 1), 0.008), ((2, 4), 0.01), ((4, 12), 0.008), ((8, 32), 0.0068), ((3, 5), 0.015)],
)
def test_the_drain_follows_the_fleet(fleet, drain):
    assert make(num_chargers=fleet[0], num_clients=fleet[1]).drain == approx(drain)


@pytest.mark.parametrize("num_dims", [2, 3])
def test_starts_are_uniform_over_their_regions(num_dims):
    state = starts(make(num_dims=num_dims, moving_clients=True))
    clients = state.clients
    for values, low, high in [
        (rules.norm(state.chargers.position) ** num_dims, 0, 0.1**num_dims),
        (rules.norm(clients.position) ** num_dims, 0.5**num_dims, 0.95**num_dims),
        (clients.battery, 0.6, 1),
        (clients.drain, 0.0075, 0.0125),
    ]:
        levels = np.linspace(0, 1, 5)
        assert np.quantile((values - low) / (high - low), levels) == approx(levels, abs=0.03)
    for vectors in (clients.position, clients.velocity):
        units = np.reshape(vectors / rules.norm(vectors)[..., None], (-1, num_dims))
        assert units.mean(0) == approx(0, abs=0.03)
        np.testing.assert_allclose(np.cov(units.T), np.eye(num_dims) / num_dims, atol=0.02)
    np.testing.assert_allclose(rules.norm(clients.velocity), 0.005, rtol=1e-4)


@pytest.mark.parametrize(
    ("curriculum", "progress", "ring"),
    [(True, 0, (0.3, 0.35)), (True, 0.25, (0.4, 0.65)), (True, 0.9, (0.5, 0.95)),
     (False, 0, (0.5, 0.95))],
)  # fmt: skip
def test_the_curriculum_widens_the_ring_over_half_a_run(curriculum, progress, ring):
    env = make(curriculum=curriculum)
    assert env.difficulty == 1
    radius = rules.norm(starts(env.at_progress(jnp.float32(progress))).clients.position)
    assert (radius.min(), radius.max()) == approx(ring, abs=0.002)


def test_moving_clients_reflect_at_walls_and_stop_when_dead():
    env = make(num_chargers=1, num_clients=2, moving_clients=True)
    state = place([(0, 0)], 3, [(0.999, 0), (0.5, 0)], [1, 0.005], client_velocity=(0.003, 0.004))
    clients = step(env, state, 0)[0].clients
    np.testing.assert_allclose(clients.position, [(0.998, 0.004), (0.503, 0.004)], atol=1e-6)
    np.testing.assert_allclose(clients.velocity, [(-0.003, 0.004), (0, 0)], atol=1e-6)


def test_three_dimensions_have_27_moves_that_a_script_can_fly():
    env = make(num_chargers=1, num_clients=1, num_dims=3)
    thrusts = rules.thrusts(3)
    assert len(np.unique(thrusts, axis=0)) == env.num_actions == 27
    assert np.linalg.norm(thrusts, axis=1) == approx([0] + [1] * 26)
    states, ts = play(env, env.baselines["nearest"](env), KEY, 300)
    assert ts.metrics["client_survival"][-1] == 1 and ts.metrics["cycles"][-1] >= 2
    distance = rules.norm(states.clients.position[0] - states.chargers.position[0])
    assert ts.potential[0] == approx(6 * (1 - distance / np.sqrt(12)))


@pytest.mark.parametrize(
    "settings",
    [
        {"num_chargers": "1", "num_clients": "1", "max_steps": "1", "num_nearest": "3",
         "reward": "lazy", "arena": "0.1", "ring": "0", "spawn_radius": "0", "retention": "0",
         "acceleration": "0.1", "transfer_radius": "0.001", "drain": "0.1", "drain_spread": "0.9"},
        {"num_chargers": 5, "num_clients": 9, "num_dims": 3, "num_nearest": 2, "max_steps": 60,
         "moving_clients": "true", "sensing_radius": "60", "arena": 100, "ring": "(0, 100)",
         "retention": 0.99, "acceleration": 100, "client_speed": 100, "capacity": 0.05,
         "efficiency": 0.001, "transfer_floor": 0, "curriculum": "on", "weights": {"move": -1e6}},
    ],
)  # fmt: skip
def test_the_contract_holds_at_extreme_settings(settings):
    check_contract(make(**settings), max_steps=60)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_chargers": 0}, "num_chargers"),
        ({"num_clients": 257}, "num_clients"),
        ({"num_dims": 4}, "num_dims"),
        ({"num_nearest": 0}, "num_nearest"),
        ({"reward": "lazzy"}, "Did you mean 'lazy'"),
        ({"weights": {"moves": 0}}, "Did you mean 'move'"),
        ({"weights": {"move": "nan"}}, "weight of move"),
        ({"weights": "move=0"}, "mapping"),
        ({"ring": (0.5, 1.5)}, "ring"),
        ({"sensing_radius": -1}, "sensing_radius"),
        ({"efficiency": 0}, "efficiency"),
        ({"retention": 1}, "retention"),
        ({"moving_clients": True, "client_speed": 0.1}, "top speed"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        make(**settings)


def test_weights_and_the_curriculum_need_no_new_compilation():
    other = make(weights={"move": 0.05, "potential": 0}, curriculum=True, drain=0.02)
    assert jax.tree.structure(other) == jax.tree.structure(make())
