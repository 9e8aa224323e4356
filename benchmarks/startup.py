"""Seconds from `python -m train.ppo` to its first update, with an empty cache and a warm one."""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import command
from benchmarks.harness import Bench, Row, seconds_until, spread
from benchmarks.report import Part, Plot
from jaxswarm.runs import logs

TOTAL_STEPS = 100_000  # So few that the first update is logged, and not just every hundredth.
NUM_WARM = 2


def first_update(bench: Bench, task: str, cache: str) -> float:
    env = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_COMPILATION_CACHE_DIR": cache}
    with tempfile.TemporaryDirectory() as folder:
        module = ["train.ppo", "--env", task, f"--total-steps={TOTAL_STEPS}", "--out", folder]
        with bench.process(module, env=env) as process:
            seconds = seconds_until(process, lambda: logs.read(Path(folder), "train"))
    if seconds is None:
        raise ChildProcessError(f"training on {task} logged no update")
    return seconds


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    for task in args.env:
        with tempfile.TemporaryDirectory() as cache:
            for name, count in (("cold", 1), ("warm", min(NUM_WARM, args.repeats))):
                seconds = [first_update(bench, task, cache) for _ in range(count)]
                yield {"task": task, "cache": name, "runs": count} | spread("seconds", seconds)


PART = Part(
    "startup",
    __doc__,
    measure,
    {"task": "Task", "cache": "Cache", "seconds": "Seconds", "runs": "Runs"},
    Plot("seconds", "cache", labels=("task",)),
    ("env",),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
