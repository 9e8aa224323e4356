"""Training steps per second of each task's default recipes."""

import argparse
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jaxswarm
from benchmarks import command, flops
from benchmarks.harness import Bench, Clock, Row, Work, seconds_of
from benchmarks.report import COSTS, Part, Plot
from benchmarks.worker import peak_memory
from jaxswarm.envs.contract import Env
from jaxswarm.hardware import chunk
from jaxswarm.hardware.devices import ALL, Setup
from jaxswarm.learners.learner import Learner
from jaxswarm.runs.config import learner_class

WARM_UP_STEPS = 2**15  # Past the start of DQN's learning, and the first episodes' ends.


def trainer(learner: Learner, env: Env, setup: Setup = ALL) -> Work:
    """Runs updates as a training command does. The only way that benchmarks call a learner."""
    states = chunk.start(learner, env, np.zeros(1, np.uint32), setup)

    def train(num_updates: int) -> None:
        nonlocal states
        states = jax.block_until_ready(
            chunk.advance(learner, states, np.int32(num_updates), setup)[0]
        )

    train(0)
    return train


def training_rate(clock: Clock, build: Any, steps_per_update: int) -> tuple[Row, Work]:
    """Times the updates of what `build()` compiles. Peers are timed by this too."""
    built: list[Work] = []
    compile_seconds = seconds_of(lambda: built.append(build()))
    built[0](-(-WARM_UP_STEPS // steps_per_update))
    rate = clock.rate("steps_per_second", built[0], steps_per_update)
    return rate | {"compile_seconds": compile_seconds} | peak_memory(), built[0]


def recipe(clock: Clock, task: str, name: str, worlds_factor: int = 1) -> Row:
    env = jaxswarm.make(task)
    learner = learner_class(name).for_task(env)
    learner = learner.override({"num_envs": worlds_factor * learner.num_envs})
    row, train = training_rate(clock, lambda: trainer(learner, env), learner.steps_per_update)
    row |= {"learner": name, "task": task, "worlds": learner.num_envs}
    row["agent_steps_per_second"] = row["steps_per_second"] * env.num_agents
    row["gflops"] = row["steps_per_second"] * flops.per_step(learner, env) / 1e9
    return row | (clock.tenfold(train) if worlds_factor == 1 else {})


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    product = bench.call("flops:product_rate")
    call = functools.partial(bench.call, "learners:recipe", split=True)
    yield {"task": "large float32 product", "share": 100.0} | product
    for name in args.learner:
        for task in args.env:
            row = call(task=task, name=name)
            yield row | {"share": 100 * row["gflops"] / product["gflops"]}
            # DQN's gradient steps do not grow with its worlds, so only PPO does ten times the work.
            if name == "ppo" and task == args.env[0]:
                more = call(task=task, name=name, worlds_factor=10)
                more["tenfold_worlds"] = 10 * row["steps_per_second"] / more["steps_per_second"]
                yield more | {"share": 100 * more["gflops"] / product["gflops"]}


PART = Part(
    "learners",
    __doc__,
    measure,
    {"learner": "Learner", "task": "Task", "worlds": "Worlds", "steps_per_second": "Steps/s"}
    | {"agent_steps_per_second": "Agent steps/s", "gflops": "GFLOP/s", "share": "% of product"}
    | {"tenfold": "Time for 10× steps", "tenfold_worlds": "For 10× worlds"}
    | COSTS,
    Plot("steps_per_second", "learner", labels=("task", "worlds")),
    ("env", "learner"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
