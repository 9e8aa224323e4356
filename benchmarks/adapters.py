"""Steps per second through the Gymnasium and PettingZoo adapters, called from Python."""

import argparse
import functools
import itertools
from collections.abc import Iterator
from typing import Any

from benchmarks import command
from benchmarks.harness import Bench, Clock, Row, Work, seconds_of
from benchmarks.report import COSTS, Part, Plot

NUM_ENVS = 256
NUM_ACTIONS = 64  # Drawn beforehand and used in turn, since sampling a space is slower than a step.


def gymnasium_work(env: Any, resets_itself: bool) -> Work:
    env.action_space.seed(0)
    actions = itertools.cycle([env.action_space.sample() for _ in range(NUM_ACTIONS)])

    def work(count: int) -> None:
        for action in itertools.islice(actions, count):
            _, _, terminated, truncated, _ = env.step(action)
            if not resets_itself and (terminated or truncated):
                env.reset()

    return work


def pettingzoo_work(env: Any) -> Work:
    spaces = {agent: env.action_space(agent) for agent in env.possible_agents}
    for seed, space in enumerate(spaces.values()):
        space.seed(seed)
    actions = itertools.cycle(
        [{agent: space.sample() for agent, space in spaces.items()} for _ in range(NUM_ACTIONS)]
    )

    def work(count: int) -> None:
        for action in itertools.islice(actions, count):
            env.step({agent: action[agent] for agent in env.agents})
            if not env.agents:
                env.reset()

    return work


def ours(clock: Clock, task: str) -> list[Row]:
    from jaxswarm.adapters import gymnasium, pettingzoo  # They need the `adapters` extra.

    single, vector = gymnasium.GymEnv(task), gymnasium.GymVectorEnv(task, NUM_ENVS)
    parallel = pettingzoo.ParallelEnv(task)
    rows = []
    for name, env, worlds, work in (
        ("Gymnasium", single, 1, gymnasium_work(single, resets_itself=False)),
        ("PettingZoo", parallel, 1, pettingzoo_work(parallel)),
        ("Gymnasium vector", vector, NUM_ENVS, gymnasium_work(vector, resets_itself=True)),
    ):
        compile_seconds = seconds_of(functools.partial(env.reset, seed=0)) + seconds_of(work, 1)
        rows.append(
            {"task": task, "adapter": name, "worlds": worlds, "compile_seconds": compile_seconds}
            | clock.rate("steps_per_second", work, worlds)
        )
    return rows


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    for task in args.env:
        yield from bench.call("adapters:ours", task=task)


PART = Part(
    "adapters",
    __doc__,
    measure,
    {"task": "Task", "adapter": "Adapter", "worlds": "Worlds", "steps_per_second": "Steps/s"}
    | COSTS,
    Plot("steps_per_second", "adapter", labels=("task",)),
    ("env",),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
