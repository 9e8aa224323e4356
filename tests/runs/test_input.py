"""Config files, the console command, and disks and files that fail."""

import json
import shutil
import subprocess
import sys

import chex
import pytest
from locations import ROOT
from running import SMALL, contents, python, refusal, weights

from jaxswarm.commands import console, training
from jaxswarm.runs import loop

CLEAN = """env:
  name: search
  num_drones: [1, 2]
  fault_prob: 0.01
total_steps: 10000000
learning_rate: 0.01
network:
  shared_widths: [32, 16]
reward:
  step: -0.1
"""
AS_TYPED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "comments": "# настройки 設定 🚁\n" + CLEAN.replace("\n", "  # é\n"),
    "quoted": CLEAN.replace("0.01", '"0.01"').replace("10000000", "'10_000_000'"),
    "exponents": CLEAN.replace("0.01", "1e-2").replace("10000000", "1e7"),
    "as options": "env: search\nenv.num-drones: 1 2\nenv.fault-prob: 0.01\ntotal-steps: 1e7\n"
    "learning-rate: 0.01\nnetwork.shared-widths: 32, 16\nreward.step: -0.1",
}


@pytest.fixture
def resolved(tmp_path, monkeypatch):
    """The config that a command line, with a file of this text, would train."""

    def resolve(text, *argv):
        (file := tmp_path / "options.yaml").write_bytes(text.encode())
        with pytest.raises(RuntimeError) as stopped:
            training.main("ppo", ["--config", str(file), *argv])
        return stopped.value.args[0]

    def stop(out, config):
        raise RuntimeError(config.to_document())

    monkeypatch.setattr(loop, "begin", stop)
    return resolve


@pytest.mark.parametrize("form", AS_TYPED)
def test_a_config_as_users_type_it_equals_the_clean_one(form, resolved):
    assert resolved(AS_TYPED[form]) == resolved(CLEAN)


def test_options_override_a_config_one_by_one(resolved):
    config = resolved(CLEAN, "--total-steps", "2_000_000", "--env.density", "0.3")
    settings, options = config["settings"], config["options"]
    assert (settings["num_drones"], settings["density"]) == ([1, 2], [0.3, 0.3])
    assert (options["total_steps"], options["learning_rate"]) == (2_000_000, 0.01)
    assert (options["network"]["shared_widths"], options["reward"]["step"]) == ((32, 16), -0.1)


@pytest.mark.parametrize("task", ["search", "navigation", "defense", "recharge"])
def test_a_saved_config_resolves_to_itself(task, resolved):
    saved = resolved(f"env: {task}\nseed: 3")
    assert resolved(json.dumps({"format_version": 1, **saved}, indent=2)) == saved


def test_a_runs_saved_config_repeats_it(finished, tmp_path):
    training.main("ppo", ["--config", str(finished / "config.json"), "--out", str(tmp_path)])
    chex.assert_trees_all_equal(weights(tmp_path / "policy.npz"), weights(finished / "policy.npz"))


def test_a_sweep_goes_on_top_of_a_saved_config(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_sweep", lambda *_: None)
    swept = ["--sweep.network.policy-widths", "[8,8]", "[16]", "--out", str(tmp_path)]
    training.main("ppo", ["--config", str(finished), *swept])
    options = [json.loads(p.read_text())["options"] for p in sorted(tmp_path.glob("*/config.json"))]
    assert [each["network"]["policy_widths"] for each in options] == [[8, 8], [16]]
    assert options[1]["total_steps"] == 40_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is repeated"),
        ("total-steps: 1e6\ntotal_steps: 2e6", "given twice"),
        ("learning_rte: 0.1", "Did you mean 'learning_rate'"),
        ("env: {name: search, density: 2}", "density must be between"),
        ("env: search\nenv.name: probe", "given twice"),
        ("env: [search]", "env must be"),
        ("learner: dqn", "is for dqn"),
        ("format_version: 1\ntask: search", "damaged"),
        ("- 1", "expected lines of"),
    ],
)
def test_a_bad_config_gets_one_message(text, message, tmp_path, capsys):
    (file := tmp_path / "options.yaml").write_text(text)
    said = refusal(
        capsys, training.main, "ppo", ["--config", str(file), "--out", str(tmp_path / "a")]
    )
    assert message in said
    assert said.count("\n") == 1
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    "damage", [lambda data: data[:999], lambda data: data[:999] + b"?" + data[1000:]]
)
def test_a_damaged_checkpoint_is_named_and_nothing_changes(damage, finished, tmp_path, capsys):
    folder = shutil.copytree(finished, tmp_path / "run")
    file = folder / "checkpoints" / "latest.npz"
    (folder / "policy.npz").unlink()
    file.write_bytes(damage(file.read_bytes()))
    before = contents(folder)
    assert f"{file} is damaged" in refusal(capsys, training.main, "ppo", ["--resume", str(folder)])
    assert before.items() <= contents(folder).items()


@pytest.mark.slow
def test_a_disk_that_fills_up_gets_one_message_and_the_run_resumes(tmp_path):
    pytest.importorskip("resource")
    program = """
import resource
from jaxswarm.commands import training
from jaxswarm.runs.folder import RunFolder

def save_once(*arguments, save=RunFolder.save_checkpoint):
    save(*arguments)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

RunFolder.save_checkpoint = save_once
training.main("ppo", sys.argv[1:])
"""
    process = python(program, *SMALL.split(), "--checkpoint-seconds", 0, "--out", tmp_path)
    said = process.communicate()[1]
    assert process.returncode == 1
    assert said.splitlines()[-1].startswith(
        f"error: cannot write {tmp_path}/checkpoints/latest.npz"
    )
    assert "Traceback" not in said
    assert weights(tmp_path / "checkpoints" / "latest.npz")["num_updates"] == 1
    assert loop.resume(tmp_path).report.results["ppo"]["score"].mean == 3


def test_a_folder_that_cannot_be_made_is_named(tmp_path, capsys):
    (tmp_path / "file").touch()
    argv = ["--env", "probe", "--out", str(tmp_path / "file" / "run")]
    assert f"cannot write {argv[-1]}" in refusal(capsys, training.main, "ppo", argv)


@pytest.mark.parametrize("name", console.COMMANDS)
def test_the_console_command_has_every_subcommand(name, capsys):
    try:
        console.main([name, "--help"])
    except SystemExit as stop:
        assert not stop.code
    assert "usage:" in capsys.readouterr().out


def test_every_module_command_is_a_subcommand():
    modules = {path.stem for folder in ("train", "eval") for path in (ROOT / folder).glob("*.py")}
    assert modules - {"__init__"} == console.COMMANDS.keys() - {"list"}


def test_the_list_has_settings_recipes_and_policies(capsys):
    console.main(["list", "defense"])
    shown = capsys.readouterr().out
    for word in ("observation=noisy", "published", "assignment", "defense_noisy", "mcts"):
        assert word in shown


def test_help_loads_nothing_slow():
    program = (
        "import sys; from jaxswarm.commands import console; console.main(['train.ppo', '-h']);"
    )
    program += "sys.exit(str({'distrax', 'matplotlib', 'scipy.stats'} & set(sys.modules)))"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=ROOT)
    assert result.stderr.strip() == b"set()"
