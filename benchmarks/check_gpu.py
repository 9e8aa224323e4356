"""Checks on a GPU what the tests check on a CPU, and that every `accelerator` recipe learns."""

import argparse
import functools
import importlib.util
import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.harness import NO_CACHE, Bench
from benchmarks.scores import RECIPE_BARS
from benchmarks.throughput import PLAIN, ROLLOUTS
from jaxswarm import cpu
from jaxswarm.checks import InputError
from jaxswarm.commands.process import plain_errors
from jaxswarm.envs.registry import TASKS
from jaxswarm.runs import files
from jaxswarm.runs.folder import RESULTS_FILE
from jaxswarm.runs.policies import POLICY_FILE

MAX_JOBS = 6  # at once; they mostly compile, and each takes a few GB of the GPU
# Without the cache, which would hand a second run the choices that compiled the first.
SHARING = NO_CACHE | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
WORLDS, REHEARSAL_WORLDS = 65_536, 64
REHEARSAL = {
    "ppo": "--total-steps 2048 --num-envs 32 --episodes 16",
    "dqn": "--total-steps 2048 --num-envs 32 --episodes 16 --replay-size 4096 --batch-size 32 "
    "--learning-starts 0",
}

Finding = tuple[bool | None, str]  # Whether it passed, None if it only reports; what was found.


def run(bench: Bench, module: list[str], **variables: str) -> None:
    with bench.process(module, env=SHARING | variables) as process:
        process.wait()


def tests(bench: Bench, *selection: str) -> Finding:
    # An empty JAX_PLATFORMS keeps the tests from choosing the CPU.
    run(bench, ["pytest", "-q", "-p", "no:cacheprovider", *selection], JAX_PLATFORMS="")
    return True, f"pytest {' '.join(selection)}"


def recipe(bench: Bench, name: str, task: str, out: Path, rehearse: bool) -> Finding:
    options = f"--env {task} --recipe accelerator --num-evaluations 0 --baselines false "
    options += REHEARSAL[name] * rehearse
    run(bench, [f"train.{name}", *options.split(), "--out", str(out)])
    scores = json.loads((out / RESULTS_FILE).read_text())["policies"][name]
    passed, found = True, []
    for metric, bar in RECIPE_BARS[name, task].items():
        mean, low, high = (scores[metric][part] for part in ("mean", "low", "high"))
        passed &= mean <= bar if TASKS[task].metrics[metric].lower_is_better else mean >= bar
        found.append(f"{metric} {mean:.4g} [{low:.4g}, {high:.4g}], bar {bar:g}")
    return None if rehearse else passed, "; ".join(found)


def repeats(first: Path, second: Path) -> Finding:
    one, other = (files.load_arrays(folder / POLICY_FILE)[1] for folder in (first, second))
    gap = max(np.abs(one[name] - other[name]).max() for name in one)
    return None, f"no: they differ by up to {gap:.2g}" if gap else "yes"


def stepping(bench: Bench, worlds: int) -> Finding:
    if not importlib.util.find_spec("jaxmarl"):
        return False, "JaxMARL is not installed; install the jaxmarl extra"
    rows = bench.call("peers.mpe:stepping", loop=PLAIN, sizes=[worlds])
    rows += bench.call("throughput:ours", loop=ROLLOUTS, sizes=[worlds], task="search")
    rates = (f"{row['task']} {report.figure(row['steps_per_second'])}" for row in rows)
    return None, f"steps/s in {worlds:,} worlds: {', '.join(rates)}"


def attempt(title: str, check: Callable[[], Finding]) -> list[str]:
    """A line of the table."""
    try:
        passed, found = check()
    except (ChildProcessError, InputError) as error:
        passed, found = False, str(error)
    verdict = {True: "passed", False: "FAILED", None: "ran"}[passed]
    print(f"{title}: {verdict}", file=sys.stderr, flush=True)
    return [title, verdict, found]


@plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.check_gpu", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="at small sizes, also on a CPU")
    rehearse, bench, began = parser.parse_args(argv).rehearse, Bench(), time.monotonic()
    devices = set(bench.call("worker:machine", packages=[])["devices"])
    if devices == {"cpu"} and not rehearse:
        raise InputError("JAX finds no GPU here. To try the check itself, add --rehearse.")

    with tempfile.TemporaryDirectory() as scratch:
        train = functools.partial(recipe, bench, rehearse=rehearse)
        first, second = Path(scratch, "ppo-search"), Path(scratch, "again")
        shipped = ["tests/test_pretrained.py", *["-k", "navigation"] * rehearse]
        checks: dict[str, Callable[[], Finding]] = {
            "shipped policies": lambda: tests(bench, *shipped),
            "recordings": lambda: tests(bench, "-m", "recordings"),
            **{
                f"{n} on {task}": functools.partial(train, n, task, Path(scratch, f"{n}-{task}"))
                for n, task in RECIPE_BARS
            },
            "ppo on search, again": lambda: train("ppo", "search", second),
        }
        with ThreadPoolExecutor(min(MAX_JOBS, cpu.num_cores())) as pool:
            table = list(pool.map(attempt, checks, checks.values()))
        table.append(attempt("one seed, the same weights", lambda: repeats(first, second)))
    worlds = REHEARSAL_WORLDS if rehearse else WORLDS
    table.append(attempt("stepping", lambda: stepping(bench, worlds)))  # Alone, since it is timed.

    title = f"On {', '.join(sorted(devices))}, in {time.monotonic() - began:.0f} s"
    report.show(title, [["Check", "Result", "Found"], *table])
    if failed := [line[0] for line in table if line[1] == "FAILED"]:
        raise ChildProcessError(f"these checks failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
