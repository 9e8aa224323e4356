"""Settings on top of a saved config, and numbers as people type them."""

import json

import pytest
from running import refusal

import jaxswarm
from jaxswarm.commands import evaluation, training
from jaxswarm.runs import loop


@pytest.fixture
def begin(tmp_path, monkeypatch):
    """Makes the folder of a command line, trains nothing, and returns the folder and its config."""
    monkeypatch.setattr(loop, "complete", lambda folder, **_: loop.Run(folder.path, [], None))

    def begin(*argv):
        out = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        training.main("ppo", [*" ".join(map(str, argv)).split(), "--out", str(out)])
        return out, json.loads((out / "config.json").read_text())

    return begin


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("--env recharge --learning-rate 1e-3", "--env.reward lazy"),
        ("--env recharge --env.weights.move 0.5", "--env.reward lazy"),
        ("--env recharge --recipe plain", "--env.weights.needed 2"),
        ("--env recharge", "--env.num-chargers 4 --env.num-clients 12"),
        ("--env recharge --env.drain 0.02", "--env.num-clients 1"),
        ("--env defense", "--env.num-drones 20"),
    ],
)
def test_what_follows_from_a_changed_setting_is_as_in_a_new_run(first, change, begin):
    saved, _ = begin(first)
    repeated, new = begin("--config", saved, change)[1], begin(first, change)[1]
    for config in (repeated, new):
        config["options"]["reward"] = {k: x for k, x in config["options"]["reward"].items() if x}
    assert repeated == new


def test_a_value_that_may_or_may_not_follow_must_be_given(begin, capsys):
    saved, _ = begin("--env recharge --total-steps 1e5")
    said = refusal(capsys, begin, "--config", saved, "--env.num-chargers 4")
    assert "Choose one with --total-steps" in said
    _, config = begin("--config", saved, "--env.num-chargers 4 --total-steps 1e5")
    assert config["options"]["total_steps"] == 100_000
    assert "is a run of recharge" in refusal(capsys, begin, "--config", saved, "--env search")


def test_a_saved_config_may_be_larger_than_a_written_one(begin, tmp_path):
    scenario = jaxswarm.make("navigation").settings()["scenario"]
    walls = [[x, y, z] for x in range(20, 70) for y in range(100) for z in range(4)]
    scenario |= {"grid_size": [100, 100, 5], "obstacle_cells": walls}
    (file := tmp_path / "map.yaml").write_text(json.dumps(scenario))
    saved, config = begin("--env navigation --env.scenario", file)
    assert (saved / "config.json").stat().st_size > 2**20
    assert begin("--config", saved)[1] == config


@pytest.mark.parametrize(
    "argv",
    [
        "--env.fault-prob 0,01",
        "--env.fault-prob [0,01]",
        "--env.fault-prob 0,001 0,003",
        "--env.max-rounds 1,500",
        "--env.max-rounds 2.000",
        "--env recharge --env.start-battery 0,6",
        "--env defense --env.num-drones 1,200",
        "--total-steps 1,000,000",
        "--episodes 2.000",
        "--learning-rate 0,001",
        "--network.shared-widths 1,024",
        "--network.shared-widths 1,280",
        "--network.shared-widths 2 048",
    ],
)
def test_a_number_that_could_be_read_in_two_ways_is_refused(argv, begin, capsys):
    assert "point" in refusal(capsys, begin, argv)


def test_the_same_holds_in_files_and_for_planners(begin, tmp_path, capsys):
    for line in ("env.fault_prob: 0,01", "episodes: 2.000", "env.max_rounds: 1\u202f500"):
        (file := tmp_path / "options.yaml").write_text(line, encoding="utf-8")
        assert "point" in refusal(capsys, begin, "--config", file)
    with pytest.raises(jaxswarm.InputError, match="seconds must be a number, not '0,5'"):
        jaxswarm.load_policy("mcts:seconds=0,5", jaxswarm.make("navigation"))


def test_lists_and_ranges_still_work(begin):
    _, config = begin(
        "--network.shared-widths 64,128 --env.num-drones 1 4 --env.comm-range [2,12]",
        "--learning-rate 1.000",
    )
    assert config["options"]["network"]["shared_widths"] == [64, 128]
    assert config["options"]["learning_rate"] == 1
    assert (config["settings"]["num_drones"], config["settings"]["comm_range"]) == ([1, 4], [2, 12])


def test_a_table_shows_the_settings_that_differ(capsys):
    argv = "--env recharge --env.reward lazy --env.max-steps 2 --policy idle --episodes 2"
    evaluation.main(argv.split())
    assert "\nwith reward = lazy, max_steps = 2\n" in capsys.readouterr().out
