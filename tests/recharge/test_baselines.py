"""The scripts against an independent float64 simulator of the same rules."""

import jax.numpy as jnp
import pytest
from pytest import approx
from recharge.worlds import KEY, place

import jaxswarm
from jaxswarm.envs.recharge.baselines import FREE, REFUEL

# Each metric with its absolute tolerance, then the simulator's means in that order.
TOLERANCES = {
    "client_survival": 0.025,
    "uptime": 0.02,
    "delivered": 1.5,
    "cycles": 0.3,
    "idle_fraction": 0.02,
    "length": 8,
    "task_return": 1.0,
}
REFERENCE = [
    (1, 1, "nearest", (1, 1, 7.91, 12.8, 0.46, 1000, 4.7)),
    (2, 4, "idle", (0, 0.081, 0, 0, 1, 100, -4)),
    (2, 4, "random", (0, 0.084, 0.12, 0, 0.11, 110, -3.9)),
    (2, 4, "nearest", (0.774, 0.844, 32.3, 12.8, 0.14, 1000, 20.1)),
    (2, 4, "earliest_deadline", (0.787, 0.858, 32.9, 12.5, 0.12, 999, 21.0)),
    (4, 12, "lowest_battery", (0.760, 0.831, 75.2, 10.9, 0.06, 1000, 48.1)),
]


@pytest.mark.parametrize(("num_chargers", "num_clients", "name", "means"), REFERENCE)
def test_scores_match_the_reference(num_chargers, num_clients, name, means):
    env = jaxswarm.make("recharge", num_chargers=num_chargers, num_clients=num_clients)
    episodes = jaxswarm.evaluate(env, env.baselines[name](env), KEY, 500, batch_size=500)
    for (metric, tolerance), mean in zip(TOLERANCES.items(), means, strict=True):
        assert episodes[metric].mean() == approx(mean, abs=tolerance), metric


def goals(name, state, before=(FREE, FREE)):
    env = jaxswarm.make("recharge")
    return env.baselines[name](env).act(KEY, jnp.array(before), state, None)[0].tolist()


CLIENTS = [(0.5, 0), (0.9, 0), (0, 0.7), (0, -0.6)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("nearest", [0, 3]), ("lowest_battery", [1, 3]), ("earliest_deadline", [2, 3])],
)
def test_chargers_claim_different_clients_in_their_schedulers_order(name, expected):
    # Client 1 is the lowest, but dies before anyone can come. Client 2 drains fastest.
    drain = [0.01, 0.01, 0.02, 0.01]
    state = place([(0, 0)] * 2, 3, CLIENTS, [0.5, 0.05, 0.4, 0.3], drain=drain)
    assert goals(name, state) == expected


def test_goals_end_when_met_and_give_way_to_the_reserve():
    state = place([(0.5, 0)] * 2, [2, 0.22], CLIENTS, [0.96, 0.7, 0.7, 0.7])
    assert goals("nearest", state, before=(0, 1)) == [FREE, REFUEL]
    state = place([(0, 0)] * 2, [2.8, 2.9], CLIENTS, 0.7)
    assert goals("nearest", state, before=(REFUEL, REFUEL)) == [REFUEL, FREE]
