import json
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm
from benchmarks import (
    check_gpu,
    command,
    equal_work,
    flops,
    harness,
    kernels,
    report,
    suite,
    time_to_score,
)
from benchmarks.scores import SCORES, Score
from jaxswarm.networks.policy import input_shapes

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


def test_flops_are_those_of_the_layers_shapes():
    env, ppo = equal_work.setting("navigation", "ppo")
    first = 2 * input_shapes(env, ppo.network)[1].vector.size * 64  # Its input needs no gradient.
    rest = 2 * (2 * 64 * 64 + 64 * 8 + 64)
    assert flops.per_step(ppo, env) == 2 * first + rest + 4 * (4 * first + 3 * rest)

    def loop(x):
        return jax.lax.scan(lambda x, _: (x @ x, None), x, length=5)[0]

    assert flops.in_products(jax.make_jaxpr(loop)(jnp.ones((3, 3)))) == 5 * 2 * 3**3


@pytest.mark.parametrize(("bar", "sign", "passes"), [(5, 1, 1), (5, -1, 0), (9, 1, 0), (9, -1, 1)])
def test_a_score_is_passed_from_the_right_side(monkeypatch, bar, sign, passes):
    monkeypatch.setattr(jaxswarm, "evaluate", lambda *a: {"x": np.resize([6.0, 8.0], a[-1])})
    assert bool(Score("", {}, {"x": bar}, 300, sign).judge(None, None)) == passes


def test_seeds_that_never_pass_count_as_the_slowest():
    def run(seconds):
        return {"seconds": seconds, "cpu_seconds": 1.0, "steps": 1, "score": {}}

    assert time_to_score.summary(SCORES["search"], [run(1.0), None, run(3.0)])["seconds"] == 3
    assert time_to_score.summary(SCORES["search"], [run(1.0), None, None])["seconds"] is None


def test_kernels_and_waits_are_counted_through_loops_and_branches():
    def program(x):
        def turn(x, _):
            x = jax.lax.while_loop(lambda x: x[0] < 9, jnp.exp, x)
            return jax.lax.cond(x[1] > 0, jnp.sort, jnp.cumsum, x), None

        with jax.named_scope("outer"):
            return jax.lax.scan(turn, x, length=5)[0]

    counted = kernels.Program(jax.jit(program).lower(jnp.ones(7)).compile().as_text())
    turn, whole = counted.turn_of("outer"), counted.cost(counted.entry)
    assert (turn.waits, turn.decisions, whole.waits, whole.decisions) == (3, 2, 15, 2)
    assert 5 <= turn.kernels <= whole.kernels / 5 < turn.kernels + 1


def test_the_gpu_check_fails_on_a_missed_bar_and_is_refused_without_a_gpu(tmp_path, monkeypatch):
    def verdict(task, **means):
        scores = {name: dict.fromkeys(("mean", "low", "high"), x) for name, x in means.items()}
        (tmp_path / "results.json").write_text(json.dumps({"policies": {"ppo": scores}}))
        return check_gpu.recipe(None, "ppo", task, tmp_path, rehearse=False)[0]

    monkeypatch.setattr(check_gpu, "run", lambda *arguments: None)
    assert [verdict("search", success=1, spl=spl) for spl in (0.9, 0.5)] == [True, False]
    assert [verdict("defense", damage=damage) for damage in (1, 50)] == [True, False]
    monkeypatch.setattr(harness.Bench, "call", lambda *arguments, **_: {"devices": ["cpu"]})
    with pytest.raises(SystemExit, match="2"):
        check_gpu.main([])
