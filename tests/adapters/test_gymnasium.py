import copy

import gymnasium
import jax
import numpy as np
import pytest
from adapters.tasks import SETTINGS, Mirrored, task
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from probes import Probe, TeamProbe

from jaxswarm import InputError
from jaxswarm.adapters.gymnasium import GymEnv, GymVectorEnv, register
from jaxswarm.adapters.view import View
from jaxswarm.envs.registry import TASKS

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLOCK = 2  # Where a probe's observation holds the share of the episode that has passed.


def cue(obs):
    """int[..., agent] from a probe's flat observation."""
    return obs.reshape(*obs.shape[:-1], 2, 4)[..., :2].argmax(-1)


@pytest.mark.parametrize("name", list(SETTINGS))
def test_every_task_passes_the_check_and_stays_in_its_space(name):
    env = GymEnv(task(name))
    check_env(env, skip_render_check=name != "navigation")
    for seed in range(5):
        obs, info = env.reset(seed=seed)
        env.action_space.seed(seed)
        done = False
        while not done:
            assert "metrics" not in info
            obs, _, *ends, info = env.step(env.action_space.sample(tuple(info["action_mask"])))
            assert obs in env.observation_space
            done = any(ends)
        assert next(iter(env.task.metrics)) in info["metrics"]


@pytest.mark.parametrize("name", list(SETTINGS))
def test_every_encoder_has_a_space(name):
    for encoder in TASKS[name].encoders:
        flat, parts = (GymEnv(task(name), encoder=encoder, flatten=each) for each in (True, False))
        sizes = {key: np.prod(space.shape) for key, space in parts.observation_space.items()}
        del sizes["action_mask"]
        assert flat.observation_space.shape == (sum(sizes.values()),)


def test_a_users_task_passes_the_check_with_named_parts():
    env = GymEnv(Probe.create(), flatten=False)
    check_env(env)
    obs, _ = env.reset(seed=0)
    assert obs["action_mask"].tolist() == [[1, 1, 0]] * 2
    assert env.action_masks().tolist() == [True, True, False] * 2


def test_make_finds_the_tasks_and_a_lone_agent_has_a_discrete_space():
    env = gymnasium.make("jaxswarm/Navigation-v0", num_drones=1)
    _, info = env.reset(seed=0)
    assert env.action_space == gymnasium.spaces.Discrete(8)
    assert env.step(env.action_space.sample(info["action_mask"]))[1] == -1
    worlds = gymnasium.make_vec("jaxswarm/Navigation-v0", 3, num_drones=1)
    assert isinstance(worlds, GymVectorEnv)
    worlds.reset(seed=0)
    _, reward, _, _, info = worlds.step(np.array([6, 6, 6]))
    assert reward.tolist() == [-1] * 3
    assert info["action_mask"].shape == (3, 8)


def test_a_subclass_is_not_registered_with_its_parents_rules():
    class Changed(TASKS["navigation"]):
        pass

    with pytest.raises(InputError, match=r"Changed to jaxswarm\.register"):
        register(Changed)


@pytest.mark.parametrize("kind", [Probe, TeamProbe])
def test_the_team_is_paid_once(kind):
    env = GymEnv(kind.create())
    obs, _ = env.reset(seed=0)
    assert env.step(cue(obs))[1] == 2


def test_rewards_add_up_to_the_tasks_return_and_an_undefined_metric_is_left_out():
    env = GymEnv(task("search"))
    env.reset(seed=0)
    steps = [env.step([0, 0, 0]) for _ in range(6)]
    *_, terminated, truncated, info = steps[-1]
    assert (terminated, truncated) == (False, True)
    assert sum(step[1] for step in steps) == pytest.approx(info["metrics"]["episode_return"])
    assert "time_to_find" not in info["metrics"]


def test_shaping_adds_up_to_the_first_potential():
    env = GymEnv(task("navigation"), reward_weights={"potential": 2})
    env.reset(seed=0)
    total, discount, terminated = 0, 1, False
    while not terminated:
        _, reward, terminated, _, _ = env.step([7, 7])
        total, discount = total + discount * reward, discount * 0.98
    start = env.task.reset(jax.random.key(0))[1].potential[0]
    assert total == pytest.approx(-2 * float(start), rel=1e-4)


def test_actions_and_masks_are_mirrored_with_the_view():
    env, worlds = GymEnv(Mirrored.create()), GymVectorEnv(Mirrored.create(), 5)
    obs, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == [[0, 1, 1]] * 2
    assert env.step(cue(obs) + 1)[1] == 2
    assert env.step([0, 0])[1] == 10  # The masked action, which the probe still plays.
    obs, _ = worlds.reset(seed=0)
    for _ in range(5):
        obs, reward, *_ = worlds.step(cue(obs) + 1)
        assert (reward == 2).all()


def test_absent_entities_are_zero():
    env = GymEnv(task("navigation"), encoder="moves", flatten=False)
    view = View.create(env.task, per_agent=False, encoder="moves", flatten=False)
    ts = env.task.reset(jax.random.key(0))[1]
    ts = ts.replace(obs=ts.obs.replace(reached=np.array([True, False])))
    parts = jax.jit(View.observe)(view, ts)[0]["obs"]
    for name in ("entities", "pairs"):
        assert parts[name].any((1, 2)).tolist() == [False, True]


def test_a_seed_fixes_every_later_episode_and_a_copy_goes_its_own_way():
    def starts(env, seed):
        return [env.reset(seed=seed)[0].tolist()] + [env.reset()[0].tolist() for _ in range(5)]

    env = GymEnv(task("search"))
    first = starts(env, 1)
    assert first == starts(GymEnv(task("search")), 1) != starts(env, 2)
    assert len(set(map(tuple, first))) == len(first)
    twin = copy.deepcopy(env)
    assert data_equivalence(env.step([1, 2, 3]), twin.step([1, 2, 3]))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([0, 3], "between 0 and 2, not 3"),
        ([-1, 0], "not -1"),
        ([2**32, 0], "between"),
        ([0.0, 1.0], "integer actions"),
        (0, r"shape \(2,\)"),
        ([[0], 1], "integer actions"),
        (None, "integer actions"),
    ],
)
def test_a_bad_action_is_refused_and_costs_no_step(action, message):
    env = GymEnv(Probe.create())
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(action)
    assert env.step([0, 0])[0][CLOCK] == pytest.approx(1 / 3)


def test_step_needs_a_running_episode():
    env = GymEnv(Probe.create())
    with pytest.raises(ResetNeeded, match="no episode yet"):
        env.step([0, 0])
    env.reset()
    assert [env.step([0, 0])[2] for _ in range(3)] == [False, False, True]
    with pytest.raises(ResetNeeded, match="over"):
        env.step([0, 0])
    with pytest.raises(ResetNeeded):
        GymVectorEnv(Probe.create(), 5).step(np.zeros((5, 2), int))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "plan"}, "Did you mean 'plain'"),
        ({"reward_weights": {"tusk": 1}}, "Did you mean 'task'"),
        ({"reward_weights": {}}, "must be a mapping"),
        ({"length": 4}, "unknown option 'length'"),
        ({"max_episode_steps": 0}, "max_episode_steps must be"),
        ({"num_envs": 0}, "num_envs"),
        ({"autoreset_mode": AutoresetMode.DISABLED}, "SameStep, NextStep"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        GymVectorEnv(Probe.create(), **{"num_envs": 2} | options)


def test_a_frame_shows_the_present_episode():
    env = GymEnv(task("navigation"), render_mode="rgb_array")
    env.reset(seed=0)
    start = env.render()
    env.step([6, 6])
    assert not np.array_equal(env.render(), start)
    env.reset()
    np.testing.assert_array_equal(env.render(), start)
    with pytest.raises(InputError, match="no `draw` method"):
        GymEnv(Probe.create(), render_mode="rgb_array")


def test_a_feature_outside_the_space_is_refused():
    with pytest.raises(InputError, match=r"'loud' encoder .* ±25"):
        GymEnv(Mirrored.create(), encoder="loud").reset()


@pytest.mark.parametrize("name", ["search", "navigation"])  # One for each kind of auto-reset.
def test_a_vector_keeps_the_final_observations(name):
    worlds = GymVectorEnv(task(name), 3)
    worlds.action_space.seed(0)
    worlds.reset(seed=0)
    num_finished = 0
    while num_finished < 6:
        obs, _, terminated, truncated, info = worlds.step(worlds.action_space.sample())
        assert obs in worlds.observation_space
        assert obs.flags.writeable
        for world in np.flatnonzero(terminated | truncated):
            assert info["final_obs"][world] in worlds.single_observation_space
            assert not np.array_equal(info["final_obs"][world], obs[world])
            num_finished += 1


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
@pytest.mark.parametrize(("kind", "flatten"), [("delayed", True), ("constant", False)])
def test_the_vector_reports_what_gymnasiums_own_would(mode, kind, flatten):
    env = Probe.create(kind)  # Nothing that these kinds show or pay is random.
    ours = GymVectorEnv(env, 5, autoreset_mode=mode, flatten=flatten)
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda: GymEnv(env, flatten=flatten)] * 5, autoreset_mode=mode
    )
    assert ours.metadata["autoreset_mode"] is mode
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert data_equivalence(ours.reset(seed=0), theirs.reset(seed=0))
    action = np.zeros((5, 2), int)
    for _ in range(9):
        assert data_equivalence(ours.step(action), theirs.step(action))


def test_worlds_that_end_at_different_times_keep_their_own_episodes():
    worlds = GymVectorEnv(task("navigation"), 3, autoreset_mode="NextStep")
    worlds = gymnasium.wrappers.vector.RecordEpisodeStatistics(worlds)
    worlds.action_space.seed(0)
    start, _ = worlds.reset(seed=0)
    done, lengths = np.zeros(3, bool), set()
    for _ in range(150):
        obs, reward, terminated, truncated, info = worlds.step(worlds.action_space.sample())
        np.testing.assert_array_equal(obs[done], start[done])
        np.testing.assert_array_equal(reward == 0, done)
        if (done := terminated | truncated).any():
            np.testing.assert_array_equal(info["metrics"]["length"], info["episode"]["l"])
            lengths.update(info["episode"]["l"][done])
    assert len(lengths) > 2


@pytest.mark.parametrize(("mode", "period"), [("SameStep", 2), ("NextStep", 3)])
def test_the_ids_take_the_keywords_of_gymnasiums_own(mode, period):
    keywords = {"max_episode_steps": 2, "render_mode": "rgb_array", "autoreset_mode": mode}
    worlds = gymnasium.make_vec("jaxswarm/Recharge-v0", 2, **keywords)
    worlds = gymnasium.wrappers.vector.RecordEpisodeStatistics(worlds)
    first, _ = worlds.reset(seed=0)
    steps = [worlds.step(np.zeros((2, 2), int)) for _ in range(2 * period)]
    assert [time for time, step in enumerate(steps) if step[3].all()] == [1, 1 + period]
    assert [steps[time][4]["episode"]["l"].tolist() for time in (1, 1 + period)] == [[2, 2]] * 2
    assert not np.allclose(steps[period - 1][0], first, atol=0.2)
    left, right = worlds.render()
    assert left.shape[2] == 3 and (left != right).any()
