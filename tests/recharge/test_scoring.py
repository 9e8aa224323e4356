import math

import numpy as np
import pytest
from pytest import approx
from recharge.worlds import KEY, place, play, step

import jaxswarm
from jaxswarm.envs.recharge import scoring

PAIR = {"num_chargers": 2, "num_clients": 2}
ENV = jaxswarm.make("recharge", **PAIR)


@pytest.mark.parametrize(
    ("settings", "reward", "potential_weight"),
    [
        ({}, [0.05 - 0.5, -1 - 0.5], 6),
        ({"weights": {"client_loss": 0, "potential": "2"}}, [0.05, -1], 2),
        ({"reward": "lazy"}, [0.025 + 0.072 - 0.005 * 0.1, 0.025 - 5 - 0.05], 0),
    ],
)
def test_the_reward_weighs_the_terms_and_leaves_the_potential_apart(
    settings, reward, potential_weight
):
    env = jaxswarm.make("recharge", **PAIR, **settings)
    state = place([(0.4, 0), (0, 0.5)], [2, 0.003], [(0.5, 0), (-0.9, 0)], [0.75, 0.005])
    _, ts = step(env, state, 0, 1)
    assert ts.reward.tolist() == approx(reward, abs=1e-6)
    assert ts.potential.tolist() == approx([potential_weight * (1 - 0.1 / math.sqrt(8)), 0])
    assert ts.metrics["task_return"] == approx(sum(reward))


@pytest.mark.parametrize(
    ("energy", "battery", "distance"),
    [
        (0.9, [0.9, 0.5], 0.3),  # The base.
        (2.0, [0.9, 0.5], 1.2),  # The client in need, though the other is nearer.
        (2.0, [0.9, 0.9], 0.2),  # The nearest.
        (2.0, [0.0, 0.9], 1.2),  # The nearest that lives.
    ],
)
def test_the_potential_points_where_a_charger_is_wanted(energy, battery, distance):
    state = place([(0.3, 0)] * 2, energy, [(0.5, 0), (-0.9, 0)], battery)
    assert scoring.potential(ENV, state)[0] == approx(1 - distance / math.sqrt(8))


def test_shaping_telescopes():
    _, ts = play(ENV, ENV.baselines["nearest"](ENV), KEY, 200)
    potential, gamma = np.asarray(ts.potential, float), ENV.discount
    shaping = gamma * potential[1:] - potential[:-1]
    assert np.ptp(potential) > 1
    assert gamma ** np.arange(200) @ shaping == approx(gamma**200 * potential[-1] - potential[0])


def test_a_cycle_needs_a_delivery_and_counts_once():
    state = place([(0, 0)] * 2, 1, [(0.9, 0)] * 2, 1)
    state = state.replace(tally=state.tally.replace(since_cycle=np.float32([0.25, 0.24])))
    for _ in range(2):
        state, ts = step(ENV, state, 0, 0)
        assert ts.metrics["cycles"] == 0.5


def test_refilling_and_transferring_are_not_idling():
    clients = [(0.9, 0)] * 2
    _, busy = step(ENV, place([(0, 0), (0.9, 0)], 1, clients, 0.5), 0, 0)
    _, resting = step(ENV, place([(0, 0), (0.5, 0)], 3, clients, 0.5), 0, 0)
    assert (busy.metrics["idle_fraction"], resting.metrics["idle_fraction"]) == (0, 1)
    assert busy.metrics["base_fraction"] == 0.5


def test_the_terms_for_recipes():
    state = place([(0, 0), (0.5, 0)], [1, 0.1], [(-0.9, 0)] * 2, [0.51, 0])
    terms = step(ENV, state, 0, 0)[1].terms
    assert terms["shortfall"].tolist() == approx([-(0.25 + 1) / 2] * 2)
    assert terms["refill"].tolist() == approx([0.15, 0])
    assert terms["stranded"].tolist() == approx([0, -0.5])
