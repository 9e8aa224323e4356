"""The example programs, at a small size."""

import json
import re
import subprocess
import sys

import pytest
from locations import ROOT

import jaxswarm

EXAMPLES = [
    ("pqn", "1.2e6", "PQN", "success", 0.7),
    ("attention", "4e5", "ppo", "client_survival", 0.3),
]


@pytest.mark.parametrize("name", ["pqn", "attention"])
def test_an_example_uses_only_public_names_and_is_short(name):
    text = (ROOT / "examples" / f"{name}.py").read_text(encoding="utf-8")
    public = {*jaxswarm.__all__, "cpu"}
    assert set(re.findall(r"jaxswarm\.(\w+)", text)) <= public
    assert "from jaxswarm" not in text and len(text.splitlines()) <= 150


@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps", "row", "metric", "floor"), EXAMPLES)
def test_an_example_learns(name, steps, row, metric, floor, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
    options = ["--total-steps", steps, "--episodes", "64", "--out", tmp_path]
    subprocess.run([sys.executable, ROOT / "examples" / f"{name}.py", *options], check=True)
    rows = json.loads((tmp_path / "results.json").read_text())["policies"]
    assert rows[row][metric]["mean"] > floor > rows["random"][metric]["mean"]
