import json
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import Probe
from scipy import stats

import jaxswarm
from jaxswarm.commands import sweep
from jaxswarm.envs.registry import TASKS
from jaxswarm.evaluation import cells, intervals
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.table import Table
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.policies import sweeps
from jaxswarm.runs.policies import save_policy


class Follower(jaxswarm.Policy):
    def act(self, key, memory, obs, action_mask):
        return memory, obs[:, :2].argmax(-1)


class Swept(Probe):
    name = "swept"
    baselines: ClassVar = Probe.baselines | {"$\\bad[/x]$": lambda env: Follower()}

    @classmethod
    def create(cls, kind="cue", length=3, scale=1.0):
        return cls(jnp.float32(float(scale)), kind, int(length))


FOLLOWER = list(Swept.baselines)[1]  # A name that is neither valid markup nor a valid formula.


@pytest.fixture(autouse=True)
def workplace(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "swept", Swept)
    monkeypatch.chdir(tmp_path)


def run(tmp_path, line, *more):
    sweep.main(["--env", "swept", "--episodes", "40", *line.split(), *more])
    [folder] = (tmp_path / "runs").iterdir()
    return Table.from_json((folder / "sweep.json").read_text()), folder


def test_a_grid_holds_what_evaluate_gives_and_pairs_the_policies(tmp_path, capsys):
    line = "--over scale 2 0.5 --over length 3 1 --seed 4 --metric score --policy random"
    table, folder = run(tmp_path, line, FOLLOWER)
    assert len(table.rows) == 8
    env = Swept.create(scale=0.5, length=3)
    scores = [
        jaxswarm.evaluate(env, jaxswarm.load_policy(name, env), final_key(4), 40)["score"]
        for name in Swept.baselines
    ]
    row = table.row("swept", {"scale": 0.5, "length": 3}, FOLLOWER)
    assert row.metrics["score"].mean == pytest.approx(scores[1].mean())
    found = row.differences["score"]
    assert row.against == "random"
    assert found.low > 0
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(scores[1], scores[0]).confidence_interval()
    )
    assert f"{FOLLOWER} - random" in capsys.readouterr().out
    assert {file.name for file in folder.iterdir()} == {"sweep.json", "curves.png", "heat_maps.png"}


def test_checkpoints_are_an_axis_and_a_script_is_played_once(tmp_path, monkeypatch):
    env, config = Swept.create(), NetworkConfig().override({"encoder": "plain"})
    origin = {"task": "swept", "settings": {}, "options": {"network": {"encoder": "plain"}}}
    for seed, steps in enumerate((1000, 200)):
        policy = NetworkPolicy.untrained(jax.random.key(seed), env, config)
        save_policy(tmp_path / f"mine/checkpoints/seed_3/policy_{steps}.npz", policy, origin)
    (tmp_path / "mine/seed_3").mkdir()
    played = []
    monkeypatch.setattr(
        cells, "evaluate", lambda *a, progress: played.append(a) or jaxswarm.evaluate(*a)
    )

    table, _ = run(tmp_path, "--checkpoints --split length --policy random mine")
    whole = [row for row in table.rows if not row.among]
    assert [(row.point[sweeps.STEPS], row.policy) for row in whole] == [
        (steps, name) for steps in (200, 1000) for name in ("random", "mine, seed 3")
    ]
    assert len(played) == 3
    last = jaxswarm.evaluate(env, policy, final_key(0), 40)["score"].mean()
    assert whole[1].metrics["score"].mean == pytest.approx(last)
    assert len(sweeps.cells([({}, env)], ["mine/seed_3"], 1, checkpoints=True)) == 2


def test_a_split_takes_each_value_or_else_the_quartiles():
    def parts(lengths):
        episodes = {"length": np.float32(lengths), "score": np.arange(len(lengths), dtype=float)}
        rows = cells.split([cells.Played(Swept.create(), {}, "a", episodes)], "length")
        return {row.among["length"]: (row.episodes, row.metrics["score"].mean) for row in rows}

    assert parts([2, 0.1, np.nan, 2]) == {0.1: (1, 1), 2: (2, 1.5)}
    assert [count for count, _ in parts(np.arange(101)).values()] == [25, 25, 25, 26]
    assert parts([np.nan]) == {}


def test_differences_use_the_common_episodes_and_never_claim_certainty():
    env = jaxswarm.make("search")
    ours = {"success": np.ones(1000), "time_to_find": np.array([1, np.nan, 5, 9, 99])}
    theirs = {"success": np.ones(500), "time_to_find": np.array([0, 7, np.nan, 6])}
    found = intervals.differences(env, ours, theirs)
    assert (found["time_to_find"].mean, found["time_to_find"].count) == (2, 2)
    assert found["success"].count == 500
    assert found["success"].high == -found["success"].low == pytest.approx(0.0055, abs=1e-4)


def test_paired_shares_cover_the_truth():
    changes = np.random.default_rng(0).choice([-1, 0, 1], (2000, 300), p=[0.01, 0.95, 0.04])
    covered = [each.low <= 0.03 <= each.high for each in map(intervals.paired_shares, changes)]
    assert 0.93 < np.mean(covered) < 0.98


def test_an_entry_of_a_setting_can_be_swept():
    points = sweeps.grid("navigation", {"num_drones": 2}, {"scenario.alpha": ["0.25", "2"]})
    assert [
        (p["scenario.alpha"], float(env.scenario.alpha), env.num_agents) for p, env in points
    ] == [
        (0.25, 0.25, 2),
        (2, 2, 2),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "nothing to sweep"),
        ("--over density 0.1 7", "density must be between"),
        ("--over densty 0.1", "Did you mean 'density'"),
        ("--over density", "needs 1 to 100 values"),
        ("--over density 0.1 0.10", "same value twice"),
        ("--over density 0.1 --over density 0.2", "swept twice"),
        ("--over density 0.1 --env.density 0.2", "both swept and fixed"),
        ("--over density.low 0.1", "density has no parts"),
        ("--over density 0.1 --over comm_range 1 --checkpoints", "at most two axes"),
        ("--checkpoints", "needs a run folder"),
        ("--checkpoints --policy full", "holds no checkpoints"),
        ("--split lost", "unknown search metric"),
        ("--split spl --metric sucess", "Did you mean 'success'"),
        ("--split spl --policy frontier fronteer", "Did you mean 'frontier'"),
        ("--split spl --out full", "never overwrites"),
        ("--split spl --episode 3", "Did you mean 'episodes'"),
        ("--env navigation --over num_drones 3 4 --policy optimal", "at num_drones = 4"),
    ],
)
def test_bad_input_is_refused_before_any_work(line, message, tmp_path, monkeypatch, capsys):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/notes.json").write_text(json.dumps("mine"))
    monkeypatch.setattr(sweep, "play", None)
    monkeypatch.setattr("jaxswarm.planning.exact._backup", None)
    with pytest.raises(SystemExit, match="2"):
        sweep.main(line.split())
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
