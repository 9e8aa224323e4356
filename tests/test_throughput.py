import json

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from probes import Probe

import jaxswarm
from benchmarks import throughput


def test_the_benchmark_prints_and_saves_a_row_and_never_overwrites(tmp_path, capsys):
    copy, out = tmp_path / "rates.json", tmp_path / "out"
    options = ["--env", "navigation", "--num-envs", "3", "--large-envs", "0", "--seconds", "0.01"]
    options += ["--keep-cache", "--json", str(copy), "--out", str(out)]
    throughput.main(options)
    document = json.loads(copy.read_text())
    assert document.pop("written_by") == "benchmarks.throughput"
    (row,) = document["results"]
    assert (row["task"], row["worlds"]) == ("navigation", 3)
    assert document["versions"]["jax"] == jax.__version__
    shown = f"{float(format(row['steps_per_second'], '.3g')):,.0f}"
    assert shown in capsys.readouterr().out
    assert shown in (out / "throughput.md").read_text()
    assert (out / "throughput.png").read_bytes().startswith(b"\x89PNG")

    with pytest.raises(SystemExit):
        throughput.main(options)
    assert "already holds throughput" in capsys.readouterr().err
    assert json.loads((out / "throughput.json").read_text()) == document


COUNTING = Partial(lambda key, age: (age + 1, age))


@pytest.mark.parametrize("loop", [throughput.PLAY, throughput.PLAIN])
def test_a_player_takes_the_steps_asked_for(loop):
    player = throughput.Player(COUNTING, np.zeros(4, np.int32), loop)
    player.rollouts(3)
    player.rollouts(2)
    age, last = player.carry
    assert (age.tolist(), last.tolist()) == ([160] * 4, [159] * 4)


def test_rollouts_take_as_many_steps():
    env = Probe.create(length=1000)
    worlds = jaxswarm.AutoReset(env, 4).reset(jax.random.key(0))
    player = throughput.Player(Partial(throughput.random_step, env), worlds, throughput.ROLLOUTS)
    player.rollouts(5)
    assert player.carry[0].state["time"].tolist() == [160] * 4


def test_staggering_spreads_the_ages():
    assert throughput.staggered(COUNTING, np.zeros(4, np.int32)).tolist() == [400, 267, 134, 1]


@pytest.mark.parametrize("task", ["search", "navigation", "recharge"])
def test_a_large_task_has_ten_times_the_team(task):
    assert throughput.large(task).num_agents == 10 * jaxswarm.make(task).num_agents
