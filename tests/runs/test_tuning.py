"""Sweeps over a learner's options."""

import json
import shutil

import chex
import jax
import numpy as np
import pytest
from probes import Probe
from running import SMALL, refusal, weights

from jaxswarm.commands import training
from jaxswarm.hardware.devices import Setup
from jaxswarm.learners.ppo import PPO
from jaxswarm.runs import logs, tuning
from jaxswarm.runs.groups import Groups

SWEEP = [*SMALL.split(), "--sweep.learning-rate", "1e-7", "1e-3", "--sweep.reward.task", "-1", "1"]


@pytest.fixture
def calls(monkeypatch):
    """The number of runs and the layers of each chunk."""
    seen, advance = set(), Groups.advance

    def spy(groups, count):
        seen.add((len(groups.states), groups.learners[0].network.policy_widths))
        return advance(groups, count)

    monkeypatch.setattr(Groups, "advance", spy)
    return seen


def test_numbers_share_one_program_and_each_run_is_as_alone(finished, tmp_path, calls, capsys):
    training.main("ppo", [*SWEEP, "--out", str(tmp_path)])
    assert calls == {(4, (64, 64))}
    rows = json.loads((tmp_path / "ranking.json").read_text())["policies"]
    means = {label: row["score"]["mean"] for label, row in rows.items() if label != "random"}
    assert list(means.values()) == sorted(means.values(), reverse=True)
    assert means["run_3: learning_rate=0.001 reward.task=1.0"] == 3
    assert means["run_2: learning_rate=0.001 reward.task=-1.0"] == 0
    assert str(tmp_path / next(iter(rows)).partition(":")[0]) in capsys.readouterr().out
    alone, swept = (logs.read(folder, "train")[0] for folder in (finished, tmp_path / "run_3"))
    assert swept["learner/value_loss"] == pytest.approx(alone["learner/value_loss"], rel=1e-3)

    # As if it had been killed with some of its runs saved and others not.
    expected = weights(tmp_path / "run_1" / "policy.npz")
    shutil.rmtree(tmp_path / "run_3" / "checkpoints")
    for name in ("policy.npz", ".checkpointed"):
        (tmp_path / "run_3" / name).unlink()
    training.main("ppo", [*SWEEP, "--resume", str(tmp_path)])
    assert calls == {(4, (64, 64)), (1, (64, 64))}
    chex.assert_trees_all_equal(weights(tmp_path / "run_1" / "policy.npz"), expected)
    again = json.loads((tmp_path / "ranking.json").read_text())["policies"]
    assert list(again) == list(rows)
    assert "differ" in refusal(
        capsys, training.main, "ppo", [*SWEEP[:-1], "2", "--resume", str(tmp_path)]
    )


@pytest.mark.slow
def test_shapes_run_in_turn_and_a_nan_loses_only_its_own_row(tmp_path, calls):
    over = {"network": {"policy_widths": [(8,), (8, 8)]}, "learning_rate": [1e-2, 1e30]}
    options = {"total_steps": 1e4, "num_envs": 16, "episodes": 50, "num_evaluations": 0}
    ranking = tuning.sweep(Probe.create(), over, out=tmp_path, num_seeds=2, **options)
    assert calls == {(4, (8,)), (4, (8, 8))}
    assert [label.split()[-1] for label in ranking.failures] == ["learning_rate=1e+30"] * 2
    assert [row["score"].count for row in ranking.report.results.values()] == [2, 2, 50]
    assert (ranking.best / "seed_1" / "policy.npz").exists()
    assert not list(tmp_path.glob("run_1/seed_*"))


@pytest.mark.slow
def test_runs_side_by_side_as_on_an_accelerator_learn_the_same(monkeypatch):
    def trained():
        env = Probe.create()
        learner = jax.tree.map(lambda x: np.float32([x, x]), PPO.for_task(env, {"num_envs": 16}))
        learner = learner.replace(clip=np.float32([0.01, 0.3]))
        groups = Groups.start(learner, env, np.uint32([5, 5]), Setup(), {}, lambda: None)
        assert len(groups.states) == (2 if jax.default_backend() == "cpu" else 1)
        groups.advance(2)
        return groups.on_host(lambda states: states.policy.params)

    in_turn = trained()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    chex.assert_trees_all_close(trained(), in_turn, atol=1e-4)
    assert np.abs(np.diff(in_turn["Dense_0"]["kernel"], axis=0)).max() > 1e-4


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("--sweep", "names options"),
        ("--sweep.clip 0.1", "list of values"),
        ("--sweep.clip 0.1 1e-1", "twice"),
        ("--sweep.clip 0.1 -1", "above 0"),
        ("--sweep.clp 0.1 0.2", "Did you mean 'clip'"),
        ("--sweep.clip 0.1 0.2 --clip 0.3", "both set and swept"),
        ("--sweep.seed 1 2", "--num-seeds"),
        ("--sweep.env.length 1 2", "one task"),
        ("--sweep.clip 0.1 0.2 --rank-by scor", "Did you mean 'score'"),
        ("--sweep.clip 0.1 0.2 0.3 --num-seeds 200", "between 1 and 256"),
        ("--rank-by score", "is for a sweep"),
    ],
)
def test_a_bad_sweep_is_named_before_anything_is_written(argv, message, tmp_path, capsys):
    argv = ["--env", "probe", "--out", str(tmp_path), *argv.split()]
    assert message in refusal(capsys, training.main, "ppo", argv)
    assert not any(tmp_path.iterdir())
