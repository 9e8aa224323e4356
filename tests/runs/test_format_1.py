"""Run folders that release 0.1.0 saved must open, whole, in every later one.

Never make `tests/format_1` again. It lacks only the files that a run writes anew from its logs.
"""

import json
import shutil

import numpy as np
import pytest
from locations import ROOT
from running import weights

import jaxswarm
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.runs import logs, migrations
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.loop import resume


@pytest.fixture(params=["ppo", "dqn"])
def folder(request, tmp_path):
    return shutil.copytree(ROOT / "tests" / "format_1" / request.param, tmp_path / request.param)


def test_a_policy_scores_as_it_did(folder):
    env = jaxswarm.make("navigation", num_drones=1)
    saved = json.loads((folder / "results.json").read_text())["policies"][folder.name]
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy(folder, env), final_key(0), 100)
    assert saved["discounted_return"]["mean"] > 50
    assert episodes["discounted_return"].mean() == pytest.approx(
        saved["discounted_return"]["mean"], abs=0.01
    )


def test_a_checkpoint_trains_on(folder):
    total_steps = json.loads((folder / "config.json").read_text())["options"]["total_steps"]
    checkpoint, curve = folder / "checkpoints" / "latest.npz", logs.read(folder, "train")
    before = weights(checkpoint)
    run = resume(folder, total_steps + 10_000)
    after = weights(checkpoint)
    added = {"worlds/resting", "worlds/state/rounding", "memory", "policy/env/scenario/prospects"}
    assert after.keys() == before.keys() | added
    assert 0 < after["num_updates"] - before["num_updates"] < 6
    assert logs.read(folder, "train")[: len(curve)] == curve
    assert run.report.results[folder.name]["discounted_return"].mean > 50


def test_a_replay_keeps_every_row_at_its_age():
    def by_age(arrays, name):
        lanes = zip(arrays[name][0], arrays["replay/head"][0], strict=True)
        return [rows[(head - 1 - np.arange(len(rows))) % len(rows)] for rows, head in lanes]

    checkpoint = ROOT / "tests" / "format_1" / "dqn" / "checkpoints" / "latest.npz"
    old, new = weights(checkpoint), weights(checkpoint)
    for arrays in (old, new):  # As after time-outs, which added a row to single lanes.
        arrays["replay/head"][0, ::3] -= 1
    new = migrations.checkpoint(new, like={}, env=None)
    assert len(np.unique(old["replay/head"])) > len(np.unique(new["replay/head"])) == 1
    for name in (name for name in old if name.startswith("replay/rows/")):
        np.testing.assert_array_equal(by_age(new, name), by_age(old, name))


def test_a_run_of_the_withdrawn_quick_recipe_has_only_options_that_still_exist():
    config = json.loads((ROOT / "tests" / "format_1" / "ppo" / "config.json").read_text())
    config["options"] |= {"max_devices": 1, "optimise_code": False}
    assert not RunConfig.from_document(config).run.optimise_code
