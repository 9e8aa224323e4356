"""Reading maps, and generating them."""

import jax
import numpy as np
import pytest
from locations import THIRD_PARTY
from numpy.testing import assert_array_equal
from scipy import ndimage

import jaxswarm
from jaxswarm.envs import generators, maps
from jaxswarm.runs.config import RunConfig

ROWS = ["..#..", ".....", "#.#.."]
BLOCKED = np.array([[cell == "#" for cell in row] for row in ROWS])
MOVING_AI = "type octile\nheight 3\nwidth 5\nmap\n..@..\n.G...\nT.W..\n"
SCEN = "version 1\n0\tmy room.map\t5\t3\t0\t0\t4\t2\t4.8\n0\tmy room.map\t5\t3\t4\t0\t1\t2\t3.8\n"


def saved(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("text", [MOVING_AI, "\n".join(ROWS)])
def test_a_file_reads_alike_however_it_was_saved(text, tmp_path):
    for variant in (text, "\ufeff" + text.replace("\n", " \r\n"), f"\n{text}\n\n"):
        assert_array_equal(maps.read(saved(tmp_path / "a.map", variant)), BLOCKED)


@pytest.mark.parametrize("source", [ROWS, "\n".join(ROWS), BLOCKED, BLOCKED.astype(int).tolist()])
def test_text_and_arrays(source):
    assert_array_equal(maps.read(source), BLOCKED)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["...", ".."], "line 2 has 2 cells, but the first row has 3"),
        (["..", ".x"], "line 2, column 2: 'x' is neither"),
        (MOVING_AI.replace("height 3", "height 4"), "says height 4, but 3 rows follow"),
        (MOVING_AI.replace("width 5", "width 6"), "line 5 has 5 cells, but the header says 6"),
        (MOVING_AI.replace("map\n", ""), "line 4 of the header must be `map`"),
        (np.zeros((257, 2)), "257 rows of 2 cells; the limit is 256"),
        ([[0, 255]], "0 for a free cell and 1 for an obstacle, not 255"),
        (["##"], "no free cell"),
        ("absent.map", "cannot read absent.map"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(source, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        maps.read(source)


def test_a_scen_file_gives_starts_and_goals_with_x_as_the_column(tmp_path):
    scen = saved(tmp_path / "a.scen", SCEN)
    scenario = jaxswarm.make("navigation", map=ROWS, scen=scen, num_drones=2).scenario.to_mapping()
    assert scenario["start_positions"] == [[0, 0, 0], [4, 0, 0]]
    assert scenario["goal_positions"] == [[4, 2, 0], [1, 2, 0]]
    assert scenario["obstacle_cells"] == [[0, 2, 0], [2, 0, 0], [2, 2, 0]]
    with pytest.raises(jaxswarm.InputError, match="lists 2 agents, and num_drones is 3"):
        jaxswarm.make("navigation", map=ROWS, scen=scen, num_drones=3)
    with pytest.raises(jaxswarm.InputError, match="line 2 is for a map 5 wide and 3 high"):
        jaxswarm.make("navigation", map=ROWS[:2], scen=scen)


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("navigation", {"scen": [[0, 0, 3, 0]], "num_drones": 1}, "cannot be reached"),
        ("navigation", {"scen": [[0, 0, 2, 0]], "num_drones": 1}, "inside an obstacle"),
        ("navigation", {"num_drones": 3}, "room for the starts and goals of 2 drones"),
        ("navigation", {"density": 0.1}, "density applies only where map is scattered"),
        ("search", {"spawn": (0, 0), "target": (0, 3)}, "walled off from the spawn"),
        ("search", {"grid_size": 8}, "grid_size applies only"),
    ],
)
def test_settings_that_do_not_fit_the_map_are_refused(task, settings, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.make(task, map=["..#.", "..#."], **settings)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("navigation", {"num_drones": 2, "swaps_collide": True}),
        ("navigation", {"num_drones": 1, "scen": [[0, 0, 4, 2]]}),
        ("search", {"target": (2, 4)}),
    ],
)
def test_a_runs_config_keeps_its_map(task, settings, tmp_path):
    env = jaxswarm.make(task, map=saved(tmp_path / "a.map", MOVING_AI), **settings)
    kept = RunConfig.resolve("ppo", env, None, {}).to_document()["settings"]
    assert kept["map"] == ROWS
    again = jaxswarm.make(task, **kept)
    assert jax.tree.all(jax.tree.map(np.array_equal, again, env))


def test_the_public_maps_load():
    if not (paths := list((THIRD_PARTY / "maps").glob("*.map"))):
        pytest.skip("they are not here")
    for path in paths:
        rows = path.read_text().splitlines()[4:]
        assert (~maps.read(path)).sum() == sum(row.count(".") for row in rows)


@pytest.mark.parametrize("name", ["rooms", "maze"])
def test_generated_walls_differ_and_leave_all_cells_joined(name):
    draw = jax.jit(jax.vmap(lambda key: generators.obstacles(key, name, (23, 17), 0.0)))
    drawn = np.asarray(draw(jax.random.split(jax.random.key(0), 64)))
    assert len(np.unique(drawn, axis=0)) > 60
    assert drawn.mean((1, 2)).min() > 0.05
    assert {ndimage.label(~blocked)[1] for blocked in drawn} == {1}
    assert not drawn[:, ::22, ::16].any()  # `search` starts in a corner.
