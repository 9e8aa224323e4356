"""Kernels and waits for the host, compiled for an H100; on an accelerator, real times too."""

import argparse
import functools
import importlib.util
import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

import jaxswarm
from benchmarks import command, kernels
from benchmarks.harness import NO_CACHE, ROOT, Bench, Clock, Row, seconds_of
from benchmarks.learners import trainer
from benchmarks.report import Part, Plot
from jaxswarm import cpu
from jaxswarm.hardware import chunk, devices
from jaxswarm.recipes import ACCELERATOR
from jaxswarm.runs.config import learner_class

# All that compiling needs of CUDA. JAX's own extra would bring several GB of libraries.
COMPILER = [f"jax-cuda12-{part}=={jax.__version__}" for part in ("plugin", "pjrt")]
COMPILER += ["nvidia-cuda-nvcc-cu12"]
COMPILER_FOLDER = ROOT / "build" / f"cuda-compiler-{jax.__version__}"


def counts(clock: Clock, name: str, task: str, recipe: str) -> Row:
    env = jaxswarm.make(task)
    learner = learner_class(name).for_task(env, recipe=recipe)
    if learner.network.precision == "auto":  # This process has only a CPU.
        learner = learner.override({"network": {"precision": "bfloat16"}})
    card = devices.dividing([kernels.described_card()], 1)
    states = chunk.shapes(learner, env, np.zeros(1, np.uint32), card)
    update = chunk.updater(learner, states)
    compiled = update.lower(learner, states, np.int32(1)).compile()
    program, memory = kernels.Program(compiled.as_text()), compiled.memory_analysis()
    # The loop over updates has a length that the host chooses, and so waits once for each.
    each_update = program.turn_of("updates") + kernels.Cost(kernels=1, waits=1)
    row: Row = {
        "worlds": learner.num_envs,
        "sequence": learner.total_updates * learner.rollout_steps,
        "waits": each_update.waits,
        "update_kernels": each_update.kernels,
        "run_kernels": each_update.kernels * learner.total_updates,
        "program_mb": (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e6,
    }
    if learner.rollout_steps == 1:  # The compiler keeps no loop for one step.
        return row
    step = program.turn_of("rollout")
    return row | {"step_kernels": step.kernels, "step_decisions": step.decisions}


def times(clock: Clock, name: str, task: str) -> Row:
    """Of a whole run of the `accelerator` recipe."""
    env, built = jaxswarm.make(task), []
    learner = learner_class(name).for_task(env, recipe=ACCELERATOR)
    compile_seconds = seconds_of(lambda: built.append(trainer(learner, env)))
    seconds = seconds_of(built[0], learner.total_updates)
    return {
        "compile_seconds": compile_seconds,
        "seconds": seconds,
        "steps_per_second": learner.total_updates * learner.steps_per_update / seconds,
    }


def compiler_variables() -> dict[str, str]:
    """The environment of a process that compiles for CUDA and uses no GPU."""
    variables = NO_CACHE | {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    if any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)):
        return variables
    if not COMPILER_FOLDER.exists():
        print(f"Installing JAX's CUDA compiler into {COMPILER_FOLDER}", file=sys.stderr)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        if subprocess.call([*pip, "--target", COMPILER_FOLDER, *COMPILER]):
            raise ChildProcessError(f"pip could not install {' '.join(COMPILER)}; it needs Linux")
    paths = [str(COMPILER_FOLDER), *filter(None, [os.environ.get("PYTHONPATH")])]
    return variables | {"PYTHONPATH": os.pathsep.join(paths)}


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    jax.config.update("jax_platforms", "cpu")  # An accelerator is for the timed processes.
    cases = [
        {"name": name, "task": task, "recipe": recipe}
        for recipe, name, task in itertools.product(args.recipe, args.learner, args.env)
        if recipe in learner_class(name).recipes(jaxswarm.make(task))
    ]
    if not cases:
        raise jaxswarm.InputError(f"none of these tasks has the recipe {' or '.join(args.recipe)}")
    count = functools.partial(bench.call, "accelerator:counts", env=compiler_variables())
    timed = set(bench.call("worker:machine", packages=[])["devices"]) != {"cpu"}
    # Counting goes side by side, but not beside a timing.
    with ThreadPoolExecutor(cpu.num_cores()) as pool:
        rows = pool.map(lambda case: case | count(**case), cases)
        for row in list(rows) if timed else rows:
            if timed and row["recipe"] == ACCELERATOR:
                row |= bench.call("accelerator:times", name=row["name"], task=row["task"])
            yield row


PART = Part(
    "accelerator",
    __doc__,
    measure,
    {"name": "Learner", "task": "Task", "recipe": "Recipe", "worlds": "Worlds"}
    | {"sequence": "Steps in sequence", "step_decisions": "Loops and branches in a step"}
    | {"step_kernels": "Kernels in a step", "waits": "Waits in an update"}
    | {"update_kernels": "Kernels in an update", "run_kernels": "Kernels in a run"}
    | {"program_mb": "Program MB", "compile_seconds": "Compilation, s", "seconds": "Run, s"}
    | {"steps_per_second": "Steps/s"},
    Plot("run_kernels", "recipe", labels=("name", "task")),
    ("env", "learner", "recipe"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
