import json

from benchmarks import throughput


def test_the_benchmark_prints_and_saves_a_row(tmp_path, capsys):
    out = tmp_path / "rates.json"
    throughput.main(["--env", "navigation", "--num-envs", "3", "--json", str(out)])
    (row,) = json.loads(out.read_text())["results"]
    assert (row["task"], row["worlds"]) == ("navigation", 3)
    assert f"{row['steps_per_second']:,.0f}" in capsys.readouterr().out
