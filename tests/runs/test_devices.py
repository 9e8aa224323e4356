"""Several devices, several processes, accelerators and memory."""

import json
import os
import signal
import socket
import sys
import time

import jax
import numpy as np
import pytest
from probes import Probe
from running import launch, python, refusal, weights

import jaxswarm
from jaxswarm import cpu
from jaxswarm.commands import training
from jaxswarm.learners.footprint import Sizes
from jaxswarm.runs import chunk, devices, logs
from jaxswarm.runs.config import RunConfig, learner_class
from jaxswarm.runs.loop import resume
from jaxswarm.runs.tuning import Plan

# Trains, and prints what each of this process's devices holds after the last chunk.
SPY = """
import json, zlib, jax, numpy as np
from jaxswarm.commands import training
from jaxswarm.runs import chunk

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
OPTIONS = "--env probe --total-steps 2e4 --num-envs 64 --rollout-steps 12 --learning-rate 1e-2"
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


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
def test_four_devices_share_the_worlds_and_keep_equal_weights(learner, tmp_path):
    found = held(python(SPY, learner, *OPTIONS.split(), "--out", tmp_path, JAX_NUM_CPU_DEVICES="4"))
    assert found["rows"] == [16]
    assert (len(set(found["worlds"])), len(set(found["params"]))) == (4, 1)
    assert 2.5 < logs.read(tmp_path, "train")[-1]["score"] <= 3
    assert score(tmp_path) == 3
    # The checkpoint knows no device either: it trains on with one.
    config = json.loads((tmp_path / "config.json").read_text())
    config["options"]["total_steps"] += 2000
    (tmp_path / "config.json").write_text(json.dumps(config))
    resume(tmp_path)
    assert logs.read(tmp_path, "train")[-1]["steps"] >= 22_000
    assert score(tmp_path) == 3


def test_a_command_splits_the_cpu_also_to_repeat_a_run(finished, tmp_path):
    options = "--total-steps", 64, "--episodes", 0, "--num-evaluations", 0, "--out", tmp_path
    assert held(python(SPY, "ppo", "--config", finished, *options))["rows"] == [8]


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
    slurm |= {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"localhost:{port}"}
    program = "import jax; from jaxswarm.runs import hosts; hosts.join_slurm();"
    program += "print([jax.process_index(), *hosts.highest([jax.process_index()])])"
    tasks = [python(program, **slurm, SLURM_PROCID=n, SLURM_LOCALID=n) for n in "01"]
    assert [held(task) for task in tasks] == [[0, 1], [1, 1]]


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(devices, "memory_limit", lambda: 16 * 2**30)


@pytest.mark.parametrize("learner", ["ppo", "dqn"])
@pytest.mark.parametrize("task", ["search", "navigation", "defense", "recharge"])
def test_an_accelerators_chunk_is_wide_and_lowers_with_no_callback(task, learner, accelerator):
    env = jaxswarm.make(task)
    wide = RunConfig.resolve(learner, env, "default", {}).learner
    recipe = learner_class(learner).for_task(env)
    assert wide.num_envs >= 2048
    assert wide.total_updates == recipe.total_updates
    assert wide.network.dtype == {"ppo": "bfloat16", "dqn": "float32"}[learner]
    states = chunk.shapes(wide, env, np.uint32([0, 1]))
    traced = chunk.programs(wide)[1].trace(wide, states, np.int32(1))
    assert not traced.jaxpr.effects
    for platform in ("cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in text
        assert not any(word in text for word in ("callback", "stablehlo.send", "infeed", "outfeed"))


def test_a_users_sizes_and_the_memory_limit_the_widening(accelerator, monkeypatch):
    def worlds(recipe="default", **options):
        return RunConfig.resolve("ppo", jaxswarm.make("search"), recipe, options).learner.num_envs

    assert (worlds(), worlds(total_steps=2e7), worlds(total_steps=1e5)) == (4096, 512, 256)
    assert (worlds(num_envs=100), worlds("published_small")) == (100, 64)
    monkeypatch.setattr(devices, "memory_limit", lambda: 2**28)
    assert 256 < worlds() < 4096


def test_widening_refuses_no_valid_run_and_is_alike_in_a_sweep(accelerator):
    fleet = jaxswarm.make("recharge", num_chargers=64, num_clients=4)
    assert 64 < RunConfig.resolve("dqn", fleet, "default", {}).learner.num_envs < 4096
    over = {"network": {"shared_widths": [(8,), (4096, 4096)]}}
    plan = Plan.resolve("ppo", jaxswarm.make("search"), "default", {"num_seeds": 4}, over)
    (steps,) = {config.learner.total_steps for config in plan.configs.values()}
    assert 1e7 < steps < 1.6e8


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
    states = chunk.shapes(learner, env, np.uint32([0]))
    used = (
        chunk.programs(learner)[1].lower(learner, states, np.int32(1)).compile().memory_analysis()
    )
    estimate = sum(need.size for need in learner.needs(Sizes.of(env, learner.network)))
    assert 0.5 < estimate / (used.argument_size_in_bytes + used.temp_size_in_bytes) < 2


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator takes runs side by side")
def test_several_runs_on_a_cpu_need_one_more_copy_and_the_estimate_knows(monkeypatch):
    env = jaxswarm.make("navigation", num_drones=1)
    learner = learner_class("dqn").for_task(env)
    states = chunk.shapes(learner, env, np.arange(3, dtype=np.uint32))
    program = chunk.programs(learner)[1].lower(learner, states, np.int32(1)).compile()
    used = program.memory_analysis()
    assert used.temp_size_in_bytes < used.argument_size_in_bytes / 2
    total = (used.argument_size_in_bytes + used.temp_size_in_bytes) * devices.mesh(learner).size
    monkeypatch.setattr(devices, "memory_limit", lambda: 0.85 * total)
    with pytest.raises(jaxswarm.InputError, match="fewer than 3 seeds"):
        devices.check_memory(learner, env, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to some cores")
def test_only_the_granted_cores_are_counted():
    granted = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(granted)})
    try:
        assert cpu.num_cores() == 1
    finally:
        os.sched_setaffinity(0, granted)
