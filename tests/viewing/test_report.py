"""Comparisons of run folders whose logs are written by hand."""

import functools
import json

import pytest

import jaxswarm
from jaxswarm.commands import report as command
from jaxswarm.evaluation.intervals import Estimate
from jaxswarm.evaluation.report import Report
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import RunFolder
from jaxswarm.viewing import compare


@functools.cache
def config(task, **settings):
    return RunConfig.resolve("dqn", jaxswarm.make(task, **settings), "default", {})


def write_run(path, offsets, final=0.5, task="navigation", num_drones=1):
    """Each seed's every metric is its offset plus the steps."""
    env = RunFolder.create(path, config(task, num_drones=num_drones)).config.env
    records = [
        {"seed": seed, "steps": steps, "learner/realised_return": 0}
        | dict.fromkeys(env.metrics, offset + steps)
        for steps in (10, 20)
        for seed, offset in enumerate(offsets)
    ]
    (path / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    if final is not None:
        means = {"dqn": final, "dqn, seed 0": -7, "random": 0.125}
        rows = {k: dict.fromkeys(env.metrics, Estimate(v, 0, 1, 9)) for k, v in means.items()}
        (path / "results.json").write_text(Report(env, 9, 0, rows).to_json())
    return path


def test_a_curve_is_the_mean_of_the_seeds_within_their_range(tmp_path):
    axes = compare(write_run(tmp_path / "a", [0, 1, 5]), write_run(tmp_path / "b", [3])).figure.axes
    assert [each.get_title() for each in axes[:2]] == ["discounted_return", "success"]
    assert [line.get_ydata().tolist() for line in axes[0].lines] == [[12, 22], [13, 23]]
    corners = {tuple(point) for point in axes[0].collections[0].get_paths()[0].vertices}
    assert corners == {(10, 10), (10, 15), (20, 20), (20, 25)}


def test_a_task_without_a_return_shows_the_learners(tmp_path):
    axes = compare(write_run(tmp_path / "a", [0], task="defense")).figure.axes
    assert {"damage", "learner/realised_return"} <= {each.get_title() for each in axes}


def test_only_runs_on_the_same_episodes_share_a_table(tmp_path):
    comparison = compare(
        write_run(tmp_path / "one" / "run", [0], final=0.25),
        write_run(tmp_path / "two" / "run", [0], final=0.75),
        write_run(tmp_path / "pair", [0], num_drones=2),
        write_run(tmp_path / "cut", [0], final=None),
    )
    tables = [[(k, v["success"].mean) for k, v in r.results.items()] for r in comparison.reports]
    assert tables == [
        [("one/run: dqn", 0.25), ("two/run: dqn", 0.75), ("random", 0.125)],
        [("pair: dqn", 0.5), ("random", 0.125)],
    ]
    assert "pair and one/run differ in the task's scenario" in comparison.notes
    assert "cut has no final results" in comparison.notes


def test_the_command_keeps_a_name_as_text_and_replaces_only_if_told(tmp_path, capsys):
    out = tmp_path / "curves.png"
    out.write_text("mine")
    words = [str(write_run(tmp_path / "$^$ [red]", [0, 1])), "--out", str(out)]
    with pytest.raises(SystemExit):
        command.main(words)
    assert out.read_text() == "mine"
    command.main([*words, "--overwrite"])
    assert out.read_bytes().startswith(b"\x89PNG")
    assert "$^$ [red]: dqn" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("other", "file", "content", "message"),
    [
        ("missing", None, "", "missing is not a run: it is no folder"),
        (".", None, "", "is not a run: it holds no config.json"),
        ("defense", None, "", "run is a run of navigation and defense one of defense"),
        ("run", "results.json", "{}", "results.json is damaged"),
        ("run", "metrics.jsonl", "", "has logged nothing yet"),
        ("run", "metrics.jsonl", "7\n", "is damaged"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, file, content, message, tmp_path, capsys):
    run, out = write_run(tmp_path / "run", [0]), tmp_path / "curves.png"
    write_run(tmp_path / "defense", [0], task="defense")
    if file:
        (run / file).write_text(content)
    with pytest.raises(SystemExit, match="2"):
        command.main([str(run), str(tmp_path / other), "--out", str(out)])
    assert message in capsys.readouterr().err
    assert not out.exists()
