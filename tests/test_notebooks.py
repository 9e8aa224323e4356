"""The notebooks of `examples/`, each run from top to bottom in a kernel of its own."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "examples").glob("*.ipynb"))
# What each must show: how many pictures and players, and a sign that it did what it says.
EXPECTED = {
    "1_pure_steps": (2, 0, r"fault_prob +0: 0\.00 drones lost(.|\n)*0\.1: 2\.\d+ drones lost"),
    "2_train_and_watch": (1, 1, r"PPO: (6[5-9]|7\d)\.\d, with"),
    "3_your_own_task": (0, 2, r"ppo +(1\.000|0\.9\d\d) (.|\n)*steps on the edge: 0\b"),
}


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_leaves_nothing_behind(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"

    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    data = [output.get("data") or {"text/plain": output.text} for output in outputs]
    num_pictures, num_players, sign = EXPECTED[path.stem]
    assert sum("image/png" in each for each in data) == num_pictures
    assert sum("anim-slider" in each.get("text/html", "") for each in data) == num_players
    assert re.search(sign, "".join(each["text/plain"] for each in data))
    assert not list(tmp_path.iterdir())
