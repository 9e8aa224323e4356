"""Replays episodes of the original simulator, turn by turn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from locations import RECORDINGS
from numpy.testing import assert_allclose, assert_array_equal

import jaxswarm
from jaxswarm.envs.search import bitplanes, observations, rules
from jaxswarm.envs.search.scenario import Scenario


def planes_of(obs):
    """uint8[agent, plane, row, column], as the recordings store them."""
    planes = jax.vmap(observations.all_planes)(obs) * np.array([1, 1, 5, 1, 1, 1, 1])
    return jnp.moveaxis(planes, -1, 1).round().astype(jnp.uint8)


@jax.jit
def replay(env, grid, spawn, target, settings, actions, draws):
    state, ts = env.start(Scenario.on_map(bitplanes.pack(~grid), spawn, target, **settings))

    def after_turns(state, action, draw, num_turns):
        state, snapshots, _ = rules.transition(state, action, draw, num_turns)
        obs = observations.observe(state, snapshots.replace(beliefs=state.beliefs))
        planes = planes_of(obs)
        digits = bitplanes.unpack(state.visits).astype(int)
        return {
            "pos": state.position,
            "alive": state.alive,
            "visited": planes[:, 0],
            "obstacle": planes[:, 1],
            "target_seen": planes[:, 3],
            "broken": planes[:, 5],
            "count": (digits << np.arange(digits.shape[1])[:, None, None]).sum(1),
            "known_dead": obs.wrecks[..., 0] >= 0,
            "team_known": bitplanes.count(state.discovered),
        }

    def play_round(state, inputs):
        turns = jax.lax.map(
            lambda n: after_turns(state, *inputs, n), 1 + jnp.arange(env.num_agents)
        )
        state, ts = env.play_round(state, *inputs)
        return state, (turns, ts, planes_of(ts.obs), observations.planes(env, ts.obs))

    return planes_of(ts.obs), *jax.lax.scan(play_round, state, (actions, draws))[1]


@pytest.mark.recordings
@pytest.mark.parametrize(
    "path", sorted((RECORDINGS / "search").glob("*.npz")), ids=lambda p: p.stem
)
def test_recording(path):
    recorded = dict(np.load(path))
    team, num_turns = int(recorded["n_agents"]), len(recorded["action"])
    settings = {n: recorded[n] for n in ("vision_radius", "comm_range", "fault_prob", "max_rounds")}
    # Spare slots and rounds, which must change nothing, let recordings share a compilation.
    slots, rounds = max(team, 4), -(-num_turns // team)
    env = jaxswarm.make("search", num_drones=slots, grid_size=len(recorded["grid"]), **settings)

    def by_round(name):
        values = np.pad(recorded[name], (0, -num_turns % team)).reshape(rounds, team)
        return np.pad(values, [(0, -rounds % 200), (0, slots - team)])

    def by_turn(values):
        return np.reshape(values[:, :team], (-1, *values.shape[2:]))[:num_turns]

    replayed = replay(
        env,
        recorded["grid"],
        recorded["spawn"].astype(int),
        recorded["target"].astype(int),
        settings | {"team_size": np.array(team)},
        by_round("action").astype(int),
        by_round("fault_u"),
    )
    first_planes, turns, ts, planes, features = jax.device_get(replayed)

    assert_array_equal(first_planes[:team], recorded["obs0"])
    assert_array_equal(by_turn(planes), recorded["obs"])
    assert_allclose(by_turn(ts.reward), recorded["reward"], atol=1e-4)
    for name, values in turns.items():
        assert_array_equal(
            by_turn(values)[*map(slice, recorded[name].shape)], recorded[name][1:], err_msg=name
        )

    round_ends = np.minimum(team * np.arange(1, len(ts.reward) + 1), num_turns)
    terminated, truncated = (recorded[name][round_ends - 1] for name in ("terminated", "truncated"))
    assert_array_equal(ts.terminated, terminated)
    assert_array_equal(ts.truncated, truncated & ~terminated)
    assert_array_equal(ts.action_mask[:, :team], recorded["mask"][round_ends])
    assert_allclose(features.vector[:, :team], recorded["ctx"][round_ends], atol=1e-6)
    for name, values in ts.metrics.items():
        if name != "reachable" and not np.isnan(expected := recorded[f"metric_{name}"]):
            assert_allclose(values[-1], expected, atol=1e-3, err_msg=name)

    # The local input is the recorded planes around the mover, with zeros off the grid.
    for turn in range(0, num_turns, 17):
        row, column = recorded["pos"][turn + 1, turn % team].astype(int)
        whole = np.moveaxis(recorded["obs"][turn], 0, -1) / [1, 1, 5, 1, 1, 1, 1]
        local = np.pad(whole[..., [0, 1, 2, 3, 6]], [(6, 6), (6, 6), (0, 0)])
        at = divmod(turn, team)
        assert_allclose(features.planes[at], whole[..., :6], atol=1e-6)
        assert_allclose(
            features.local_planes[at], local[row : row + 13, column : column + 13], atol=1e-6
        )
