"""Trains a policy on a task, and ends with a table of it beside the task's scripts."""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

from jaxswarm.checks import InputError
from jaxswarm.commands import arguments
from jaxswarm.runs import loop
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import RunFolder


@arguments.plain_errors()
def main(learner: str, argv: list[str] | None = None) -> None:
    began = time.monotonic()
    parser = arguments.parser(f"python -m train.{learner}", __doc__)
    parser.add_argument("--recipe", help="a named set of options (default: the tuned one)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    parser.add_argument("--resume", type=Path, metavar="DIR", help="finish the run in this folder")
    args, options = arguments.parse(parser, argv)

    if args.resume and not args.help:
        folder = RunFolder.open(args.resume)
        _check_unchanged(folder, learner, args, options)
    else:
        env = arguments.make_env(args.env, options)
        config = RunConfig.resolve(learner, env, args.recipe or "default", options)
        if args.help:
            arguments.print_help(parser, env, [*config.run.describe(), *config.learner.describe()])
            print(f"recipes: {', '.join(env.recipes(learner))}")
            return
        folder = RunFolder.create(args.out, config)

    print(f"Training {learner} on {folder.config.env.name} in {folder.path}", file=sys.stderr)
    weights = (f"{w:g} × {name}" for name, w in folder.config.learner.reward.items() if w)
    print(f"Reward learned from: {', '.join(weights)}", file=sys.stderr)
    run = loop.complete(folder)
    if run.report:
        run.report.print()
    print(f"Saved {run.folder} after {time.monotonic() - began:.0f} s")


def _check_unchanged(
    folder: RunFolder, learner: str, args: argparse.Namespace, options: dict[str, Any]
) -> None:
    """`--resume` may be added to the command that began the run, but may change nothing."""
    saved = folder.config
    if learner != saved.learner.name:
        raise InputError(f"{folder.path} is a run of python -m train.{saved.learner.name}")
    if args.out and args.out.resolve() != folder.path.resolve():
        raise InputError("a resumed run stays in its folder: leave out --out")
    if args.env or args.recipe or options:
        env = arguments.make_env(args.env or saved.env.name, options)
        asked = RunConfig.resolve(learner, env, args.recipe or "default", options)
        if asked.to_document() != saved.to_document():
            raise InputError(
                f"these options differ from those that began {folder.path}; "
                "repeat them all, or give --resume alone"
            )
