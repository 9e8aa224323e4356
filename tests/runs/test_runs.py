"""Run folders, through the commands and through Python."""

import json
import shutil
import signal
import subprocess
import sys
import time

import chex
import jax
import numpy as np
import pytest
from locations import ROOT
from probes import Probe
from running import SMALL, contents, launch, refusal, weights

import jaxswarm
from jaxswarm.commands import evaluation, training
from jaxswarm.hardware import chunk
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.progress import next_count
from jaxswarm.runs import files, logs
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import RunFolder
from jaxswarm.runs.locks import locked
from jaxswarm.runs.policies import changed_settings


def test_a_run_folder_is_complete(finished):
    config = json.loads((finished / "config.json").read_text())
    assert (config["format_version"], config["options"]["total_steps"]) == (2, 40_000)
    assert json.loads((finished / "versions.json").read_text())["jax"] == jax.__version__
    curve = logs.read(finished, "train")
    assert curve[0]["score"] < 2.5 < curve[-1]["score"]
    assert [record["steps"] for record in logs.read(finished, "evaluation")] == [20_032, 40_000]
    assert next(finished.glob("tensorboard/seed_0/events*")).stat().st_size > 1000
    assert (finished / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert (finished / "checkpoints" / "policy_20032.npz").exists()
    assert list(json.loads((finished / "results.json").read_text())["policies"]) == [
        "ppo",
        "random",
    ]


def test_evaluations_without_episodes_only_save_their_policies(tmp_path):
    training.main("ppo", [*SMALL.split(), "--evaluation-episodes", "0", "--out", str(tmp_path)])
    assert logs.read(tmp_path, "evaluation") == []
    assert (tmp_path / "checkpoints" / "policy_20032.npz").exists()
    assert (tmp_path / "curves.png").exists()


def test_the_evaluation_command_repeats_a_runs_table(finished, tmp_path, capsys):
    out = tmp_path / "scores.json"
    evaluation.main(
        [
            "--env",
            "probe",
            "--policy",
            str(finished),
            "random",
            "--episodes",
            "50",
            "--json",
            str(out),
        ]
    )
    assert "random" in capsys.readouterr().out
    ours, theirs = (json.loads(p.read_text())["policies"] for p in (out, finished / "results.json"))
    assert list(ours.values()) == list(theirs.values())


def test_each_seed_has_its_own_policy_and_curves(finished, tmp_path):
    training.main("ppo", [*SMALL.split(), "--num-seeds", "2", "--out", str(tmp_path)])
    first, second = (weights(tmp_path / f"seed_{seed}" / "policy.npz") for seed in (0, 1))
    assert all((first[name] != second[name]).any() for name in first)
    alone, together = (logs.read(folder, "train")[0] for folder in (finished, tmp_path))
    assert together["learner/value_loss"] == pytest.approx(alone["learner/value_loss"], rel=1e-3)
    assert {record["seed"] for record in logs.read(tmp_path, "train")} == {0, 1}
    results = json.loads((tmp_path / "results.json").read_text())["policies"]
    assert results["ppo, over 2 seeds"]["score"]["count"] == 2
    loaded = jaxswarm.load_policy(tmp_path, Probe.create())
    assert np.array_equal(loaded.params["Dense_0"]["kernel"], first["Dense_0/kernel"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "signals"),
    [("ppo", [signal.SIGINT, signal.SIGKILL]), ("dqn", [signal.SIGTERM])],
)
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, learner, signals):
    options = "--env probe --total-steps 1e5 --num-envs 16 --episodes 0 --num-evaluations 0"
    options = [*options.split(), "--checkpoint-seconds", "0"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for number in signals:
        goal = len(logs.read(broken, "train")) + 5
        argv = ["--resume", broken] if broken.exists() else [*options, "--out", broken]
        with launch(learner, *argv) as process:
            while process.poll() is None and len(logs.read(broken, "train")) < goal:
                time.sleep(0.005)
            process.send_signal(number)
            message = process.communicate()[1]
        assert process.returncode in (128 + number, -signal.SIGKILL), message
        assert number == signal.SIGKILL or f"--resume {broken}" in message
        assert "Traceback" not in message
        assert not (broken / "policy.npz").exists()
    for argv in (["--resume", broken], [*options, "--out", whole]):
        with launch(learner, *argv) as process:
            assert process.wait() == 0, process.communicate()[1]
    for file in ("policy.npz", "checkpoints/latest.npz"):
        chex.assert_trees_all_equal(weights(whole / file), weights(broken / file))
    assert [r["steps"] for r in logs.read(broken, "train")] == [
        r["steps"] for r in logs.read(whole, "train")
    ]


def test_a_run_killed_before_its_first_checkpoint_resumes_from_the_start(finished, tmp_path):
    shutil.copy(finished / "config.json", tmp_path)
    (tmp_path / "metrics.jsonl").write_text('{"seed": 0, "steps": 448}\n{"seed": 0, "st')
    training.main("ppo", [*SMALL.split(), "--resume", str(tmp_path)])
    chex.assert_trees_all_equal(weights(tmp_path / "policy.npz"), weights(finished / "policy.npz"))
    assert len(logs.read(tmp_path, "train")) == 100


def test_a_nan_stops_the_run_and_keeps_the_last_checkpoint(tmp_path, monkeypatch, capsys):
    advance = chunk.advance

    def spoil(learner, states, *rest):
        if states.num_updates[0] > 20:
            env = jax.tree.map(lambda x: jax.device_put(np.nan * x, x.sharding), states.policy.env)
            states = states.replace(policy=states.policy.replace(env=env))
        return advance(learner, states, *rest)

    monkeypatch.setattr(chunk, "advance", spoil)
    argv = [*SMALL.split(), "--checkpoint-seconds", "0", "--out", str(tmp_path)]
    assert "NaN" in refusal(capsys, training.main, "ppo", argv)
    saved = weights(tmp_path / "checkpoints" / "latest.npz")
    assert saved["num_updates"] > 20
    chex.assert_tree_all_finite(saved)
    assert not (tmp_path / "policy.npz").exists()


def test_an_existing_run_is_never_changed(finished, capsys):
    before = contents(finished)
    assert "never overwrites" in refusal(
        capsys, training.main, "ppo", [*SMALL.split(), "--out", str(finished)]
    )
    assert "differ" in refusal(
        capsys, training.main, "ppo", ["--resume", str(finished), "--seed", "4"]
    )
    assert "train.ppo" in refusal(capsys, training.main, "dqn", ["--resume", str(finished)])
    with locked(finished):
        assert "another process" in refusal(
            capsys, training.main, "ppo", ["--resume", str(finished)]
        )
    assert {p: data for p, data in contents(finished).items() if data} == {
        p: d for p, d in before.items() if d
    }


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    files.write_text(path, "old")
    with pytest.raises(OSError, match="full"), files.atomic(path) as file:
        file.write(b"new")
        raise OSError("full")
    assert contents(tmp_path) == {path: b"old"}


def test_policies_that_cannot_be_used_are_refused(finished, tmp_path):
    env, file = Probe.create(), tmp_path / "policy.npz"
    with pytest.raises(jaxswarm.InputError, match="trained on probe, not on search"):
        jaxswarm.load_policy(finished, jaxswarm.make("search"))
    with pytest.raises(jaxswarm.InputError, match="Did you mean 'random'"):
        jaxswarm.load_policy("randm", env)
    file.write_bytes((finished / "policy.npz").read_bytes()[:2000])
    with pytest.raises(jaxswarm.InputError, match="damaged"):
        jaxswarm.load_policy(tmp_path, env)
    np.savez(file, header=np.array([{"pickled": 1}]))
    with pytest.raises(jaxswarm.InputError, match="damaged"):
        jaxswarm.load_policy(file, env)
    np.savez(file, header=np.bytes_('{"format_version": 99}'))
    with pytest.raises(jaxswarm.InputError, match="format version 99"):
        jaxswarm.load_policy(file, env)
    header, arrays = files.load_arrays(finished / "policy.npz")
    files.save_tree(file, header, arrays | {"Dense_0/kernel": np.zeros((9, 64), np.float32)})
    with pytest.raises(jaxswarm.InputError, match=r"cannot serve probe.*float32\[9, 64\]"):
        jaxswarm.load_policy(file, env)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("--env serch", "Did you mean 'search'"),
        ("--total-step 5", "Did you mean 'total_steps'"),
        ("--num-envs 0", "num_envs must be between 1"),
        ("--learning-rate fast", "learning_rate must be a number"),
        ("--seed 1 --seed 2", "given twice"),
        ("--env.num-drones 4 1", "(low, high) pair"),
        ("--reward.fund 1", "Did you mean 'found'"),
        ("--network.encoder planes", "use convnext"),
        ("--network spares", "unknown network"),
        ("--reward 5", "is a group"),
        ("--recipe best", "unknown ppo recipe"),
    ],
)
def test_bad_options_are_named_before_anything_is_written(argv, message, tmp_path, capsys):
    assert message in refusal(
        capsys, training.main, "ppo", ["--out", str(tmp_path / "run"), *argv.split()]
    )
    assert not (tmp_path / "run").exists()


def test_help_shows_the_tasks_settings_and_recipe(capsys):
    training.main("ppo", ["--help"])
    shown = capsys.readouterr().out
    assert "--env.fault-prob 0.0" in shown
    assert "--reward.exploration" in shown


@pytest.mark.parametrize("module", ["train.ppo", "train.dqn", "eval.run"])
def test_the_commands_are_modules(module):
    result = subprocess.run(
        [sys.executable, "-m", module, "--env", "none"], capture_output=True, cwd=ROOT
    )
    assert (result.returncode, result.stderr.splitlines()[-1][:19]) == (2, b"error: unknown task")


def test_importing_the_package_loads_nothing_heavy():
    program = "import sys; from jaxswarm import *;"
    program += "print({'distrax', 'matplotlib', 'tensorboardX'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).strip() == b"set()"


def test_a_finished_run_without_its_checkpoint_is_not_trained_again(finished, tmp_path, capsys):
    copy = shutil.copytree(finished, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    assert "is finished" in refusal(capsys, training.main, "ppo", ["--resume", str(copy)])
    assert len(logs.read(copy, "train")) == 100


def test_a_subclass_is_not_resumed_as_its_base(tmp_path):
    class Harder(Probe):
        pass

    RunFolder.create(tmp_path, RunConfig.resolve("ppo", Harder.create(), "default", {}))
    with pytest.raises(jaxswarm.InputError, match="the class Harder"):
        RunFolder.open(tmp_path)


def test_a_policy_with_a_central_critic_loads_on_another_team(tmp_path):
    env = jaxswarm.make("search")
    config = RunConfig.resolve("ppo", env, "default", {"network": {"central_critic": True}})
    blank = jax.eval_shape(NetworkPolicy.untrained, jax.random.key(0), env, config.learner.network)
    policy = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), blank)
    RunFolder(tmp_path, config).save_policy(0, 1, policy, "policy.npz")
    larger = jaxswarm.make("search", num_drones=5)
    loaded, ts = (
        jaxswarm.load_policy(tmp_path, larger),
        jax.eval_shape(larger.reset, jax.random.key(0))[1],
    )
    assert jax.eval_shape(loaded.scores, loaded.init(), ts.obs)[1].shape == (5, 4)
    assert changed_settings(tmp_path, larger) == ["num_drones"]


@pytest.mark.parametrize(
    ("planned", "count", "seconds", "expected"),
    [(10, 10, 0.5, 40), (100, 100, 4, 50), (100, 3, 0.5, 100), (100, 3, 3, 2), (1, 1, 60, 1)],
)
def test_chunks_shrink_only_after_one_that_took_too_long(planned, count, seconds, expected):
    assert next_count(planned, count, seconds, 2) == expected
