"""Replays episodes of the original simulator, with their swarms, noise and actions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from locations import RECORDINGS

from jaxswarm.envs.defense import Defense, estimates, observations, rules
from jaxswarm.envs.defense.baselines import Classic
from jaxswarm.envs.defense.scenario import Swarm, plan_paths

pytestmark = pytest.mark.recordings

ENV = Defense.create("published")
SITES = ENV.effectors.T


@jax.jit
def start(start, via, goal, speed, cost, sigma, payload, reported, error):
    paths = plan_paths(start.T, via.T, goal.T, speed)
    zone = jnp.minimum(jnp.arange(50) // 12, 3).astype(jnp.int8)
    swarm = Swarm(jnp.int32(50), paths, zone, cost / cost.sum(), sigma, payload, reported, zone)
    state = rules.initial_state(swarm, 4, error)
    return state, view(state, state)


@jax.jit
def advance(old, action, lock_lost, draw, error):
    state = rules.turn(old, SITES, action)
    reachable = state.effectors.locked
    state = state.replace(effectors=state.effectors.replace(locked=reachable & ~lock_lost))
    miss = rules.miss_distance(state, SITES)
    state = rules.move(rules.fire(state, SITES, draw), error)
    return state, view(old, state), (reachable, miss, rules.hit_probability(miss))


def view(old, state):
    ts = ENV.time_step(state, ENV.outcome(old, state))
    return {
        "position": state.swarm.paths.position(state.time).T,
        "status": state.status,
        "status_shown": ts.obs.tracks.status[-1],
        "angles": jnp.stack([state.effectors.azimuth, state.effectors.elevation], -1),
        "locked": state.effectors.locked,
        "counter": state.effectors.counter,
        "score": estimates.threat_scores(ENV, ts.obs)[-1],
        "threats": observations.threats(ENV, ts.obs).vector[0],
        "obs": observations.published(ENV, ts.obs).vector[0],
        "classic": Classic(ENV).act(None, (), ts.obs, ts.action_mask)[1],
        "mask": ts.action_mask[0],
        "reward": ts.reward[0],
        "terminated": ts.terminated,
        "metrics": jnp.array([ts.metrics[name] for name in ("damage", "tracking", "utilization")]),
    }


def stack(rows):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *rows)


@pytest.mark.parametrize("path", sorted(RECORDINGS.glob("defense/*.npz")), ids=lambda p: p.stem)
def test_replay(path):
    recorded = dict(np.load(path))
    errors = np.pad(recorded["noise"].transpose(1, 2, 0), ((0, 1), (0, 0), (0, 0)))
    traits = ("start", "via", "goal", "speed", "cost", "sigma", "payload", "payload_reported")
    state, first = start(*(recorded[name] for name in traits), errors[0])
    paths = state.swarm.paths
    np.testing.assert_array_equal(paths.corner_time, recorded["leg_steps"][:, 0])
    np.testing.assert_array_equal(paths.arrival_time, recorded["leg_steps"].sum(1) + 1)

    views, shots = [first], []
    # Rounding cost the original some locks, among them turns of exactly one step.
    lost = recorded["lock_lost"] | exact_turns(recorded) & ~recorded["locked"][1:]
    draws = np.nan_to_num(recorded["hit_draw"])
    for inputs in zip(recorded["action"], lost, draws, errors[1:], strict=False):
        state, seen, shot = advance(state, *inputs)
        views.append(seen)
        shots.append(shot)
    ours, (reachable, miss, hit_prob) = stack(views), stack(shots)

    for name in ("status", "status_shown", "locked", "counter"):
        np.testing.assert_array_equal(ours[name], recorded[name], name)
    assert reachable[recorded["lock_lost"]].all()
    np.testing.assert_array_equal(ours["mask"], recorded["status"] == rules.ACTIVE)
    assert np.flatnonzero(ours["terminated"]).tolist() == [len(recorded["action"])]

    flying, resolved = recorded["status"] != rules.STOPPED, ~np.isnan(recorded["miss"])
    frames = np.maximum(np.arange(len(views))[:, None] - [2, 1, 0], 0)
    for name, found, wanted, tolerance in [
        ("position", ours["position"][flying], recorded["position"][flying], 2e-4),
        ("angles", ours["angles"], recorded["angles"], 1e-4),
        ("miss", miss[resolved], recorded["miss"][resolved], 2e-4),
        ("hit_prob", hit_prob[resolved], recorded["hit_prob"][resolved], 2e-4),
        ("score", ours["score"], recorded["score"], 1e-5),
        ("threats", ours["threats"], recorded["score"][frames].reshape(-1, 150), 1e-5),
        ("obs", ours["obs"][recorded["obs_time"]], recorded["obs"], 1e-5),
        ("reward", ours["reward"][1:] * recorded["cost"].sum(), recorded["reward"], 1e-4),
        ("metrics", ours["metrics"][-1] * [1, 100, 100], recorded["metrics"], 1e-4),
    ]:
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, err_msg=name)
    if "classic" in path.stem:
        np.testing.assert_array_equal(ours["classic"][:-1], recorded["action"])


def exact_turns(recorded):
    """bool[step, effector]: where the aim point was one full step's turn away, to rounding."""
    x, y, z = np.moveaxis(recorded["aim_point"] - np.asarray(ENV.effectors), -1, 0)
    azimuth, elevation = np.moveaxis(recorded["angles"][:-1], -1, 0)
    sideways = np.angle((x + 1j * y) * np.exp(-1j * azimuth)) / rules.AZIMUTH_RATE
    upwards = (np.arctan2(z, np.hypot(x, y)) - elevation) / rules.ELEVATION_RATE
    return abs(np.maximum(abs(sideways), abs(upwards)) - 1) < 2 * rules.LOCK_SLACK
