import json
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm
from benchmarks import command, equal_work, flops, goals, harness, report, suite, time_to_score
from benchmarks.peers import train, tuning
from benchmarks.peers.task import FlatTask, PeerPolicy, save_policy
from benchmarks.scores import Score

PART = report.Part(
    "made_up",
    "A part.",
    None,
    {"name": "Name", "rate": "Rate", "unused": "Unused"},
    report.Plot("rate", "name", labels=("name",)),
)


@pytest.fixture
def now(monkeypatch):
    """A clock that moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(time, "process_time", lambda: 2 * now[0])
    return now


def test_rates_and_ratios_follow_the_work_done(now):
    def work(count):
        now[0] += 0.001 * count

    def quadratic(count):
        work(count**2)

    row = harness.Clock().rate("rate", work, per_unit=7)
    assert (row["rate"], row["per_cpu_second"]) == pytest.approx((7000, 3500))
    assert harness.Clock().tenfold(work)["tenfold"] == pytest.approx(10)
    assert harness.Clock().tenfold(quadratic)["tenfold"] == pytest.approx(100)
    twelvefold = harness.Clock().tenfold(work, larger=lambda count: work(12 * count))
    assert twelvefold["tenfold"] == pytest.approx(12)


def test_a_table_shows_the_median_and_its_range_and_drops_empty_columns():
    rows = [{"name": "a"} | harness.spread("rate", [1234.5, 9.0, 99_999.0]), {"name": "b"}]
    assert report.markdown(report.cells(PART.columns, rows)) == (
        "| Name | Rate |\n|---|---|\n| a | 1,230 (9.00–100,000) |\n| b |  |\n"
    )


def test_a_failing_part_keeps_its_rows_and_lets_the_next_run(tmp_path, monkeypatch, capsys):
    def whole(bench, args):
        yield {"name": "a"} | harness.spread("rate", [1.0])

    def failing(bench, args):
        yield from whole(bench, args)
        with bench.process(["json.tool", "no such file"]) as process:
            process.wait()

    machine = {"processor": "", "cores": 1, "jax": "", "python": "", "devices": []}
    monkeypatch.setattr(harness.Bench, "call", lambda *arguments, **keywords: machine)
    parts = [report.Part(f.__name__, "", f, PART.columns, PART.plot) for f in (failing, whole)]
    with pytest.raises(SystemExit) as stop:
        command.run("suite", "", parts, ["--out", str(tmp_path)])
    assert stop.value.code == 1
    assert "no such file" in capsys.readouterr().err
    saved = [json.loads((tmp_path / f"{part.name}.json").read_text()) for part in parts]
    assert [(each["complete"], len(each["results"])) for each in saved] == [(False, 1), (True, 1)]


@pytest.mark.parametrize(
    "options", [["--num-envs", "0"], ["--seconds", "nan"], ["--peers", "no-such-python"]]
)
def test_bad_options_are_refused_before_any_work(options, tmp_path, capsys):
    with pytest.raises(SystemExit):
        suite.main([*options, "--out", str(tmp_path / "out")])
    assert options[1] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_goals_hold_us_against_the_fastest_peer(tmp_path):
    def save(name, keys, *rows):
        results = [dict(zip(keys.split(), row, strict=True)) for row in rows]
        (tmp_path / f"{name}.json").write_text(json.dumps({"results": results}))

    save(
        "throughput",
        "task loop worlds steps_per_second tenfold",
        *((goals.MPE, "plain", 1024, 1.0, None), (goals.MPE, "plain", 10_240, 4.0, 2.5)),
        *(("search", "play", 1024, 6.0, None), ("search", "play", 10_240, 4.0, 15.0)),
        *(("search", "plain", 1024, 2.0, None), (goals.MPE, "play", 1024, 12.0, None)),
    )
    save(
        "equal_work",
        "learner task library variant steps_per_second",
        ("dqn", "search", "jaxswarm", None, 6.0),
        ("dqn", "search", "rejax", "slow", 1.0),
        ("dqn", "search", "rejax", "quick", 2.0),
    )
    save(
        "time_to_score",
        "task library options seconds",
        ("navigation", "jaxswarm", "short", 4.0),
        ("navigation", "rejax", "tuned", 40.0),
        ("navigation", "Stable-Baselines3", "tuned", 6.0),
        ("navigation", "rejax", f"tuned, {goals.OUR_START}", 5.0),
        ("defense", "jaxswarm", "short", None),
    )
    assert [(line[1], line[-1]) for line in goals.table(tmp_path)[1:]] == [
        ("6.00×", "aim"),
        ("2.00×", "aim"),
        ("0.500×", "no"),
        ("1.50×", "must"),
        ("15.0×", "no"),
        ("6.00×", "aim"),
        ("3.00×", "aim"),
        ("1.50×", "no"),
        ("1.25×", "no"),
        ("not reached", "no"),
    ]


def test_flops_are_those_of_the_layers_shapes():
    env, ppo = equal_work.setting("navigation", "ppo")
    first = 2 * FlatTask(env, ppo, 1).width * 64  # Its input needs no gradient.
    rest = 2 * (2 * 64 * 64 + 64 * 8 + 64)
    assert flops.per_step(ppo, env) == 2 * first + rest + 4 * (4 * first + 3 * rest)

    def loop(x):
        return jax.lax.scan(lambda x, _: (x @ x, None), x, length=5)[0]

    assert flops.in_products(jax.make_jaxpr(loop)(jnp.ones((3, 3)))) == 5 * 2 * 3**3


def test_a_peer_is_judged_on_the_actions_that_it_chose(tmp_path):
    task = train.flat_task(1)
    ts = task.env.reset(jax.random.key(0))[1]

    def act(width, bias):
        save_policy(tmp_path, 1, task, [(np.zeros((width, len(bias)), np.float32), bias)])
        policy = PeerPolicy.load(tmp_path / "policy_1.npz", task.env)
        return policy.act(None, (), ts.obs, ts.action_mask)[1].tolist()

    assert act(task.width, np.eye(64)[3 + 8 * 5]) == [3, 5]  # a joint action
    assert act(task.width, np.eye(16)[3] + np.eye(16)[8 + 5]) == [3, 5]  # a head for each drone
    assert act(task.width // 2, np.eye(8)[3]) == [3, 3]  # a network that the drones share


@pytest.mark.parametrize(("bar", "sign", "passes"), [(5, 1, 1), (5, -1, 0), (9, 1, 0), (9, -1, 1)])
def test_a_score_is_passed_from_the_right_side(monkeypatch, bar, sign, passes):
    monkeypatch.setattr(jaxswarm, "evaluate", lambda *a: {"x": np.resize([6.0, 8.0], a[-1])})
    assert bool(Score("", {}, {"x": bar}, 300, sign).judge(None, None)) == passes


def test_seeds_that_never_pass_count_as_the_slowest():
    def run(seconds):
        return {"seconds": seconds, "cpu_seconds": 1.0, "steps": 1, "score": {}}

    assert time_to_score.summary(train.SCORE, [run(1.0), None, run(3.0)])["seconds"] == 3
    assert time_to_score.summary(train.SCORE, [run(1.0), None, None])["seconds"] is None


def test_the_peers_run_with_the_best_options_that_their_tuning_found():
    for library, record in json.loads(train.TUNING_FILE.read_text()).items():
        assert train.winner(library) == (library, record["winner"])
        assert all(value in tuning.GRID[name] for name, value in record["winner"].items())
        best = min(record["trials"], key=lambda trial: trial["cpu_seconds"])
        assert best["change"] in ["none", *(f"{k}={v}" for k, v in record["winner"].items())]
