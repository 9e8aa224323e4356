import re
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm
from eval.reproduction import command as reproduce
from eval.reproduction import folder, measuring, planners, points, published
from jaxswarm.evaluation import cells
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.table import Table

HEADER = {"command": "train `x` | <b>", "commit": "abc", "seed": 1, "steps": 10, "hardware": "CPU"}
HEADER |= {"learner": "ppo", "options": {"reward": {"task": 1.0}}}
OURS = SimpleNamespace(env=None, config=SimpleNamespace(encoder="plain", body="dense"), params={})


def invented(env, policy, key, count, progress):
    """Our policy is perfect and the scripts are poor, but for one drone on `search`."""
    good = (policy is OURS) != (env.name == "search" and env.num_agents == 1)
    noise = np.random.default_rng(0).uniform(size=count)
    score = np.ones(count) if good else np.float32(noise < 0.5)
    episodes = dict.fromkeys(env.metrics, score)
    changes = {"damage": 50 - 40 * score, "discounted_return": 300 * score}
    changes["drones_lost"] = np.floor(3 * noise)
    return episodes | {name: changes[name] for name in changes if name in episodes}


@pytest.fixture
def inventing(monkeypatch):
    monkeypatch.setattr(measuring, "acting_shapes", lambda *_: {})
    monkeypatch.setattr(measuring, "load_trained", lambda name, env: (OURS, HEADER))
    monkeypatch.setattr(cells, "evaluate", invented)
    monkeypatch.setattr(measuring, "_maps", lambda played: [])


def section(text, title):
    return text.split(f"## {title}")[1].split("\n## ")[0]


def test_the_page_states_what_the_table_holds(inventing, tmp_path):
    reproduce.main(["--episodes", "60", "--out", str(tmp_path)])
    text = (tmp_path / "results.md").read_text(encoding="utf-8")
    wins = section(text, "Where a script")
    assert "`frontier` has the better `success` at 4 of 65 points: N = 1; N = 1, c = 2;" in wins
    assert "defense" not in wins
    assert "recharge" not in wins
    below = section(text, "Where we fall below")
    assert set(re.findall(r"\| `search` \| (N = \d)", below)) == {"N = 1"}
    assert re.search(r"\| N = 1 \| Success, % \|.*\| 79\.0 \[75\.2, 82\.3\].*\*\*no\*\*", below)
    assert "`defense`: worse in 0 of 1" in below
    assert "A quick look" in text
    assert "`mcts` †" in text
    assert "`` train `x` | <b> ``" in text
    targets = re.findall(r"\]\(([^#)]+)", text)  # Outside the docs, only pictures are linked.
    assert sorted(tmp_path / name for name in targets) == sorted(tmp_path.glob("images/*"))
    assert len(targets) == 4


def test_one_task_is_redone_and_the_page_is_redrawn_from_json(inventing, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "PICTURES", {task: {} for task in points.POINTS})
    out = ["--out", str(tmp_path)]
    reproduce.main(["--env", "defense", "recharge", "--episodes", "20", *out])
    reproduce.main(["--env", "defense", "--episodes", "30", *out])
    with pytest.raises(SystemExit):  # It would replace those with fewer.
        reproduce.main(["--env", "defense", "--episodes", "20", *out])
    rows = folder.read(tmp_path).rows
    assert {(row.task, row.episodes) for row in rows} == {("defense", 30), ("recharge", 20)}
    text = (tmp_path / "results.md").read_bytes()
    (tmp_path / "results.md").unlink()
    monkeypatch.setattr(cells, "evaluate", None)
    reproduce.main(["--render", *out])
    assert (tmp_path / "results.md").read_bytes() == text


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("results.md", "", "not written by this command"),
        ("results.json", "", "not a jaxswarm file"),
        ("images/results_defense.png", "", "belongs to no results.json"),
        ("notes", "--full --store notes", "not a jaxswarm file"),
        ("notes", "--render", "holds no results.json"),
        ("notes", "--render --full", "no other option"),
        ("notes", "--env serch", "Did you mean 'search'"),
        ("notes", "--env search --full", "leaves out"),
        ("notes", "--store new.npz", "give both"),
        ("notes", "--full --store new.npz --episodes 20", "whole rows"),
        ("notes", "--episodes 0", "episodes must be between"),
    ],
)
def test_bad_input_is_refused_and_no_file_is_lost(
    name, line, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(measuring, "prepare", None)
    (tmp_path / "images").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        reproduce.main(["--out", ".", *line.split()])
    assert message in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_the_stored_planners_played_todays_episodes():
    stored, env = planners.Planners.load(), jaxswarm.make("navigation", num_drones=1)
    counts = {name: len(each["success"]) for (_, name), each in stored.episodes.items()}
    assert counts == planners.EPISODES
    again = jaxswarm.evaluate(env, jaxswarm.load_policy("optimal", env), final_key(0), 200)
    same = np.isclose(
        again["discounted_return"], stored.episodes[1, "optimal"]["discounted_return"][:200]
    )
    assert same.mean() > 0.9  # Rounding may settle a tie otherwise on another machine.


def test_our_maps_agree_with_the_published_table():
    for point in points.search(density=0.1), points.search(density=0.35):
        env = jaxswarm.make("search", **point)
        found = measuring._map_statistics(env, final_key(1), jnp.arange(500))
        expected = Table({}, published.rows()).row("search", point, published.MAPS)
        for name, estimate in expected.metrics.items():
            assert found[name].mean() == pytest.approx(estimate.mean, rel=0.12)


def test_pooled_faults_use_each_instance_once():
    env = jaxswarm.make("search")
    played = [
        cells.Played(env, point, name, {"success": np.arange(20.0), "rate": np.full(20, index)})
        for name in ("pretrained", "frontier")
        for index, point in enumerate(points.SWEEPS["fault_prob"])
    ]
    pooled = next(measuring._pooled(played)).episodes
    assert sorted(pooled["success"]) == list(range(20))
    assert np.bincount(pooled["rate"]).tolist() == [0, 4, 4, 4, 4, 4]
