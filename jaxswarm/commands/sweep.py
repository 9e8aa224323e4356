"""Scores policies over one or two settings of a task, as a table, JSON and plots."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxswarm import checks
from jaxswarm.commands import arguments, process
from jaxswarm.envs.registry import unusual_settings
from jaxswarm.evaluation.cells import compared, play, split
from jaxswarm.evaluation.episodes import MAX_EPISODES, final_key
from jaxswarm.evaluation.report import print_rows
from jaxswarm.evaluation.table import Row, Table, distinct
from jaxswarm.policies import sweeps
from jaxswarm.runs import files
from jaxswarm.runs.config import MAX_SEED
from jaxswarm.runs.folder import claim

MAX_SPLIT_PANELS = 24  # rows of them, one for each point


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    args, fixed = arguments.parse_with_settings(parser, argv)
    if args.help:
        arguments.print_help(parser, arguments.make_env(args.env, fixed))
        return

    seed = checks.integer("seed", args.seed, 0, MAX_SEED)
    episodes = checks.integer("episodes", args.episodes, 1, MAX_EPISODES)
    axes = _axes(args)
    points = sweeps.grid(args.env or arguments.DEFAULT_TASK, fixed, axes)
    env = points[0][1]
    metrics = distinct(args.metric or (name for name, m in env.metrics.items() if m.shown))
    checks.known_keys(f"{env.name} metric", metrics + [args.split] * bool(args.split), env.metrics)
    if args.out and args.out.exists() and any(args.out.iterdir()):
        raise checks.InputError(f"{args.out} is not empty, and a sweep never overwrites")
    cells = sweeps.cells(points, distinct(args.policy or env.baselines), episodes, args.checkpoints)
    folder = claim(args.out, f"{env.name}-sweep")

    played = play(cells, final_key(seed))
    whole, parts = compared(played), split(played, args.split) if args.split else []
    about = {"task": env.name, "fixed": fixed, "axes": list(whole[0].point), "seed": seed}
    files.write_text(folder / "sweep.json", Table(about, whole + parts).to_json())
    means = ([row for row in rows if row.seed is None] for rows in (whole, parts))
    written = ["sweep.json", *_draw(folder, next(means), next(means), metrics)]
    unusual = unusual_settings(env).items()
    shared = {name: x for name, x in unusual if not axes.keys() & {name, name.split(".")[0]}}
    print_rows(whole + parts, metrics, shared)
    print(f"wrote {', '.join(written)} to {folder}")


def _parser() -> argparse.ArgumentParser:
    parser = arguments.parser("python -m eval.sweep", __doc__)
    parser.add_argument(
        "--over",
        nargs="+",
        action="append",
        default=[],
        metavar=("SETTING", "VALUE"),
        help="an axis, such as: --over fault_prob 0 0.003 0.01; give two for a grid",
    )
    arguments.add_policies(parser, "differences are from the first (default: all baselines)")
    parser.add_argument(
        "--checkpoints", action="store_true", help="an axis: the policies that each run saved"
    )
    parser.add_argument("--split", metavar="METRIC", help="also score each value of it apart")
    parser.add_argument(
        "--metric", nargs="+", action="extend", help="to print and plot; the JSON has them all"
    )
    parser.add_argument("--episodes", default=1000, metavar="N", help="a point (default: 1000)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="new or empty (default: a new one under runs/)"
    )
    return parser


def _axes(args: argparse.Namespace) -> dict[str, list[Any]]:
    """Each swept setting's values, read as `--env.SETTING VALUE` would read them."""
    if len(args.over) + args.checkpoints > 2:
        raise checks.InputError("a sweep has at most two axes, and --checkpoints is one")
    if not (args.over or args.checkpoints or args.split):
        raise checks.InputError("nothing to sweep: give --over, --checkpoints or --split")
    axes = {}
    for setting, *words in args.over:
        name = setting.removeprefix("env.").replace("-", "_")
        if name in axes:
            raise checks.InputError(f"{name} is swept twice")
        axes[name] = [arguments.nested([f"--over={word}"])["over"] for word in words]
    return axes


def _draw(
    folder: Path, whole: Sequence[Row], parts: Sequence[Row], metrics: Sequence[str]
) -> list[str]:
    """Saves the pictures that suit the sweep's axes, and returns their names."""
    from jaxswarm.evaluation import plots  # Only now, since matplotlib is slow to load.

    axes, figures = list(whole[0].point), {}
    with plots.plain_text():
        if axes:
            figures["curves.png"] = plots.curves(whole, axes[0], metrics)
        if len(axes) == 2:
            figures["heat_maps.png"] = plots.heat_maps(whole, axes[0], axes[1], metrics)
        if parts and len(distinct(row.point for row in parts)) <= MAX_SPLIT_PANELS:
            [outcome] = parts[0].among
            others = [metric for metric in metrics if metric != outcome] or metrics
            figures["split.png"] = plots.curves(parts, outcome, others)
        for name, figure in figures.items():
            with files.atomic(folder / name) as file:
                figure.savefig(file, format="png", dpi=100)
    return list(figures)
