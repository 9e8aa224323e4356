import io
import subprocess
import sys
import types

import jax
import numpy as np
import pytest
from PIL import Image
from probes import Probe

import jaxswarm
from jaxswarm import InputError
from jaxswarm.commands import watch as command
from jaxswarm.envs.contract import Episode
from jaxswarm.evaluation.episodes import BLOCK, final_key
from jaxswarm.viewing import Film, record, recording, show, watch, worst_episode
from jaxswarm.viewing.stage import Stage

KEY = jax.random.key(3)
NAVIGATION = ["--env", "navigation", "--env.num-drones", "2"]


class Drawn(Probe):
    """A user's task, whose drawing sets no limits."""

    def draw(self, figure, episode):
        axes = figure.add_subplot(xticks=(), yticks=(), frame_on=False)
        return lambda time: axes.scatter(time, -time, s=400, color="red")


class Habit(jaxswarm.Policy):
    """Its memory is a key, which has no NumPy form."""

    def init(self, key):
        return key

    def act(self, key, memory, obs, action_mask):
        return memory, jax.random.randint(memory, (2,), 0, 2)


@pytest.fixture(scope="module")
def film():
    return watch(Drawn.create(length=50), {r"$\nope$ <b>": "random"}, max_frames=8)


def test_a_recording_is_the_episode_that_was_scored():
    env = Drawn.create(length=50)
    scores = jaxswarm.evaluate(env, Habit(), KEY, BLOCK + 8)["score"]
    numbers = [*range(8), *range(BLOCK, BLOCK + 8)]
    replayed = [record(env, Habit(), KEY, number).steps[-1].metrics["score"] for number in numbers]
    assert len(set(scores[numbers])) > 1
    np.testing.assert_array_equal(replayed, scores[numbers])


def test_the_command_shows_the_worst_episode_of_the_evaluation(tmp_path, capsys):
    env, out = jaxswarm.make("navigation", num_drones=2), tmp_path / "worst.GIF"
    policy = jaxswarm.load_policy("random", env)
    results = jaxswarm.evaluate(env, policy, final_key(5), 50)
    worst = results["discounted_return"].argmin()
    options = ["--policy", "random", "--worst", "--episodes", "50", "--seed", "5"]
    command.main([*NAVIGATION, *options, "--max-frames", "2", "--out", str(out)])

    printed = capsys.readouterr()
    assert f"episode {worst}\n" in printed.out
    assert f"step {results['length'][worst]:g}," in printed.out
    assert not printed.err
    last = record(env, policy, final_key(5), worst).steps[-1]
    assert last.metrics == {name: values[worst] for name, values in results.items()}
    with Image.open(out) as image:
        assert (image.format, image.n_frames) == ("GIF", 2)


def test_worst_minds_direction_ties_and_undefined_values():
    env = jaxswarm.make("search")
    results = dict.fromkeys(env.metrics, np.zeros(4)) | {
        "success": np.array([1, 0, 0, 1.0]),
        "time_to_find": np.array([10, np.nan, np.nan, 90]),
        "coverage": np.array([0.1, 0.9, 0.5, 0.2]),
    }
    assert worst_episode(env, results) == 2
    assert worst_episode(env, results, "time_to_find") == 3
    assert worst_episode(env, results, "coverage") == 0
    with pytest.raises(InputError, match="no episode has a time_to_find"):
        worst_episode(env, results | {"time_to_find": np.full(4, np.nan)}, "time_to_find")
    defense = jaxswarm.make("defense")
    assert worst_episode(defense, dict.fromkeys(defense.metrics, np.array([1, 7, 3.0]))) == 1


def test_a_failure_gets_no_time_to_find():
    env = jaxswarm.make("search")
    values = dict.fromkeys(env.metrics, 0) | {"time_to_find": 200}
    steps = [types.SimpleNamespace(metrics=values | {"success": found}) for found in (0, 1)]
    lines = [recording.describe(env, Episode((), steps), time, "time_to_find") for time in (0, 1)]
    assert [line.split(",  ")[-1] for line in lines] == ["no time_to_find", "time_to_find 200"]


def test_a_film_of_your_own_states_keeps_the_colour_of_its_end():
    class GreenAtLast(Probe):
        def draw(self, figure, episode):
            assert isinstance(episode.states[0]["cue"], np.ndarray)
            axes = figure.add_subplot(xticks=(), yticks=())
            return lambda time: axes.scatter(0, 0, s=400, color="lime" if time == 7 else "red")

    env = GreenAtLast.create()
    state = env.reset(KEY)[0]
    last = Film(env, {0.5: Episode([state] * 8)}).frames[-1].convert("RGB")
    assert (0, 255, 0) in {rgb for _, rgb in last.getcolors()}
    for wrong in ([state], Episode([]), Episode(state)):
        with pytest.raises(InputError, match="Episode with a list of states"):
            Film(env, {"mine": wrong})
    with pytest.raises(InputError, match="not one state"):
        Film(env, {"mine": Episode([env.reset(KEY)])})


def test_a_long_episode_is_thinned_and_keeps_both_ends(film):
    assert film.times.tolist() == [0, 8, 16, 24, 32, 40, 48, 50]
    for max_frames in range(2, 60):
        assert len(Film(film.env, film.episodes, max_frames).times) <= max_frames


def test_a_frame_is_what_a_full_drawing_gives(film):
    stage = Stage(film.env, film.episodes)
    frames = list(stage.frames(np.array([0, 20, 50])))
    stage.draw_step(20)
    whole = Image.open(io.BytesIO(stage.figure._repr_png_())).convert("RGB")
    assert frames[1].tobytes() == whole.tobytes()
    assert all((255, 0, 0) in {rgb for _, rgb in frame.getcolors(2**24)} for frame in frames)


def test_policies_meet_one_instance_and_an_ended_episode_keeps_its_picture(film):
    (episode,) = film.episodes.values()
    other = record(film.env, Habit(), final_key(0))
    np.testing.assert_array_equal(other.states[0]["cue"], episode.states[0]["cue"])

    short = type(other)(other.states[:2], other.steps[:2])
    _, *frames = map(np.asarray, Film(film.env, {"a": short, "b": episode}, 3).frames)
    (left, right), (last_left, last_right) = (np.hsplit(frame, 2) for frame in frames)
    assert (left == last_left).all()
    assert (right != last_right).any()


def test_the_player_needs_no_network(film, tmp_path):
    film.save(tmp_path / "film.html")
    page = (tmp_path / "film.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 8
    for absent in ("://", "fa-", "<b>"):
        assert absent not in page


def test_drawing_loads_no_pyplot_and_a_task_loads_no_matplotlib():
    code = (
        "import sys, jax, jaxswarm, jaxswarm.commands.watch, jaxswarm.commands.report\n"
        "env = jaxswarm.make('navigation')\n"
        "assert 'matplotlib' not in sys.modules\n"
        "from jaxswarm.viewing import show\n"
        "show(env, env.reset(jax.random.key(0))[0])._repr_png_()\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_what_cannot_be_drawn_gets_a_message(film, monkeypatch):
    state = next(iter(film.episodes.values())).states[0]
    with pytest.raises(InputError, match="probe has no drawing"):
        show(Probe.create(), state)
    with pytest.raises(InputError, match="probe has no drawing"):
        watch(Probe.create(), "a policy that is never loaded")
    with pytest.raises(InputError, match="not one state"):
        show(film.env, jax.tree.map(lambda x: x[None], state))
    monkeypatch.setattr(recording, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="too long to draw"):
        watch(film.env, "random")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out kept.gif", "--overwrite"),
        ("--out film.mp4", ".gif, .html"),
        ("--out missing/film.gif", "existing folder"),
        ("--worst sucess", "Did you mean 'success'"),
        ("--episodes 5", "goes with --worst"),
        ("--worst --episodes 0 --policy never_loaded", "error: episodes must be between"),
        ("--episode -1", "episode must be between"),
        ("--max-frames 1", "max_frames must be between"),
        ("--fps 0", "fps must be between"),
        ("--policy a b c d e f g", "number of policies"),
        ("--frames 9", "unknown option"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(
    options, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    kept = tmp_path / "kept.gif"
    kept.write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        command.main([*NAVIGATION, *options.split()])
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [kept]
    assert kept.read_text() == "mine"
