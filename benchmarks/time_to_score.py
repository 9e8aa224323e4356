"""Seconds from a cold command until it has saved a policy that passes the score."""

import argparse
import dataclasses
import functools
import itertools
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax

import jaxswarm
from benchmarks import command
from benchmarks.goals import OUR_START, OURS
from benchmarks.harness import Bench, Row, seconds_until
from benchmarks.peers.task import PeerPolicy
from benchmarks.peers.train import LIBRARIES, winner
from benchmarks.report import Part, Plot
from benchmarks.scores import SCORES, Score
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.runs import files

# Runs that are just long enough to pass. Schedules span the run, however short.
SHORT = {
    # This run saves a policy every 8,192 steps, as the peers do.
    "navigation": "--recipe=quick --num-evaluations=4 --evaluation-episodes=0",
    "search": "--total-steps=1200000 --num-evaluations=0",
    "defense": "--total-steps=32768 --num-evaluations=0",
}


def race(
    bench: Bench,
    module: list[str],
    score: Score,
    load: Callable[[Path, Env], Policy],
    peer: bool = False,
) -> Row | None:
    """Runs a command until one of its policies passes. It is paused while one is judged."""
    env, judged = score.make(), set[Path]()
    with (
        tempfile.TemporaryDirectory() as folder,
        bench.process([*module, "--out", folder], peer=peer) as process,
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
                if episodes := score.judge(env, load(path, env)):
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


def contenders(score: Score, with_peers: bool) -> dict[tuple[str, str], list[str]]:
    """(library, options) -> a module and its arguments."""
    default = ["train.ppo", "--env", score.task]
    default += [f"--env.{name}={value}" for name, value in score.settings.items()]
    short = [*default, *SHORT[score.task].split()]
    commands = {(OURS, "short"): short, (OURS, "default"): default}
    for library in LIBRARIES if with_peers and score.task == "navigation" else ():
        tuned, module = f"tuned on {winner(library)[0]}", ["benchmarks.peers.train", library]
        commands[library, tuned] = module
        commands[library, f"{tuned}, {OUR_START}"] = [*module, "--hasty"]
    return commands


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    jax.config.update("jax_platforms", "cpu")  # The judge leaves an accelerator to the runs.

    for score in (score for task, score in SCORES.items() if task in args.env):
        commands = contenders(score, bool(bench.peers))
        runs: dict[tuple[str, str], list[Row | None]] = {name: [] for name in commands}
        # They take turns, so that a slow spell of the machine falls on all alike.
        for seed, (library, options) in itertools.product(range(args.num_seeds), commands):
            if seed == 0 or options != "default":
                peer, module = library != OURS, [*commands[library, options], f"--seed={seed}"]
                load = PeerPolicy.load if peer else jaxswarm.load_policy
                runs[library, options].append(race(bench, module, score, load, peer))
        for (library, options), module in commands.items():
            names = {"library": library, "options": options}
            names["command"] = " ".join(["python", "-m", *module])
            yield names | summary(score, runs[library, options])


PART = Part(
    "time_to_score",
    __doc__,
    measure,
    {"task": "Task", "library": "Library", "options": "Options", "seconds": "Seconds"}
    | {"passed": "Seeds passed", "cpu_seconds": "CPU seconds", "steps": "Steps"}
    | {"score": "The median run's score [95%]", "episodes": "Episodes"},
    Plot("seconds", "library", labels=("task", "options")),
    ("env", "num_seeds"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
