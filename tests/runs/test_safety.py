"""No command loses work, and each answers a signal."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import chex
import pytest
from locations import ROOT
from running import SMALL, contents, python, refusal, weights

import jaxswarm
from jaxswarm import progress
from jaxswarm.commands import console, evaluation, sweep, training
from jaxswarm.evaluation import cells
from jaxswarm.hardware import limits
from jaxswarm.runs import files, locks, logs, loop
from jaxswarm.runs.folder import RunFolder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_json_replaces_only_the_commands_own_output(copy, capsys):
    argv, before = ["--env", "probe", "--episodes", "4", "--json"], contents(copy)
    for name in ("policy.npz", "results.json", "config.json"):
        assert "did not write it" in refusal(capsys, evaluation.main, [*argv, str(copy / name)])
    assert contents(copy) == before
    for seed in (1, 2):
        evaluation.main([*argv, str(copy / "mine.json"), "--seed", str(seed)])
        assert json.loads((copy / "mine.json").read_text())["seed"] == seed


def test_resuming_a_finished_run_writes_nothing(copy):
    before = {path: path.stat().st_mtime_ns for path in contents(copy) if path.stat().st_size}
    assert loop.resume(copy).report.results["ppo"]["score"].mean == 3
    assert {path: path.stat().st_mtime_ns for path in before} == before


def test_a_run_that_lost_its_checkpoint_keeps_its_logs(copy, capsys):
    (copy / "policy.npz").unlink()
    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    assert "latest.npz is missing" in refusal(capsys, training.main, "ppo", ["--resume", str(copy)])
    assert contents(copy) == before


@pytest.mark.parametrize("old", [False, True])
def test_an_edited_config_is_refused(old, finished, tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/format_1/ppo" if old else finished, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["options"]["clip"] = 0.3
    (run / "config.json").write_text(json.dumps(config))
    before = contents(run)
    said = refusal(capsys, training.main, "ppo", ["--resume", str(run)])
    assert "was edited" in said and "options.clip" in said
    assert before.items() <= contents(run).items()


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_sweep_killed_while_it_makes_its_folders_goes_on(writes, tmp_path, monkeypatch):
    argv, written = ["--env", "probe", "--sweep.clip", "0.1", "0.2"], []

    def die(path, text, write=files.write_text):
        if len(written) == writes:
            path.with_name(f".{path.name}.partial").touch()
            raise RuntimeError("killed")
        written.append(write(path, text))

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="killed"):
        patch.setattr(files, "write_text", die)
        training.main("ppo", [*argv, "--out", str(tmp_path)])
    monkeypatch.setattr(training, "_sweep", lambda *_: None)
    training.main("ppo", [*argv, "--resume" if writes else "--out", str(tmp_path)])
    assert [RunFolder.open(tmp_path / f"run_{n}").config.learner.clip for n in (0, 1)] == [0.1, 0.2]


def test_a_signal_cuts_an_evaluation_short_and_resuming_redoes_it(
    finished, tmp_path, monkeypatch, capsys
):
    def endless(*_, progress):
        os.kill(os.getpid(), signal.SIGTERM)
        while True:
            progress(0)
            time.sleep(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(cells, "evaluate", endless)
        with pytest.raises(KeyboardInterrupt, match="stopped after 20,032 steps"):
            training.main.__wrapped__("ppo", [*SMALL.split(), "--out", str(tmp_path)])
    assert logs.read(tmp_path, "evaluation") == []
    loop.resume(tmp_path)
    assert [record["steps"] for record in logs.read(tmp_path, "evaluation")] == [20_032, 40_000]
    chex.assert_trees_all_equal(weights(tmp_path / "policy.npz"), weights(finished / "policy.npz"))


@pytest.mark.parametrize(
    "work",
    [
        "evaluation.main('--env navigation --policy mcts --episodes 1e7'.split())",
        # Python runs no handler while this computes.
        "with process.plain_errors(), progress.Meter('spinning'):\n"
        "    jax.lax.while_loop(lambda x: x >= 0, lambda x: abs(jax.numpy.sin(x)), 1.0).item()",
    ],
)
def test_long_work_shows_progress_and_answers_ctrl_c(work):
    program = "import jax; from jaxswarm import progress; progress.FIRST_LINE_SECONDS = 2\n"
    with python(f"{program}from jaxswarm.commands import evaluation, process\n{work}") as process:
        try:
            next(line for line in process.stderr if "playing" in line or "spinning" in line)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, said.split()[-1]) == (130, "interrupted")


def test_evaluate_reports_each_episode_once():
    env, counts = jaxswarm.make("probe"), []
    policy = jaxswarm.load_policy("random", env)
    jaxswarm.evaluate(
        env, policy, jaxswarm.evaluation.episodes.final_key(0), 5000, 8, counts.append
    )
    assert sum(counts) == 5000 and len(counts) > 2


def test_a_log_file_gets_lines_while_nothing_ends(monkeypatch, capsys):
    printed = threading.Event()
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(progress.Meter, "print_line", lambda self: printed.set())
    with progress.Meter("solving"):
        assert printed.wait(60)


def test_the_commands_score_every_seed_and_their_mean(tmp_path):
    run, out = str(tmp_path / "run"), tmp_path / "scores.json"
    training.main("ppo", _two_seeds(run))
    evaluation.main(["--env", "probe", "--policy", run, "--episodes", "50", "--json", str(out)])
    ours, table = (
        json.loads(p.read_text())["policies"] for p in (out, tmp_path / "run/results.json")
    )
    names = [f"{run}, {each}" for each in ("over 2 seeds", "seed 3", "seed 4")]
    assert list(ours) == names
    assert [ours[name]["length"] for name in names] == [row["length"] for row in table.values()][:3]

    argv = ["--env", "probe", "--policy", "random", run, "--episodes", "50", "--split", "score"]
    sweep.main([*argv, "--checkpoints", "--out", str(tmp_path / "sweep")])
    rows = json.loads((tmp_path / "sweep/sweep.json").read_text())["rows"]
    _, mean, *seeds = rows[:4]
    assert [row["policy"] for row in (mean, *seeds)] == names
    for field in ("metrics", "differences"):
        each = [row[field]["score"]["mean"] for row in seeds]
        assert mean[field]["score"]["mean"] == pytest.approx(sum(each) / 2)
    assert seeds[0]["metrics"] != seeds[1]["metrics"]


def _two_seeds(run):
    options = "--env probe --total-steps 256 --num-envs 16 --rollout-steps 4 --episodes 50"
    return [*options.split(), "--seed", "3", "--num-seeds", "2", "--out", run]


def test_without_flock_a_dead_holder_is_replaced_and_a_live_one_is_not(tmp_path, monkeypatch):
    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    lease, problems = tmp_path / locks.LEASE_FILE, []

    def contend():
        with pytest.raises(jaxswarm.InputError) as problem, locks.locked(tmp_path):
            pass
        problems.append(str(problem.value))

    with locks.locked(tmp_path):
        left = lease.read_text().replace(os.uname().nodename, "another-node")
        (thread := threading.Thread(target=contend)).start()
        thread.join()
    assert problems == [f"another process is training in {tmp_path}"]
    lease.write_text(left)
    with locks.locked(tmp_path):
        assert "another-node" not in lease.read_text()


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("0::/job_7/step_0/task_1", "job_7/memory.max"),
        ("5:cpu,cpuacct:/\n4:memory:/slurm/job_7/step_0", "memory/slurm/memory.limit_in_bytes"),
        ("4:memory:/docker/abc", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_is_the_lowest_that_applies(groups, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{2**27}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(groups)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    assert limits.memory_limit() == 2**27
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "16")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert limits.memory_limit() == 2**26
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "32")
    assert limits.memory_limit() == 2**25


def test_a_damaged_entry_of_the_cache_is_replaced_without_a_word(tmp_path):
    program = """
import jax, pathlib, platformdirs, sys
from jaxswarm.commands import process
platformdirs.user_cache_path = lambda name: pathlib.Path(sys.argv[1])
process.keep_compiled_programs()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for name in sys.argv[2:]:
    jax.jit(getattr(jax.lax, name))(1.0)
"""

    def start(*names):
        environment = {k: x for k, x in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
        command = [sys.executable, "-c", program, tmp_path, *names]
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True).stderr

    start("sin")
    (entry,), (time_of_use,) = tmp_path.glob("*sin*-cache"), tmp_path.glob("*sin*-atime")
    entry.write_bytes(entry.read_bytes()[:50])
    time_of_use.unlink()
    assert start("cos", "sin") == b""
    assert entry.stat().st_size > 50 and any(tmp_path.glob("*cos*-cache"))


@pytest.mark.parametrize("name", console.COMMANDS)
def test_help_needs_no_utf_8(name, tmp_path, monkeypatch):
    with (tmp_path / "out").open("w", encoding="ascii") as out:
        monkeypatch.setattr(sys, "stdout", out)
        try:
            console.main([name, "--help"])
        except SystemExit as stop:
            assert not stop.code
    text = (tmp_path / "out").read_text()
    assert "usage:" in text and "\\" not in text
