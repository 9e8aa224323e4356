"""What the controller is shown, and what it makes of it."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxswarm.envs.defense import Defense, arrays, estimates, observations, rules, scenario
from jaxswarm.envs.defense.tracks import Tracks

ENV = Defense.create(num_drones=50, num_slots=52)
HOLD = jnp.full(4, 52)
NUM_STEPS = 80


@jax.jit
def watch(key):
    """The state and observation after NUM_STEPS steps without a shot."""
    keys = jax.random.split(key, NUM_STEPS + 1)
    state, _ = ENV.reset(keys[0])
    state, _ = jax.lax.scan(lambda s, key: (ENV.step(key, s, HOLD)[0], None), state, keys[1:])
    return state, observations.observe(ENV, state)


@pytest.fixture(scope="module")
def watched():
    return jax.vmap(watch)(jax.random.split(jax.random.key(0), 100))


def test_nothing_hidden_reaches_the_noisy_observation(watched):
    """Two swarms that differ in all that is hidden, but are detected alike, look the same."""
    one, other = (jax.tree.map(lambda leaf, i=i: leaf[i], watched[0].swarm) for i in (0, 1))
    other = other.replace(payload_reported=one.payload_reported, body_reported=one.body_reported)

    @jax.jit
    def shown(env, swarm):
        def error(time):  # Exact in float32, since both paths are rounded to a grid.
            return on_grid(one).position(time) - on_grid(swarm).position(time) + time % 3 / 4

        def advance(state, time):
            new = rules.transition(state, env.effectors.T, jnp.arange(4), jnp.ones(4), error(time))
            ts = env.time_step(new, env.outcome(state, new))
            return new, (ts.obs, ts.action_mask)

        state = rules.initial_state(swarm.replace(paths=on_grid(swarm)), 4, error(0))
        return jax.lax.scan(advance, state, jnp.arange(1, 30))[1]

    def on_grid(swarm):
        return jax.tree.map(lambda x: (jnp.round(x * 64) / 64).astype(x.dtype), swarm.paths)

    for name in ("zone", "cost", "noise", "payload"):
        assert (getattr(one, name) != getattr(other, name)).any()
    chex.assert_trees_all_equal(shown(ENV, one), shown(ENV, other))
    published = ENV.replace(observation="published")
    assert (shown(published, one)[0].payload != shown(published, other)[0].payload).any()


def test_a_noisy_slot_says_nothing_about_the_goal(watched):
    zone = np.asarray(watched[0].swarm.zone)[:, :50]
    assert (np.sort(zone) == np.repeat(range(4), [12, 12, 12, 14])).all()
    assert abs(zone.mean(0) - zone.mean()).max() < 0.45  # 4 standard errors


def test_padding_shows_nothing(watched):
    obs = watched[1]
    for leaf in (*obs.tracks.detections, obs.payload_reported, obs.body_reported, obs.active):
        assert not leaf[..., 50:].any()


def test_estimates_are_close_to_the_hidden_truth(watched):
    @jax.jit
    @jax.vmap
    def compare(state, obs):
        swarm, tracks = state.swarm, obs.tracks
        truth = swarm.paths.position(state.time)
        body = jnp.searchsorted(ENV.body_noise, swarm.noise)
        rate = estimates.hit_rate(ENV, obs, tracks.variance, NUM_STEPS / 2)
        factor = ENV.payload_costs[swarm.payload]
        cost = jnp.where(swarm.zone == 3, 1, ENV.zones[:, 3][swarm.zone] * factor)
        obs = obs.replace(payload=swarm.payload)
        guess, _ = estimates.cost_and_distance(ENV, obs, truth)
        return {
            "fit": arrays.norm(tracks.position - truth) / swarm.noise,
            "turned": tracks.turned == (state.time > swarm.paths.corner_time),
            "rate": abs(rate - jnp.array([0.413, 0.133, 0.063])[body]),
            "cost": abs(jnp.log(guess / cost)),
            "late": state.time > swarm.paths.corner_time + 20,
            "early": state.time < swarm.paths.corner_time,
        }

    found = {k: np.asarray(v)[watched[1].active] for k, v in compare(*watched).items()}
    assert found["fit"].mean() < 0.8  # A detection alone: 1.6.
    assert found["turned"].mean() > 0.85
    assert found["rate"].mean() < 0.005
    # Only the last leg points at the goal.
    assert found["cost"][found["late"]].mean() < 0.6 * found["cost"][found["early"]].mean()


def test_shot_quality_foretells_hits(watched):
    @jax.jit
    @jax.vmap
    def shots(state, obs):
        sight = obs.tracks.detections[-1] - ENV.effectors[0, :, None]
        error = obs.tracks.detections[-1] - state.swarm.paths.position(state.time)
        miss = arrays.norm(jnp.cross(error, sight, axis=0)) / arrays.norm(sight)
        return estimates.shot_quality(ENV, obs)[0], rules.hit_probability(miss)

    quality, chance = (np.asarray(x)[watched[1].active] for x in shots(*watched))
    assert chance[quality > 0].mean() > 4 * chance[quality < -1].mean()


def test_a_track_is_the_least_squares_line_through_its_detections():
    points = np.random.default_rng(0).normal(size=(6, 3)) + np.arange(6)[:, None]
    status = jnp.zeros(1, jnp.int8)
    tracks = Tracks.start(jnp.asarray(points[0, :, None]), status)
    for time in range(1, 6):
        tracks = jax.jit(Tracks.update)(tracks, points[time, :, None], status, time)
    slope, last = np.polyfit(np.arange(-5, 1), points, 1)
    np.testing.assert_allclose([tracks.velocity[:, 0], tracks.position[:, 0]], [slope, last], 1e-4)
    assert tracks.variance[0] == pytest.approx((np.diff(points, 2, 0) ** 2).mean() / 6, 1e-4)


def test_swarms_follow_their_distributions(watched):
    swarm = jax.tree.map(np.asarray, watched[0].swarm)
    real = np.s_[..., :50]
    body = np.searchsorted(ENV.body_noise, swarm.noise)
    speed = np.linalg.norm(swarm.paths.strides[:, 0], axis=1) / scenario.STEP_TIME
    assert np.bincount(np.rint(speed[real] / 10).astype(int).ravel())[1:] / 5000 == pytest.approx(
        np.asarray(ENV.speed_probs), abs=0.025
    )
    for true, reported, probs, reports in [
        (swarm.payload, swarm.payload_reported, ENV.payload_probs, ENV.payload_reports),
        (body, swarm.body_reported, ENV.body_probs, ENV.body_reports),
    ]:
        joint = np.bincount((3 * true + reported)[real].ravel()).reshape(3, 3) / 5000
        np.testing.assert_allclose(joint, probs[:, None] * reports, atol=0.025)
    for zone, (x, y, radius, _) in enumerate(np.asarray(ENV.zones)):
        goals = swarm.paths.goal.transpose(0, 2, 1)[swarm.zone == zone]
        area = ((goals - [x, y, 0]) ** 2).sum(1) / radius**2
        assert area.max() <= 1.0001 and area.mean() == pytest.approx(0.5, abs=0.03)
    assert swarm.paths.arrival_time[real].mean() == pytest.approx(141.3, abs=4)
