"""Seconds from a cold command until it has saved a policy that passes the score."""

import argparse
import dataclasses
import functools
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax

import jaxswarm
from benchmarks import command
from benchmarks.harness import Bench, Row, seconds_until
from benchmarks.report import Part, Plot
from benchmarks.scores import SCORES, Score
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.runs import files


def first_pass(bench: Bench, module: list[str], score: Score) -> Row | None:
    """Runs a command until one of its policies passes. It is paused while one is judged."""
    env, judged = score.make(), set[Path]()
    with (
        tempfile.TemporaryDirectory() as folder,
        bench.process([*module, "--out", folder]) as process,
    ):

        def fresh() -> list[Path]:
            saved = {*Path(folder).glob("policy*.npz"), *Path(folder).glob("*/policy*.npz")}
            return sorted(saved - judged, key=lambda path: path.stat().st_mtime_ns)

        began, paused = time.perf_counter(), 0.0
        while seconds_until(process, fresh) is not None:
            if running := process.poll() is None:
                process.suspend()
            stopped = time.perf_counter()
            for path in fresh():
                judged.add(path)
                if episodes := score.judge(env, jaxswarm.load_policy(path, env)):
                    estimates = summarise(env, episodes).items()
                    return {
                        "seconds": stopped - began - paused,
                        "cpu_seconds": sum(process.cpu_times()[:2]) if running else None,
                        "steps": files.load_arrays(path)[0]["steps"],
                        "score": {name: dataclasses.asdict(value) for name, value in estimates},
                    }
            paused += time.perf_counter() - stopped
            if running:
                process.resume()
    return None


def summary(score: Score, runs: list[Row | None]) -> Row:
    """The median counts a run that never passed as the slowest."""
    passed = [run for run in runs if run]
    median = statistics.median(run["seconds"] if run else math.inf for run in runs)
    row: Row = {"task": score.task, "passed": f"{len(passed)} of {len(runs)}", "runs": runs}
    if median == math.inf:
        return row | {"seconds": None}
    seconds, middle = (
        [run["seconds"] for run in passed],
        sorted(passed, key=lambda r: r["seconds"])[len(runs) // 2],
    )
    scores = (
        f"{name} {value['mean']:.4g} [{value['low']:.4g}, {value['high']:.4g}]"
        for name, value in middle["score"].items()
    )
    return row | {
        "seconds": median,
        "seconds_range": [min(seconds), max(seconds)],
        "cpu_seconds": middle["cpu_seconds"],
        "steps": middle["steps"],
        "score": ", ".join(scores),
        "episodes": score.episodes,
    }


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    jax.config.update("jax_platforms", "cpu")  # The judge leaves an accelerator to the runs.

    for score in (score for task, score in SCORES.items() if task in args.env):
        module = ["train.ppo", "--env", score.task]
        module += [f"--env.{name}={value}" for name, value in score.settings.items()]
        seeds = range(args.num_seeds)
        runs = [first_pass(bench, [*module, f"--seed={seed}"], score) for seed in seeds]
        yield {"command": " ".join(["python", "-m", *module])} | summary(score, runs)


PART = Part(
    "time_to_score",
    __doc__,
    measure,
    {"task": "Task", "seconds": "Seconds"}
    | {"passed": "Seeds passed", "cpu_seconds": "CPU seconds", "steps": "Steps"}
    | {"score": "The median run's score [95%]", "episodes": "Episodes"},
    Plot("seconds", "task", labels=("task",)),
    ("env", "num_seeds"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
