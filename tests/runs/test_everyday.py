"""Going on, starting from a policy, callbacks, datasets, export and statistics over seeds."""

import json
import os
import shutil
import signal
import subprocess
import sys

import chex
import jax
import numpy as np
import optax
import pytest
from running import refusal, weights
from scipy import stats

import jaxswarm
from jaxswarm.commands import training
from jaxswarm.evaluation import seeds
from jaxswarm.evaluation.intervals import Estimate
from jaxswarm.evaluation.report import Report
from jaxswarm.hardware import chunk
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.nodes import named_leaves
from jaxswarm.runs import files, logs
from jaxswarm.runs.config import RunConfig

KEY = jax.random.key(0)
SMALL = {
    "total_steps": 4e4,
    "num_envs": 16,
    "rollout_steps": 4,
    "episodes": 50,
    "num_evaluations": 2,
}


def test_a_finished_run_goes_on_and_keeps_its_first_ending(finished, tmp_path, capsys):
    run = shutil.copytree(finished, tmp_path / "run")
    argv = ["--resume", str(run), "--total-steps"]
    assert "40,000 are done" in refusal(capsys, training.main, "ppo", [*argv, "100"])
    training.main("ppo", [*argv, "48000"])
    assert files.load_header(run / "policy.npz")["steps"] == 48_000
    assert json.loads((run / "config.json").read_text())["options"]["total_steps"] == 48_000
    assert logs.read(run, "train")[:100] == logs.read(finished, "train")
    first, shelf = weights(finished / "policy.npz"), run / "checkpoints"
    chex.assert_trees_all_equal(weights(shelf / "policy_40000.npz"), first)
    assert (shelf / "results_40000.json").exists() and (run / "results.json").exists()
    assert (weights(run / "policy.npz")["Dense_0/kernel"] != first["Dense_0/kernel"]).any()


def test_callbacks_get_every_record_and_one_can_end_the_run(finished, tmp_path):
    records, env = [], jaxswarm.make("probe")
    callbacks = [records.append, lambda _: 17, lambda record: record["kind"] == "evaluation"]
    run = jaxswarm.train(env, out=tmp_path, callbacks=callbacks, **SMALL)
    assert [r["steps"] for r in records[:-1]] == [r["steps"] for r in logs.read(tmp_path, "train")]
    assert records[-1]["steps"] == files.load_header(tmp_path / "policy.npz")["steps"] == 20_032
    assert run.report.results["ppo"]["score"].count == 50
    jaxswarm.resume(run)
    chex.assert_trees_all_equal(weights(tmp_path / "policy.npz"), weights(finished / "policy.npz"))


def test_a_run_keeps_its_best_evaluated_policy(tmp_path):
    class Spoiling(jaxswarm.PPO):
        def loss(self, policy, batch, progress):
            sign = np.float32(1) - 2 * (progress > 0.25)
            return super().loss(policy, batch.replace(advantage=sign * batch.advantage), progress)

    env = jaxswarm.make("probe")
    options = SMALL | {"total_steps": 6400, "num_evaluations": 4}
    jaxswarm.train(env, Spoiling(learning_rate=3e-3), out=tmp_path, **options)
    scores = {record["steps"]: record["score"] for record in logs.read(tmp_path, "evaluation")}
    assert scores[files.load_header(tmp_path / "best.npz")["steps"]] == 3 > scores[6400]
    best = jaxswarm.load_policy(tmp_path / "best.npz", env)
    assert jaxswarm.evaluate(env, best, KEY, 50)["score"].mean() == 3


@pytest.mark.slow
def test_a_run_starts_from_another_learners_policy_on_other_settings(finished, tmp_path):
    options = {"learning_rate": 1e-20, "learning_starts": 0, "total_steps": 128, "batch_size": 4}
    env = jaxswarm.make("probe", length=5)
    run = jaxswarm.train(env, "dqn", out=tmp_path, init_from=finished, **SMALL | options)
    assert run.report.results["dqn"]["score"].mean == 5
    saved = weights(tmp_path / "checkpoints" / "latest.npz")
    for name, array in weights(finished / "policy.npz").items():
        for copy in ("policy/params", "target_params"):
            np.testing.assert_allclose(saved[f"{copy}/{name}"][0], array, atol=1e-6)


@pytest.mark.slow
def test_a_budget_that_was_raised_too_far_can_be_lowered_again(finished, tmp_path):
    run = shutil.copytree(finished, tmp_path / "run")

    def interrupt(record):
        os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        jaxswarm.resume(run, total_steps=2e5, callbacks=[interrupt])
    done = int(files.load_array(run / "checkpoints" / "latest.npz", "num_updates")[0]) * 64
    jaxswarm.resume(run, total_steps=done + 640)
    assert files.load_header(run / "policy.npz")["steps"] == done + 640


def test_an_optimizers_copy_of_the_weights_is_of_those_that_the_run_starts_from(finished):
    env, optimizer = jaxswarm.make("probe"), optax.contrib.schedule_free_adamw(1e-6)
    config = RunConfig.resolve("ppo", env, None, {"optimizer": optimizer, "num_envs": 4})
    given = {name: x[None] for name, x in weights(finished / "policy.npz").items()}
    state = chunk.init_seeds(config.learner, env, np.uint32([9]), given=given)
    kept = [x for name, x in named_leaves(state.optimiser).items() if "z/Dense_0/kernel" in name]
    chex.assert_trees_all_equal(kept, [given["Dense_0/kernel"]])


def test_pretrained_brings_its_network_and_encoder():
    def network(env, **options):
        options |= {"init_from": "pretrained"}
        return RunConfig.resolve("ppo", env, None, options).learner.network

    assert network(jaxswarm.make("search", num_drones=5)).encoder == "moves"
    scenario = jaxswarm.make("navigation", num_drones=2).settings()["scenario"] | {"alpha": 0.1}
    env = jaxswarm.make("navigation", scenario=scenario)
    assert network(env, network={"temperature": 1}).temperature == 1
    with pytest.raises(jaxswarm.InputError, match="with these network options"):
        network(env, network={"shared_widths": [3]})


def test_collected_steps_are_those_of_the_evaluated_episodes():
    env = jaxswarm.make("navigation", num_drones=2)
    policy = jaxswarm.load_policy("random", env)
    rows, scores = (play(env, policy, KEY, 300) for play in (jaxswarm.collect, jaxswarm.evaluate))
    np.testing.assert_array_equal(np.bincount(rows.episode), scores["length"])
    returns = np.bincount(rows.episode, rows.reward[:, 0] * float(env.discount) ** rows.time)
    np.testing.assert_allclose(returns, scores["discounted_return"], atol=1e-2)
    last = np.append(np.diff(rows.episode) > 0, True)
    np.testing.assert_array_equal(rows.terminated | rows.truncated, last)
    np.testing.assert_array_equal(rows.next_obs.cell[~last], rows.obs.cell[1:][~last[:-1]])
    recorded = jaxswarm.viewing.record(env, policy, KEY, 299)
    np.testing.assert_array_equal(rows.action[rows.episode == 299], recorded.actions)


def test_an_exported_policy_runs_without_the_package(tmp_path):
    env = jaxswarm.make("recharge", max_steps=6)
    config = jaxswarm.PPO.for_task(env, {"network": {"gru_width": 4}}).network
    policy = jax.jit(NetworkPolicy.untrained, static_argnums=2)(KEY, env, config)
    (tmp_path / "policy.bin").write_bytes(jaxswarm.export(env, policy).serialize())
    rows = jaxswarm.collect(env, policy, KEY, 2)
    np.savez(tmp_path / "obs.npz", **jaxswarm.named_leaves(rows.obs))
    program = """
import sys; sys.modules["jaxswarm"] = None
import jax, numpy as np
policy = jax.export.deserialize(open("policy.bin", "rb").read())
memory = jax.tree.map(jax.numpy.ones_like, policy.in_tree.unflatten(policy.in_avals)[0][2])
rows, actions = dict(np.load("obs.npz")), []
for row in range(12):
    obs, mask = {name: x[row] for name, x in rows.items()}, np.ones((2, 9), bool)
    memory, action = policy.call(jax.random.PRNGKey(0), row % 6 == 0, memory, obs, mask)
    actions.append(action.tolist())
print(actions)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(printed) == rows.action.tolist()
    with pytest.raises(jaxswarm.InputError, match="reads the task's state"):
        jaxswarm.export(env, jaxswarm.load_policy("nearest", env))


@pytest.mark.parametrize(("task", "lower_wins"), [("search", False), ("defense", True)])
def test_statistics_over_seeds_agree_with_scipy(task, lower_wins, capsys):
    env, generator = jaxswarm.make(task), np.random.default_rng(0)
    scores = {"a": generator.normal(1, 1, 10).round(), "b": generator.normal(0, 1, 9).round()}

    def table(values):
        rows = [dict.fromkeys(env.metrics, Estimate(x, x, x, 1)) for x in values]
        return Report(env, 1, 0, {f"ppo, seed {seed}": row for seed, row in enumerate(rows)})

    found = seeds.OverSeeds.of({name: table(x) for name, x in (scores | {"c": [1.0]}).items()})
    assert {name: each.mean for name, each in found.iqm.items()} == pytest.approx(
        {name: stats.trim_mean(values, 0.25) for name, values in scores.items()}
    )
    more, chance = stats.mannwhitneyu(*scores.values()).statistic / 90, found.improvement["a", "b"]
    assert chance.mean == pytest.approx(1 - more if lower_wins else more)
    assert 0 <= chance.low < chance.mean < chance.high <= 1
    found.print()
    assert "probability of improvement" in capsys.readouterr().out
