import json

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxswarm
from benchmarks import goals, throughput


def test_the_benchmark_prints_and_saves_a_row_and_never_overwrites(tmp_path, capsys):
    copy, out = tmp_path / "rates.json", tmp_path / "out"
    options = ["--env", "navigation", "--num-envs", "3", "--large-envs", "0", "--seconds", "0.01"]
    options += ["--keep-cache", "--json", str(copy), "--out", str(out)]
    throughput.main(options)
    document = json.loads(copy.read_text())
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


@pytest.mark.parametrize("loop", [goals.PLAY, goals.PLAIN])
def test_a_player_takes_the_steps_asked_for_and_staggering_spreads_the_ages(loop):
    counting = Partial(lambda key, age: (age + 1, age))
    player = throughput.Player(counting, np.zeros(4, np.int32), loop)
    player(3)
    player(2)
    age, last = player.carry
    assert (age.tolist(), last.tolist()) == ([5] * 4, [4] * 4)
    player.start(np.zeros(4, np.int32))
    assert player.staggered().tolist() == [400, 267, 134, 1]


@pytest.mark.parametrize("task", ["search", "navigation", "recharge"])
def test_a_large_task_has_ten_times_the_team(task):
    assert throughput.large(task).num_agents == 10 * jaxswarm.make(task).num_agents
