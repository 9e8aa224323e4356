"""Episodes per second of `jaxswarm.evaluate`, with the `random` script."""

import argparse
import functools
from collections.abc import Iterator

import jax

import jaxswarm
from benchmarks import command
from benchmarks.harness import Bench, Clock, Row, seconds_of
from benchmarks.report import COSTS, Part, Plot
from benchmarks.worker import peak_memory

EPISODES = 256  # Twice as many as are in play at once.


def ours(clock: Clock, task: str) -> Row:
    env, key = jaxswarm.make(task), jax.random.key(1)
    policy = jaxswarm.load_policy("random", env)

    def work(count: int) -> None:
        jaxswarm.evaluate(env, policy, key, count * EPISODES)

    compile_seconds = seconds_of(work, 1) - seconds_of(work, 1)
    row = clock.rate("episodes_per_second", work, EPISODES) | clock.tenfold(work, 1)
    return (
        {"task": task, "policy": "random", "compile_seconds": compile_seconds} | row | peak_memory()
    )


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    for task in args.env:
        yield bench.call("evaluation:ours", task=task)


PART = Part(
    "evaluation",
    __doc__,
    measure,
    {"task": "Task", "episodes_per_second": "Episodes/s"}
    | {"tenfold": f"Time for {10 * EPISODES:,} episodes / for {EPISODES}"}
    | COSTS,
    Plot("episodes_per_second", "policy", labels=("task",)),
    ("env",),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
