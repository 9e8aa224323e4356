"""Trains a policy on a task, and ends with a table of it beside the task's scripts."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

import jax

from jaxswarm import cpu
from jaxswarm.checks import InputError
from jaxswarm.commands import arguments, config_files, process
from jaxswarm.hardware import devices
from jaxswarm.options import merged
from jaxswarm.recipes import ACCELERATOR
from jaxswarm.runs import hosts, loop, tuning
from jaxswarm.runs.config import RunConfig, learner_class
from jaxswarm.runs.folder import SWEEP_FILE, RunFolder
from jaxswarm.runs.tuning import Plan, SweepFolder

BUILT_IN = ("ppo", "dqn")
SWEEP_HELP = ("sweep.OPTION", "VALUE ...", "train every combination of these, and rank them")


@process.plain_errors()
def main(learner: str, argv: list[str] | None = None) -> None:
    began, parser = time.monotonic(), _parser(learner)
    args, options = arguments.parse(parser, argv)
    named = {"env": {"name": args.env}} if args.env else {}
    named |= {name: value for name in ("recipe", "rank_by") if (value := getattr(args, name))}
    options = merged(options, named)
    if not args.help:
        _find_devices(args)  # Reading a config may start JAX, which fixes them.
    arguments.import_modules(args.modules)  # So may a user's module.
    if args.config:
        options = config_files.read(args.config, options)
    learner = _learner(learner, args.learner, options.pop("learner", None), args.config)
    if args.help:
        _print_help(parser, learner, options)
        return

    if args.resume:
        folder, total_steps = _reopen(learner, args, options)
    else:
        folder, total_steps = _begin(learner, args.out, options), None
    if isinstance(folder, SweepFolder):
        _sweep(folder, total_steps)
    else:
        _train(folder, total_steps)
    _say(f"Saved {folder.path} after {time.monotonic() - began:.0f} s", sys.stdout)


def _learner(command: str, given: str | None, saved: str | None, source: Path | None) -> str:
    """The learner to use. Either command serves a user's own, but not the other built-in one."""
    if given and saved and issubclass(learner_class(given), learner_class(saved)):
        return given  # A variant, on the options of a run of the original.
    if saved and saved != (given or command) and (given or saved in BUILT_IN):
        advice = f"; use python -m train.{saved}" * (saved in BUILT_IN)
        raise InputError(f"{source} is for {saved}, not for {given or command}{advice}")
    return given or saved or command


def _parser(learner: str) -> argparse.ArgumentParser:
    parser = arguments.parser(f"python -m train.{learner}", __doc__)
    add = parser.add_argument
    add("--learner", metavar="NAME", help=f"one that --import registers, in place of {learner}")
    add("--recipe", help="a named set of options (default: the one tuned for this device)")
    add("--config", type=Path, metavar="FILE", help="options in YAML, or a run's config.json")
    add("--out", type=Path, metavar="DIR", help="default: a new folder in runs/")
    add(
        "--resume",
        type=Path,
        metavar="DIR",
        help="finish this run or sweep, or go on to --total-steps",
    )
    add("--rank-by", metavar="METRIC", help="of a sweep (default: the task's first)")
    add = parser.add_argument_group("one job over several processes").add_argument
    add("--slurm", action="store_true", help="join the tasks that srun started")
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    add("--num-processes", metavar="N")
    add("--process-id", metavar="I", help="0 to N - 1")
    return parser


def _print_help(parser: argparse.ArgumentParser, learner: str, options: dict[str, Any]) -> None:
    config = _first(_resolve(learner, options))
    described = [*config.run.describe(), *config.learner.describe(), SWEEP_HELP]
    arguments.print_help(parser, config.env, described)
    print(f"recipes: {', '.join(recipes := config.learner.recipes(config.env))}")
    if ACCELERATOR in recipes and "recipe" not in options:
        print(f"These defaults are a CPU's. Add --recipe {ACCELERATOR} for a GPU's or a TPU's.")


def _find_devices(args: argparse.Namespace) -> None:
    explicit = args.coordinator, args.num_processes, args.process_id
    if args.slurm and not any(explicit):
        hosts.join_slurm()
    elif all(explicit) and not args.slurm:
        hosts.join(*explicit)
    elif any(explicit):
        raise InputError("give --slurm, or all of --coordinator, --num-processes and --process-id")
    else:
        cpu.split()
    if hosts.several() and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Only process 0 fills a cache, and hosts may not share a home. All must compile alike.
        jax.config.update("jax_enable_compilation_cache", False)


def _resolve(learner: str, options: dict[str, Any], task: str | None = None) -> RunConfig | Plan:
    options = dict(options)
    settings = dict(options.pop("env", {}))
    env = arguments.make_env(settings.pop("name", task), settings)
    recipe, rank_by = options.pop("recipe", None), options.pop("rank_by", None)
    if "sweep" in options:
        over = options.pop("sweep")
        return Plan.resolve(learner, env, recipe, options, over, rank_by)
    if rank_by:
        raise InputError("--rank-by is for a sweep, such as --sweep.learning-rate 1e-3 3e-3")
    return RunConfig.resolve(learner, env, recipe, options)


def _begin(learner: str, out: Path | None, options: dict[str, Any]) -> RunFolder | SweepFolder:
    job = _resolve(learner, options)
    return SweepFolder.create(out, job) if isinstance(job, Plan) else loop.begin(out, job)


def _reopen(
    learner: str, args: argparse.Namespace, options: dict[str, Any]
) -> tuple[RunFolder | SweepFolder, Any]:
    """The folder, and any new budget. `--resume` may be added to the command that began the run,
    but may change nothing else."""
    is_sweep = (args.resume / SWEEP_FILE).exists()
    folder = SweepFolder.open(args.resume) if is_sweep else RunFolder.open(args.resume)
    saved = folder.plan if isinstance(folder, SweepFolder) else folder.config
    first = _first(saved)
    learner = _learner(learner, args.learner, first.to_document()["learner"], folder.path)
    if args.out and args.out.resolve() != folder.path.resolve():
        raise InputError("a resumed run stays in its folder: leave out --out")
    if options.keys() - {"total_steps"}:
        budget = {"total_steps": first.learner.total_steps} if "total_steps" in options else {}
        repeated = _resolve(learner, options | budget, first.env.name)
        if is_sweep != ("sweep" in options) or repeated.to_document() != saved.to_document():
            raise InputError(
                f"these options differ from those that began {folder.path}; "
                "repeat them all, or give --resume alone"
            )
    return folder, options.get("total_steps")


def _train(folder: RunFolder, total_steps: Any) -> None:
    config = folder.config if total_steps is None else folder.config.lengthened(total_steps)
    name, size = config.learner.name, f"{config.learner.total_steps:,} steps"
    machine = devices.describe(config.learner, config.run)
    where = f"{config.env.name} in {folder.path}, with {machine}"
    _say(f"Training {name} on {where}", sys.stderr)
    recipe = f"Recipe {config.recipe}: " if config.recipe else ""
    shape = f"{config.learner.num_envs:,} worlds and {config.learner.total_updates:,} updates"
    _say(f"{recipe}{size} in {shape}", sys.stderr)
    weights = (f"{weight:g} × {name}" for name, weight in config.learner.reward.items() if weight)
    _say(f"Reward learned from: {', '.join(weights)}", sys.stderr)
    if report := loop.complete(folder, total_steps=total_steps).report:
        report.print()


def _sweep(folder: SweepFolder, total_steps: Any) -> None:
    first = _first(folder.plan)
    where = f"{folder.path}, with {devices.describe(first.learner, first.run)}"
    _say(f"Training {len(folder.members)} combinations in {where}", sys.stderr)
    ranking = tuning.complete(folder, total_steps=total_steps)
    if ranking.report:
        ranking.report.print()
        for label, failure in ranking.failures.items():
            print(f"Not ranked: {label}: {failure}")
        print(f"Best by {folder.rank_by}: {ranking.best}. Choosing on these episodes flatters it;")
        print("python -m eval.run scores it on new ones.")


def _first(job: RunConfig | Plan) -> RunConfig:
    return next(iter(job.configs.values())) if isinstance(job, Plan) else job


def _say(text: str, stream: Any) -> None:
    if hosts.leads():
        print(text, file=stream)
