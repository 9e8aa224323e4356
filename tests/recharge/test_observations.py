import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx
from recharge.worlds import place

import jaxswarm
from jaxswarm.envs.recharge import observations

CHARGERS = [(0.1, 0), (0.1, 0.8), (0.4, 0)]
CLIENTS = [(-0.8, 0), (0.1, 0.2), (0.2, 0), (0.1, -0.5)]
STATE = place(CHARGERS, [3, 1.5, 0], CLIENTS, [0.9, 0, 0.4, 0.6], velocity=(0.025, 0))


def make(**settings):
    return jaxswarm.make("recharge", num_chargers=3, num_clients=4, **settings)


@jax.jit
def encode(env, state):
    obs = observations.observe(env, state)
    return {name: encoder(env, obs) for name, encoder in env.encoders.items()}


OWN = [0.1, 0, 0.5, 0, 1, 1, 1]
NEAR = [0.1, 0, 0.1, 0.4, 1, 1, 1]
MIDDLE = [0, -0.5, 0.5, 0.6, 1, 0, 1]
FAR = [-0.9, 0, 0.9, 0.9, 1, 0, 1]
OTHER = [0, 0.8, 0.5, 0, 0.5, 1]
NO_CLIENT, NO_OTHER = [0] * 7, [0] * 6


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, OWN + NEAR + MIDDLE + FAR + NO_CLIENT + OTHER + NO_OTHER),
        ({"sensing_radius": 0.6}, OWN + NEAR + MIDDLE + 2 * NO_CLIENT + 2 * NO_OTHER),
        ({"num_nearest": 1}, OWN + NEAR + OTHER),
        ({"num_nearest": 5}, OWN + NEAR + MIDDLE + FAR + 2 * NO_CLIENT + OTHER + 4 * NO_OTHER),
    ],
)
def test_the_flat_vector_lists_what_is_seen_nearest_first(settings, expected):
    vector = encode(make(**settings), STATE)["flat"].vector
    assert vector[0].tolist() == approx(expected, abs=1e-6)
    assert not vector[2].any(), "a dead charger sees zeros"


def test_a_moving_clients_entry_ends_with_its_velocity():
    state = STATE.replace(clients=STATE.clients.replace(velocity=jnp.full((4, 2), 0.005)))
    vector = encode(make(moving_clients=True), state)["flat"].vector
    assert vector[0, 7:16].tolist() == approx([*NEAR, 0.1, 0.1])


def test_nothing_beyond_the_sensing_radius_reaches_the_observation():
    env = make(sensing_radius=0.6)
    clients = [(-0.7, 0.3), *CLIENTS[1:]]
    changed = place(CHARGERS, [3, 1, 0], clients, [0.2, 0, 0.4, 0.6], velocity=(0.025, 0))

    def first_row(state):
        return jax.tree.map(lambda x: x[0], (observations.observe(env, state), encode(env, state)))

    chex.assert_trees_all_equal(first_row(STATE), first_row(changed))


def test_the_global_state_lists_every_entity_by_index():
    values = make().global_state(STATE)
    assert values.shape == (3 * 6 + 4 * 5,)
    assert values[6:12].tolist() == approx([0.1, 0.8, 0.5, 0, 0.5, 1])
    assert values[-5:].tolist() == approx([0.1, -0.5, 0.6, 1, 1])


def test_the_set_holds_the_base_and_the_living_clients_with_the_moves_towards_them():
    features = encode(make(), STATE)["entities"]
    assert features.entity_mask.tolist() == [[1, 1, 0, 1, 1], [1, 1, 0, 1, 1], [0] * 5]
    # The first charger would glide to (0.175, 0), near enough to the third client to coast.
    best = features.bearings[0].argmax(-1)
    assert best[np.array([0, 1, 4])].tolist() == [5, 5, 7]
    assert features.bearings[0, 3].max() == approx(0, abs=1e-5)


def test_turning_the_world_turns_only_the_bearings():
    def turn(leaf):
        return leaf @ np.float32([[0, 1], [-1, 0]]) if leaf.ndim == 2 else leaf

    features, turned = (encode(make(), s)["entities"] for s in (STATE, jax.tree.map(turn, STATE)))
    bearings = features.bearings[..., np.array([0, 7, 8, 1, 2, 3, 4, 5, 6])]
    chex.assert_trees_all_close(turned, features.replace(bearings=bearings), atol=1e-5)
