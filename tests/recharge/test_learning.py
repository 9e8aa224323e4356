import json

import jax
import pytest
from recharge.worlds import KEY

import jaxswarm
from benchmarks import lazy_agent
from jaxswarm.envs.recharge.scoring import REWARDS
from jaxswarm.evaluation.intervals import Estimate
from jaxswarm.hardware import chunk
from jaxswarm.learners.ppo import PPO
from jaxswarm.runs.config import learner_class


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize("settings", [{"reward": "lazy"}, {"weights": {"move": 0.01}}])
def test_a_chosen_reward_is_trained_on_as_it_is(learner, settings):
    recipes = learner_class(learner).recipes
    assert "reward" not in recipes(jaxswarm.make("recharge", **settings))["default"]
    assert "reward" in recipes(jaxswarm.make("recharge"))["default"]


@pytest.mark.slow
def test_a_policy_trained_on_one_fleet_serves_a_larger_one(optimised):
    env = jaxswarm.make("recharge")
    ppo = PPO.for_task(env, {"total_steps": 200_000, "num_envs": 32, "num_minibatches": 8})
    larger = jaxswarm.make("recharge", num_chargers=4, num_clients=12, max_steps=300)

    def survival(seed):
        states = chunk.init_seeds(ppo, env, jax.numpy.uint32([seed]))
        states = chunk.advance(ppo, states, ppo.total_updates)[0]
        policy = jax.tree.map(lambda x: x[0], states.policy).replace(env=larger)
        return jaxswarm.evaluate(larger, policy, KEY, 16)["client_survival"].mean()

    # Unattended, or with random chargers, none would be left. So short a run learns half the time.
    assert sum(survival(seed) > 0.25 for seed in range(1, 11)) >= 3


def test_the_study_changes_one_thing_at_a_time_under_one_compilation():
    envs = {arm.name: arm.make() for arm in lazy_agent.arms()}
    assert len({jax.tree.structure(env) for env in envs.values()}) == 1
    for preset, weights in REWARDS.items():
        whole = jaxswarm.make("recharge", reward=preset).settings()["weights"]
        assert envs[preset].settings()["weights"] == whole
        assert envs[f"{preset} + curriculum"].curriculum and not envs[preset].curriculum
        for term in weights:
            assert envs[f"{preset} − {term}"].settings()["weights"] == whole | {term: 0}


def test_the_studys_table_counts_idle_seeds():
    seeds = [dict.fromkeys(lazy_agent.COLUMNS, Estimate(x, x, x, 1)) for x in (1.0, 1.0, 0.25)]
    row = lazy_agent.table_row(lazy_agent.Arm("lazy"), seeds[-1], seeds)
    assert row.startswith("| lazy | 2 of 3 | 0.250 [")


@pytest.mark.slow
def test_the_study_writes_its_table_json_and_plot(tmp_path, monkeypatch):
    arms = [lazy_agent.Arm("lazy"), lazy_agent.Arm("lazy", "(idle script)", script="idle")]
    monkeypatch.setattr(lazy_agent, "arms", lambda: arms)
    lazy_agent.main(f"--out {tmp_path} --num-seeds 1 --total-steps 1 --episodes 2".split())
    results = json.loads((tmp_path / "lazy_agent.json").read_text())["arms"]
    assert results["lazy (idle script)"]["over_seeds"]["idle_fraction"]["mean"] == 1
    assert len((tmp_path / "lazy_agent.md").read_text().splitlines()) == 4
    assert (tmp_path / "lazy_agent.png").read_bytes().startswith(b"\x89PNG")
