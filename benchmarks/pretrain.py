"""Trains one of the package's policies with the given command, and records how it was made.

For example: python -m benchmarks.pretrain recharge train.ppo --env recharge --total-steps 2e7
After the word `then`, another command goes on from the policy of the one before.
"""

import argparse
import itertools
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jaxswarm import pretrained
from jaxswarm.checks import InputError
from jaxswarm.commands.process import plain_errors
from jaxswarm.runs import files
from jaxswarm.runs.policies import POLICY_FILE

THEN = "then"
NO_TABLES = ["--episodes", "0", "--num-evaluations", "0"]


def ship(name: str, run: Path, origin: dict[str, Any]) -> None:
    """Copies a run's policy into the package, with `origin` added to its header."""
    header, arrays = files.load_arrays(run / POLICY_FILE)
    versions = files.unstamped(run, (run / "versions.json").read_bytes())
    software = {package: versions[package] for package in ("python", "jax")}
    files.save_tree(pretrained.FOLDER / f"{name}.npz", header | origin | software, arrays)


@plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.pretrain", description=__doc__)
    parser.add_argument("--hardware", required=True, help='such as "one core of an AMD EPYC"')
    parser.add_argument("name", help="of the file in jaxswarm/pretrained, without .npz")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="what follows python -m")
    args = parser.parse_args(argv)
    if _git("status", "--porcelain", "--", "*.py"):
        raise InputError("commit your changes first, so that the policy can name its commit")
    groups = itertools.groupby(args.command, THEN.__eq__)
    stages = [list(words) for is_break, words in groups if not is_break]
    origin = {
        "command": ", and from its policy: ".join(shlex.join(["python", "-m", *s]) for s in stages),
        "commit": _git("rev-parse", "HEAD"),
        "hardware": args.hardware,
    }
    with tempfile.TemporaryDirectory() as scratch:
        start: list[str] = []
        for number, stage in enumerate(stages):
            run = str(Path(scratch, str(number)))
            command = [sys.executable, "-m", *stage, *start, *NO_TABLES, "--out", run]
            subprocess.run(command, check=True)
            start = ["--init-from", run]
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        ship(args.name, Path(run), origin | {"cpu_seconds": round(used.ru_utime + used.ru_stime)})


def _git(*words: str) -> str:
    return subprocess.check_output(["git", *words], text=True).strip()


if __name__ == "__main__":
    main()
