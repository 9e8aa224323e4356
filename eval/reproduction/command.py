"""Measures the four sources' tables of scores again, and writes the results page."""

import argparse
import sys
from pathlib import Path

from jaxswarm import checks
from jaxswarm.commands import arguments, process
from jaxswarm.evaluation.episodes import MAX_EPISODES
from jaxswarm.runs.folder import claim


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    process.keep_compiled_programs()
    # Only now, since these load matplotlib.
    from eval.reproduction import folder, measuring, planners
    from eval.reproduction.points import POINTS

    checks.known_keys("task", args.env or (), POINTS)
    tasks = [task for task in POINTS if task in (args.env or POINTS)]
    most = checks.integer("episodes", args.episodes or MAX_EPISODES, 2, MAX_EPISODES)
    if args.render and (args.env or args.episodes or args.full or args.store or not args.out):
        raise checks.InputError("--render takes --out DIR and no other option")
    if args.full and "navigation" not in tasks:
        raise checks.InputError("--full recomputes rows of navigation, which --env leaves out")
    if args.store and not args.full:
        raise checks.InputError("--store saves the rows that --full computes; give both")
    if args.store and args.episodes:
        raise checks.InputError("--store keeps whole rows, so it cannot go with --episodes")
    if args.store and args.store.exists():
        planners.Planners.load(args.store)  # Replace only a file of this kind.
    out, table = args.out, folder.read(args.out) if args.out else None

    if not args.render:
        cells, origins = measuring.prepare(tasks, most)
        if table:
            folder.check_not_shorter(out, table, cells)
        out = out or claim(None, "reproduce")
        out.mkdir(parents=True, exist_ok=True)
        if args.full:
            counts = {name: min(count, most) for name, count in planners.EPISODES.items()}
            slow = planners.Planners.compute(counts)
            if args.store:
                slow.save(args.store)
        else:
            slow = planners.Planners.load() if "navigation" in tasks else planners.Planners({}, {})
        total = sum(cell.num_episodes for cell in cells)
        print(f"playing {total:,} episodes for {len(cells)} rows, into {out}", file=sys.stderr)
        table = folder.update(out, measuring.measure(cells, origins, slow))
    if not table or not table.rows:
        raise checks.InputError(f"{out} holds no {folder.TABLE_FILE} to render")
    folder.render(out, table)
    print(f"wrote {out / folder.PAGE_FILE}, from {out / folder.TABLE_FILE}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m eval.reproduce", description=__doc__, allow_abbrev=False
    )
    parser.add_argument(
        "--env",
        nargs="+",
        action="extend",
        metavar="TASK",
        help="only these; the other tasks' rows in --out stay (default: all four)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="replaces this command's earlier results there (default: a new folder under runs/)",
    )
    parser.add_argument("--episodes", metavar="N", help="a quick look: at most N for each row")
    parser.add_argument(
        "--full", action="store_true", help="recompute navigation's slow rows, which are stored"
    )
    parser.add_argument(
        "--store", type=arguments.output_file, metavar="FILE", help="with --full: save those rows"
    )
    parser.add_argument(
        "--render", action="store_true", help="play nothing: redraw the page from the JSON in --out"
    )
    return parser
