"""The command line that every part and the whole suite share."""

import argparse
import dataclasses
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import report
from benchmarks.harness import Bench, Clock, Row
from benchmarks.report import Part
from jaxswarm import checks
from jaxswarm.commands.arguments import output_file
from jaxswarm.commands.process import plain_errors
from jaxswarm.envs.registry import TASKS
from jaxswarm.learners.learner import MAX_ENVS
from jaxswarm.runs import files

PEERS = ["jaxmarl", "rejax", "gymnax", "stable-baselines3", "torch", "mctx"]
LEARNERS = ["ppo", "dqn"]
OPTIONS: dict[str, dict[str, Any]] = {
    "env": {"nargs": "+", "choices": list(TASKS), "default": list(TASKS), "help": "tasks"},
    "learner": {"nargs": "+", "choices": LEARNERS, "default": LEARNERS, "help": "learners"},
    "recipe": {"nargs": "+", "default": ["accelerator", "default"], "help": "recipes"},
    "num_envs": {
        "nargs": "+",
        "default": [1, 1024, 10_240, 65_536],
        "metavar": "N",
        "help": "worlds stepped at once",
    },
    "large_envs": {
        "default": 64,
        "metavar": "N",
        "help": "worlds of the tasks with ten times the team and the map; 0: leave them out",
    },
    "num_seeds": {"default": 3, "metavar": "N", "help": "training runs for each time to a score"},
}


@plain_errors()
def run(name: str, about: str, parts: Sequence[Part], argv: list[str] | None = None) -> None:
    """Measures `parts` and saves each as it finishes. One that fails does not stop the rest."""
    args = _parse(name, about, parts, argv)
    parts = [part for part in parts if part.name in args.parts]
    bench = Bench(Clock(args.repeats, args.seconds), args.peers, args.keep_cache)
    for part in parts:
        if args.json:
            files.check_own(args.json, f"benchmarks.{part.name}")
        if any(args.out.glob(f"{part.name}.*")):
            raise checks.InputError(f"{args.out} already holds {part.name}; choose another --out")
    peer_versions = bench.peers and bench.call("worker:machine", peer=True, packages=PEERS)
    header = {
        "versions": bench.call("worker:machine", packages=[]),
        "peer_versions": peer_versions,
        "clock": dataclasses.asdict(bench.clock),
        "cold": not bench.keep_cache,
    }
    args.out.mkdir(parents=True, exist_ok=True)
    print(report.caption(header["versions"]))
    if not bench.peers and any("peers" in part.options for part in parts):
        print("No peers are measured: docs/performance.md tells how to set up --peers.")

    began = time.monotonic()
    whole = [_complete(part, bench, args, header) for part in parts]
    print(f"Saved {args.out} after {time.monotonic() - began:.0f} s")
    if not all(whole):
        failed = [part.name for part, done in zip(parts, whole, strict=True) if not done]
        raise ChildProcessError(f"these parts are incomplete: {', '.join(failed)}")


def _complete(part: Part, bench: Bench, args: argparse.Namespace, header: Row) -> bool:
    """Whether the part ran to its end. What it measured is saved even if not."""
    began, rows, whole = time.monotonic(), [], False
    try:
        for row in part.measure(bench, args):
            rows.append(row)
            line = report.cells(part.columns, [row])[1]
            print(f"{part.name}: {'; '.join(line)}", file=sys.stderr, flush=True)
        whole = True
    except ChildProcessError as error:
        print(f"{part.name}: {error}", file=sys.stderr)
    finally:
        if rows:
            seconds = time.monotonic() - began
            document = header | {"complete": whole, "seconds": seconds, "results": rows}
            report.save(part, document, args.out)
            report.show(f"{part.about} ({seconds:.0f} s)", report.cells(part.columns, rows))
            if args.json:
                files.write_own(args.json, f"benchmarks.{part.name}", document)
    return whole


def _parse(name: str, about: str, parts: Sequence[Part], argv: list[str] | None) -> Any:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{name}", description=about)
    names = [part.name for part in parts]
    parser.set_defaults(parts=names, json=None)
    if len(parts) > 1:
        parser.add_argument("--parts", nargs="+", choices=names, help="default: all")
    else:
        parser.add_argument("--json", type=output_file, metavar="FILE", help="a copy of the JSON")
    for option, keywords in OPTIONS.items():
        if any(option in part.options for part in parts):
            described: dict[str, Any] = keywords | {
                "help": f"{keywords['help']} (default: %(default)s)"
            }
            parser.add_argument(f"--{option.replace('_', '-')}", **described)
        else:
            parser.set_defaults(**{option: keywords["default"]})
    parser.add_argument("--peers", metavar="PYTHON", help="of the environment that has the peers")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    parser.add_argument("--repeats", default=Clock.repeats, help="timings (default: %(default)s)")
    parser.add_argument("--seconds", default=Clock.seconds, help="of each (default: %(default)s)")
    parser.add_argument(
        "--keep-cache",
        action="store_true",
        help="use JAX_COMPILATION_CACHE_DIR: quicker, but no time with compilation in it counts",
    )
    args = parser.parse_args(argv)

    args.repeats = checks.integer("repeats", args.repeats, 1, 1000)
    args.seconds = checks.positive("seconds", args.seconds, 600)
    args.num_envs = sorted({checks.integer("num_envs", n, 1, MAX_ENVS) for n in args.num_envs})
    args.large_envs = checks.integer("large_envs", args.large_envs, 0, MAX_ENVS)
    args.num_seeds = checks.integer("num_seeds", args.num_seeds, 1, 100)
    args.out = args.out or Path("runs", time.strftime("benchmarks-%Y%m%d-%H%M%S"))
    if args.peers:
        if not (found := shutil.which(args.peers)):
            raise checks.InputError(f"--peers takes a Python program, and {args.peers} is none")
        args.peers = Path(found).absolute()
    return args


def main(part: Part, argv: list[str] | None = None) -> None:
    """The command of one part."""
    run(part.name, part.about, [part], argv)
