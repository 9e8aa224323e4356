"""Several devices, several processes, accelerators and memory."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import jax
import pytest
from locations import ROOT
from probes import Probe, update_program
from running import launch, python, refusal, weights

import jaxswarm
from jaxswarm import cpu
from jaxswarm.commands import training
from jaxswarm.hardware import devices, limits, memory
from jaxswarm.runs import hosts, logs, loop
from jaxswarm.runs.config import RunConfig, learner_class
from jaxswarm.runs.loop import resume
from jaxswarm.runs.tuning import Plan

# Trains, and prints what each of this process's devices holds after the last chunk.
SPY = """
import json, zlib, jax, numpy as np
from jaxswarm.commands import training
from jaxswarm.hardware import chunk

def spy(*arguments, advance=chunk.advance):
    global held
    states, *rest = advance(*arguments)
    def digests(tree):
        pieces = zip(*(leaf.addressable_shards for leaf in jax.tree.leaves(tree)))
        return [zlib.crc32(b"".join(np.asarray(s.data).tobytes() for s in own)) for own in pieces]
    split = (states.worlds, getattr(states, "replay", ()))
    rows = {leaf.addressable_shards[0].data.shape[1] for leaf in jax.tree.leaves(split)}
    held = {"params": digests(states.policy.params), "worlds": digests(split), "rows": list(rows)}
    return states, *rest

chunk.advance = spy
training.main(sys.argv[1], sys.argv[2:])
print(json.dumps(held))
"""
OPTIONS = "--env probe --total-steps 2e4 --num-envs 64 --rollout-steps 12 --learning-rate 3e-3"
OPTIONS += " --episodes 0 --num-evaluations 0"


def held(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return json.loads(out.splitlines()[-1])


def score(folder):
    """On this process's one device. Guessing scores 1.5, and the best is 3."""
    env = Probe.create()
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy(folder, env), jax.random.key(0), 200)
    return episodes["score"].mean()


def job():
    """The options of two processes on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [["--coordinator", address, "--num-processes", 2, "--process-id", n] for n in (0, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_four_devices_share_the_worlds_and_keep_equal_weights(learner, tmp_path):
    found = held(python(SPY, learner, *OPTIONS.split(), "--out", tmp_path, JAX_NUM_CPU_DEVICES="4"))
    assert found["rows"] == [16]
    assert (len(set(found["worlds"])), len(set(found["params"]))) == (4, 1)
    assert 2.5 < logs.read(tmp_path, "train")[-1]["score"] <= 3
    assert score(tmp_path) == 3
    # The checkpoint knows no device either: it trains on with one.
    resume(tmp_path, total_steps=22_000)
    assert logs.read(tmp_path, "train")[-1]["steps"] >= 22_000
    assert score(tmp_path) == 3


def test_a_command_splits_the_cpu_also_to_repeat_a_run(finished, tmp_path):
    options = "--total-steps", 64, "--episodes", 0, "--num-evaluations", 0, "--out", tmp_path
    assert held(python(SPY, "ppo", "--config", finished, *options))["rows"] == [8]


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "victim"), [("ppo", 1), ("dqn", 0)])
def test_two_processes_end_when_one_is_lost_and_resume(learner, victim, tmp_path):
    fewer = {"ppo": ["--num-epochs", 1, "--num-minibatches", 4], "dqn": ["--gradient-steps", 4]}
    options = [*OPTIONS.split(), *fewer[learner], "--checkpoint-seconds", 0, "--out", tmp_path]
    processes = [launch(learner, *options, *place) for place in job()]
    while len(logs.read(tmp_path, "train")) < 8:
        assert all(process.poll() is None for process in processes), processes[0].communicate()
        time.sleep(0.005)
    processes.pop(victim).send_signal(signal.SIGKILL)
    processes[0].communicate(timeout=300)
    assert processes[0].returncode != 0
    assert not (tmp_path / "policy.npz").exists()
    assert weights(tmp_path / "checkpoints" / "latest.npz")["num_updates"] >= 7
    before = logs.read(tmp_path, "train")[:7]

    processes = [python(SPY, learner, "--resume", tmp_path, *place) for place in job()]
    first, second = map(held, processes)
    assert first["params"] == second["params"]
    assert first["worlds"] != second["worlds"]
    assert first["rows"] == [32]
    assert logs.read(tmp_path, "train")[:7] == before
    assert score(tmp_path) == 3


def test_an_error_in_one_python_program_ends_the_other():
    program = "from jaxswarm.runs import hosts; hosts.join(*sys.argv[2::2]); hosts.highest([0]);"
    program += "assert not hosts.leads(), 'broken'; hosts.highest([0])"
    first, second = (python(program, *place) for place in job())
    assert "broken" in first.communicate(timeout=120)[1]
    second.communicate(timeout=120)
    assert first.returncode and second.returncode


def test_slurm_settings_are_read(monkeypatch, capsys):
    assert "srun" in refusal(capsys, training.main, "ppo", ["--slurm"])
    port = job()[0][1].split(":")[1]
    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "2"}
    slurm |= {"JAX_COORDINATOR_PORT": port}
    program = "import jax; from jaxswarm.runs import hosts; hosts.join_slurm();"
    program += "print([jax.process_index(), *hosts.highest([jax.process_index()])])"
    tasks = [python(program, **slurm, SLURM_PROCID=n, SLURM_LOCALID=n) for n in "01"]
    assert [held(task) for task in tasks] == [[0, 1], [1, 1]]


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(limits, "memory_limit", lambda: 16 * 2**30)


def test_an_accelerator_gets_its_recipe_unless_the_options_or_the_memory_shrink_it(
    accelerator, monkeypatch
):
    def chosen(recipe=None, learner="ppo", env=None, **options):
        return RunConfig.resolve(learner, env or jaxswarm.make("search"), recipe, options).recipe

    for options in ({}, {"total_steps": 1e8}, {"num_envs": 16_384}, {"num_seeds": 3}):
        assert chosen(**options) == "accelerator"
    for options in (
        {"total_steps": 1e5},
        {"num_envs": 100},
        {"learner": "dqn", "replay_size": 2e3},
    ):
        assert chosen(**options) == "default"
    assert chosen("default") == chosen(env=Probe.create()) == "default"
    assert chosen("accelerator", num_envs=64) == "accelerator"
    monkeypatch.setattr(limits, "memory_limit", lambda: 2**27)
    assert chosen() == "default"


def test_a_sweep_has_one_recipe_and_a_cpu_keeps_its_own(accelerator, monkeypatch):
    def recipes(**over):
        plan = Plan.resolve("ppo", jaxswarm.make("search"), None, {}, over)
        return {config.recipe for config in plan.configs.values()}

    assert recipes(clip=[0.1, 0.2]) == {"accelerator"}
    assert recipes(num_envs=[64, 8192]) == {"default"}
    monkeypatch.undo()
    assert recipes(clip=[0.1, 0.2]) == {"default"}


@pytest.mark.parametrize(("visible", "taken"), [("0", [0]), ("GPU-1f", [0]), ("0,1", None)])
def test_a_slurm_task_with_a_gpu_of_its_own_takes_that(visible, taken, monkeypatch):
    for name in (*hosts.SLURM_VARIABLES, "SLURM_LOCALID"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(hosts, "_initialise", lambda _, **given: settings.update(given))
    settings = {}
    hosts.join_slurm()
    assert settings["local_device_ids"] == taken


def test_the_coordinator_listens_only_where_it_is_said_to_be(monkeypatch):
    def initialize(address, coordinator_bind_address, **_):
        addresses.append((address, coordinator_bind_address))

    addresses, slurm = [], {"SLURM_STEP_NODELIST": "r[2-3]n[07,09-11],big1", "SLURM_JOB_ID": "4099"}
    for name in (*hosts.SLURM_VARIABLES, "SLURM_LOCALID"):
        monkeypatch.setenv(name, slurm.get(name, "0"))
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr("sys.excepthook", print)
    hosts.join("node0:5000", 2, 0)
    hosts.join_slurm()
    assert addresses == [("node0:5000",) * 2, ("r2n07:61443",) * 2]


def fake_driver(folder, monkeypatch, answer):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{answer}'\n")
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("answer", ["GPU 0: NVIDIA H100", "No devices were found"])
def test_the_first_line_names_the_devices_and_an_unused_gpu(answer, tmp_path, monkeypatch, capsys):
    fake_driver(tmp_path, monkeypatch, answer)
    monkeypatch.setattr(loop, "complete", lambda folder, **_: loop.Run(folder.path, [], None))
    training.main("ppo", ["--env", "probe", "--out", str(tmp_path / "run")])
    first = capsys.readouterr().err.splitlines()[0]
    assert "× cpu" in first
    assert ("GPU is present and unused" in first) == ("H100" in answer)


@pytest.mark.parametrize(
    ("answer", "extras"),
    [
        (r"580.65.06, 9.0\n", "dev,cuda13"),
        (r"590.44, 12.0\n590.44, 7.0\n", "dev,cuda12"),
        (r"535.104.05, 8.0\n", "dev,cuda12"),
        (r"470.82, 8.0\n", "dev"),
        ("NVIDIA-SMI has failed", "dev"),
    ],
)
def test_make_installs_the_cuda_that_the_driver_takes(answer, extras, tmp_path, monkeypatch):
    fake_driver(tmp_path, monkeypatch, answer)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    plan = subprocess.check_output(["make", "-n", "train", f"VENV={tmp_path}"], cwd=ROOT, text=True)
    assert f'".[{extras}]"' in plan


def test_help_starts_no_accelerator():
    program = """
import contextlib, jax
from jaxswarm.commands import console
for words in [*([name, "--help"] for name in console.COMMANDS), ["list"]]:
    jax.clear_caches(); jax.extend.backend.clear_backends()
    jax.config.update("jax_platforms", "absent")  # To start it would be an error.
    with contextlib.suppress(SystemExit):
        console.main(words)
print("[]")
"""
    assert held(python("import jax.extend.backend" + program)) == []


@pytest.mark.parametrize(
    ("learner", "argv", "advice"),
    [
        ("ppo", "--num-envs 4e6 --rollout-steps 6e4", "--num-envs"),
        ("dqn", "--replay-size 2e9", "--replay-size"),
        ("dqn", "--replay-size 1e8 --num-seeds 200", "fewer than 200 seeds"),
        ("dqn", "--sweep.replay-size 1e5 2e9", "--replay-size"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_first(learner, argv, advice, tmp_path, capsys):
    message = refusal(capsys, training.main, learner, [*argv.split(), "--out", str(tmp_path)])
    assert "GiB" in message
    assert advice in message
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_the_estimate_is_near_the_compilers_own(name):
    env = jaxswarm.make("navigation")
    learner = learner_class(name).for_task(env, {"num_envs": 2048})
    used = update_program(learner, env)[0].lower().compile().memory_analysis()
    estimate = sum(need.size for need in memory.needs(learner, env))
    assert 0.5 < estimate / (used.argument_size_in_bytes + used.temp_size_in_bytes) < 2


def test_runs_on_a_cpu_take_turns_with_no_copy_and_the_estimate_knows(monkeypatch):
    env = jaxswarm.make("navigation", num_drones=1)
    learner = learner_class("dqn").for_task(env)
    program = update_program(learner, env)[0].lower().compile()
    used = program.memory_analysis()
    assert used.temp_size_in_bytes < used.argument_size_in_bytes / 2
    total = (3 * used.argument_size_in_bytes + used.temp_size_in_bytes) * devices.mesh(learner).size
    monkeypatch.setattr(limits, "memory_limit", lambda: 0.85 * total)
    with pytest.raises(jaxswarm.InputError, match="fewer than 3 seeds"):
        memory.check_memory(learner, env, 3)
    monkeypatch.setattr(limits, "memory_limit", lambda: 1.2 * total)
    memory.check_memory(learner, env, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to some cores")
def test_only_the_granted_cores_are_counted():
    granted = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(granted)})
    try:
        assert cpu.num_cores() == 1
    finally:
        os.sched_setaffinity(0, granted)
