import pickle

import numpy as np
import pytest
from adapters.tasks import SETTINGS, task
from gymnasium.error import ResetNeeded
from pettingzoo.test import parallel_api_test, parallel_seed_test
from probes import Probe, TeamProbe

from jaxswarm import InputError
from jaxswarm.adapters.pettingzoo import ParallelEnv

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def play(env, seed):
    """The results of each step of an episode of random allowed actions."""
    _, infos = env.reset(seed=seed)
    for index, agent in enumerate(env.agents):
        env.action_space(agent).seed(seed + index)
    while env.agents:
        masks = {agent: infos[agent]["action_mask"] for agent in env.agents}
        result = env.step({agent: env.action_space(agent).sample(masks[agent]) for agent in masks})
        infos = result[-1]
        yield result


@pytest.mark.parametrize("name", list(SETTINGS))
def test_every_task_passes_the_checks_and_stays_in_its_spaces(name):
    env = ParallelEnv(task(name))
    parallel_api_test(env)
    parallel_seed_test(lambda: ParallelEnv(task(name)))
    for obs, *_ in play(env, 0):
        assert all(obs[agent] in env.observation_space(agent) for agent in obs)
        assert env.state() in env.state_space


def test_a_users_task_passes_the_checks_with_named_parts():
    env = ParallelEnv(Probe.create("fault"), flatten=False)
    parallel_api_test(env)
    obs, _ = env.reset(seed=0)
    assert obs["agent_1"] in env.observation_space("agent_1")
    assert obs["agent_1"]["action_mask"].tolist() == [1, 1, 0]


@pytest.mark.parametrize(("kind", "paid"), [(Probe, [1, 0]), (TeamProbe, [1, 1])])
def test_each_agent_has_its_own_row_and_reward(kind, paid):
    env = ParallelEnv(kind.create())
    for seed in range(4):
        cues = [obs[:2].argmax() for obs in env.reset(seed=seed)[0].values()]
        rewards = env.step({"agent_1": 1 - cues[1], "agent_0": cues[0]})[1]
        assert [rewards["agent_0"], rewards["agent_1"]] == paid


def test_a_fault_truncates_one_agent_and_the_rest_go_on():
    _, fault, last = play(ParallelEnv(Probe.create("fault"), flatten=False), 0)
    _, rewards, terminated, truncated, infos = fault
    assert rewards == {"agent_0": 1, "agent_1": 0}
    assert (any(terminated.values()), truncated) == (False, {"agent_0": False, "agent_1": True})
    assert [info["acted"] for info in infos.values()] == [True, False]
    assert all(list(part) == ["agent_0"] for part in last)
    assert last[-1]["agent_0"]["metrics"]["length"] == 3


def test_padded_slots_are_no_agents():
    env = ParallelEnv(task("search", num_drones=(1, 3)))
    teams = {tuple(env.reset(seed=seed)[0]) for seed in range(20)}
    assert teams == {tuple(env.possible_agents[:size]) for size in (1, 2, 3)}


def test_a_find_terminates_the_whole_team():
    env = ParallelEnv(task("search", max_rounds=400))
    *_, (_, rewards, terminated, truncated, infos) = play(env, 0)
    assert infos["agent_0"]["metrics"]["success"] == 1
    assert list(terminated.values()) == [True] * 3
    assert not any(truncated.values())
    assert sum(reward > 100 for reward in rewards.values()) == 1


def test_a_dead_charger_stays_for_the_teams_terms():
    steps = list(play(ParallelEnv(task("recharge")), 0))
    assert all(len(obs) == 2 for obs, *_ in steps)
    assert any(
        rewards[agent] and not infos[agent]["acted"]
        for _, rewards, _, _, infos in steps
        for agent in rewards
    )


def test_agents_that_share_a_view_are_told_who_they_are():
    obs, _ = ParallelEnv(task("navigation")).reset(seed=0)
    first, second = obs.values()
    np.testing.assert_array_equal(first[:-2], second[:-2])
    assert (first[-2:].tolist(), second[-2:].tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"agent_0": 0}, "no action for agent_1"),
        ({"agent_0": 0, "agent_1": 0, "agent_2": 0}, "unknown agent 'agent_2'"),
        ({"agent_0": 0, "agent_1": 3}, "between 0 and 2"),
        ({"agent_0": 0, "agent_1": 0.5}, "integer"),
        ([0, 0], "dict by agent"),
    ],
)
def test_bad_actions_are_named(actions, message):
    env = ParallelEnv(Probe.create())
    with pytest.raises(ResetNeeded):
        env.step(actions)
    env.reset()
    with pytest.raises(InputError, match=message):
        env.step(actions)


def test_unseeded_copies_play_other_episodes():
    saved = pickle.dumps(ParallelEnv("recharge"))
    starts = {pickle.loads(saved).reset()[0]["agent_0"].tobytes() for _ in range(8)}
    assert len(starts) == 8
