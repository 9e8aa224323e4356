import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from recharge.worlds import KEY, place, play, step

import jaxswarm
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON
from jaxswarm.envs.recharge import rules

# One shape for most cases, so that `step` compiles once. Unused entities are dead.
ENV = jaxswarm.make("recharge", num_chargers=2, num_clients=2)
HERE, FAR, BASE = (0.5, 0), (-0.9, 0), (0, 0)


def test_thrusts_turn_anticlockwise_from_x():
    angles = np.radians(45 * np.arange(8))
    np.testing.assert_allclose(rules.thrusts(2)[1:].T, [np.cos(angles), np.sin(angles)], atol=1e-7)
    assert not rules.thrusts(2)[0].any()


def test_a_charger_keeps_some_velocity_and_pays_for_thrust():
    state, ts = step(ENV, place([HERE, HERE], 2, [FAR, FAR], 1, velocity=(0.04, 0)), 3, 0)
    np.testing.assert_allclose(state.chargers.position, [(0.53, 0.0125), (0.53, 0)], atol=1e-6)
    assert state.chargers.energy.tolist() == approx([1.996, 1.998])
    assert ts.terms["move"].tolist() == [-1, 0]


def test_a_wall_stops_only_the_motion_into_it():
    state, _ = step(ENV, place([(0.99, 0), HERE], 2, [FAR, FAR], 1, velocity=0.04), 0, 0)
    assert state.chargers.position[0].tolist() == approx([1, 0.03])
    assert state.chargers.velocity[0].tolist() == approx([0, 0.03])


def test_the_base_refills_up_to_the_capacity():
    state, _ = step(ENV, place([BASE, BASE], [1, 2.95], [FAR, FAR], 1), 0, 0)
    assert state.chargers.energy.tolist() == approx([1.148, 3])


def test_the_base_saves_a_charger_that_arrives_empty_but_revives_none():
    state, _ = step(ENV, place([BASE, BASE], [0.001, 0], [FAR, FAR], 1), 0, 0)
    assert state.chargers.energy.tolist() == approx([0.15, 0])


def test_one_charger_on_a_client():
    state, ts = step(ENV, place([HERE, FAR], [2, 0], [HERE, FAR], [0.5, 0]), 0, 0)
    assert state.chargers.energy[0] == approx(1.918)
    assert state.clients.battery[0] == approx(0.562)
    assert ts.terms["needed"].tolist() == approx([0.072, 0])


def test_two_chargers_share_what_a_client_can_take():
    state, ts = step(ENV, place([HERE, HERE], 2, [HERE, FAR], [0.9, 0]), 0, 0)
    assert state.chargers.energy.tolist() == approx([1.998 - 1 / 18] * 2)
    assert state.clients.battery[0] == approx(0.99)
    assert not ts.terms["needed"].any()


def test_need_is_shared_by_offer_and_the_floor_limits_an_offer():
    state, ts = step(ENV, place([HERE, HERE], [2, 0.172], [HERE, FAR], [0.75, 0]), 0, 0)
    assert state.chargers.energy[1] == approx(0.15)
    assert ts.terms["needed"].tolist() == approx([0.04, 0.01], abs=1e-6)


@pytest.mark.parametrize(
    ("battery", "after"),
    [([0.5, 0.3], [0.49, 0.362]), ([0.3, 0.3], [0.362, 0.29]), ([0, 0.3], [0, 0.362])],
)
def test_the_lowest_living_client_in_range_is_served(battery, after):
    state, _ = step(ENV, place([HERE, FAR], [2, 0], [HERE, (0.6, 0)], battery), 0, 0)
    assert state.clients.battery.tolist() == approx(after)


def test_the_transfer_radius_is_inclusive():
    env = ENV.replace(transfer_radius=jnp.float32(0.125))
    _, ts = step(env, place([(0.625, 0), (0.626, 0)], 2, [HERE, FAR], 0.5), 0, 0)
    assert ts.terms["transfer"].tolist() == approx([0.072, 0])


def test_the_dead_stay_put_and_still_get_team_terms():
    state, ts = step(ENV, place([HERE, HERE], [0.003, 0], [FAR, FAR], [0.015, 1]), 1, 1)
    assert ts.terms["charger_loss"].tolist() == [-1, 0]
    assert ts.acted.tolist() == [True, False]
    later, ts = step(ENV, state, 1, 1)
    np.testing.assert_array_equal(later.chargers.position, state.chargers.position)
    assert not later.chargers.velocity.any()
    assert ts.reward.tolist() == [-0.5, -0.5]
    assert not ts.done and (ts.stream == GOES_ON).all()
    assert not ts.potential.any() and not ts.terms["proximity"].any()
    assert ts.metrics["charger_losses"] == 2


@pytest.mark.parametrize(("battery", "stream"), [(0.005, ENDS), (0.5, BOOTSTRAPS)])
def test_the_last_step_truncates_unless_every_client_is_dead(battery, stream):
    state = place([HERE, HERE], 2, [FAR, FAR], battery).replace(time=jnp.int32(999))
    _, ts = step(ENV, state, 0, 0)
    assert (ts.terminated, ts.truncated) == (stream == ENDS, stream == BOOTSTRAPS)
    assert (ts.stream == stream).all()
    assert ts.potential.any() == ts.truncated


def test_unattended_clients_die_on_time():
    states, _ = play(ENV, ENV.baselines["idle"](ENV), KEY, 200)
    expected = np.ceil(states.clients.battery[0] / states.clients.drain[0])
    np.testing.assert_allclose(states.clients.alive.sum(0), expected, atol=1)


@jax.jit
def wander(env, key, coast_share):
    """The energy before and after each of 150 random steps, and its flows."""

    def advance(fleet, key):
        coast_key, thrust_key = jax.random.split(key)
        thrust = jax.random.randint(thrust_key, (env.num_chargers,), 1, env.num_actions)
        action = thrust * ~jax.random.bernoulli(coast_key, coast_share, thrust.shape)
        chargers, clients, flows = rules.transition(env, *fleet, action)
        return (chargers, clients), (fleet, (chargers, clients), flows)

    keys = jax.random.split(key, 151)
    state, _ = env.reset(keys[0])
    return jax.lax.scan(advance, (state.chargers, state.clients), keys[1:])[1]


@given(
    seed=st.integers(0, 2**31 - 1),
    coast_share=st.floats(0, 1),
    # Clients this near the base make even random chargers meet them, and each other.
    settings=st.fixed_dictionaries(
        {
            "ring": st.tuples(st.just(0.0), st.floats(0, 0.3)),
            "capacity": st.floats(0.1, 5),
            "efficiency": st.floats(0.1, 1),
            "drain": st.floats(0.001, 0.1),
            "hover_cost": st.floats(0, 0.05),
            "refill_rate": st.floats(0.001, 0.5),
            "transfer_rate": st.floats(0, 1),
            "transfer_floor": st.floats(0, 0.3),
        }
    ),
)
def test_energy_is_conserved_and_stays_in_bounds(seed, coast_share, settings):
    env = jaxswarm.make("recharge", num_chargers=3, num_clients=5, **settings)
    before, after, flows = jax.device_get(wander(env, jax.random.key(seed), coast_share))
    stored = [fleet[0].energy.sum(1) + fleet[1].battery.sum(1) for fleet in (before, after)]
    given, efficiency = flows.given.sum(1), settings["efficiency"]
    spent = flows.flight.sum(1) + flows.drained.sum(1) + (1 - efficiency) * given
    change = flows.refill.sum(1) - spent
    np.testing.assert_allclose(stored[1] - stored[0], change, atol=1e-5)
    assert stored[1][-1] - stored[0][0] == approx(change.sum(), abs=1e-3)
    np.testing.assert_allclose(flows.received.sum(1), efficiency * given, atol=1e-5)
    assert (flows.needed <= efficiency * flows.given + 1e-6).all()
    assert all((flow >= 0).all() for flow in jax.tree.leaves(flows))
    assert ((after[0].energy >= 0) & (after[0].energy <= env.capacity)).all()
    assert ((after[1].battery >= 0) & (after[1].battery <= 1)).all()
    assert not any((new.alive & ~old.alive).any() for old, new in zip(before, after, strict=True))
