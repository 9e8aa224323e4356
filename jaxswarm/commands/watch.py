"""Writes an episode as a GIF or an HTML player, with policies side by side."""

import argparse
import sys
from pathlib import Path

import numpy as np

from jaxswarm import checks
from jaxswarm.commands import arguments, process
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.cells import Cell, play
from jaxswarm.evaluation.episodes import MAX_EPISODES, final_key
from jaxswarm.policies.loading import each_seed, load_policy
from jaxswarm.progress import Meter
from jaxswarm.runs.config import MAX_SEED
from jaxswarm.runs.policies import PRETRAINED


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = _parser()
    args, settings = arguments.parse_with_settings(parser, argv)
    env = arguments.make_env(args.env, settings)
    if args.help:
        arguments.print_help(parser, env)
    else:
        _watch(env, args)


def _parser() -> argparse.ArgumentParser:
    parser = arguments.parser("python -m eval.watch", __doc__)
    arguments.add_policies(parser, "up to six, as for eval.run (default: pretrained)")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--episode", default=0, metavar="N", help="its number (default: 0)")
    which.add_argument(
        "--worst",
        nargs="?",
        const="",
        metavar="METRIC",
        help="the first policy's worst episode, by the task's first metric or by this one",
    )
    parser.add_argument("--episodes", metavar="N", help="that --worst picks from (default: 1000)")
    parser.add_argument("--max-frames", default=150, metavar="N", help="default: 150")
    parser.add_argument("--fps", help="frames a second (default: 2 to 15, by the length)")
    parser.add_argument("--out", metavar="FILE", help="a .gif or an .html (default: TASK.gif)")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    return parser


def _watch(env: Env, args: argparse.Namespace) -> None:
    from jaxswarm.viewing import film, output, recording  # Only now, so that --help is quick.

    sources = args.policy or [PRETRAINED]
    film.check_film(env, len(sources), args.max_frames, args.fps)
    out = output.claim(Path(args.out or f"{env.name}.gif"), film.FORMATS, args.overwrite)
    key = final_key(checks.integer("seed", args.seed, 0, MAX_SEED))
    episode = checks.integer("episode", args.episode, 0, MAX_EPISODES - 1)
    metric = recording.checked_metric(env, args.worst)
    if args.episodes is not None and args.worst is None:
        raise checks.InputError("--episodes goes with --worst; --episode N picks one by its number")
    count = 1000 if args.episodes is None else args.episodes
    count = checks.integer("episodes", count, 1, MAX_EPISODES)
    sources = [next(iter(each_seed(source, env).values())) for source in sources]  # for the titles
    policies = {source: load_policy(source, env) for source in sources}

    scored = None
    if args.worst is not None:
        results = play([Cell(env, {}, "", policies[sources[0]], count)], key)[0].episodes
        episode = recording.worst_episode(env, results, metric)
        scored = results[metric][episode]
        print(f"the worst of {count:,} episodes for {sources[0]}, by {metric}:")
    with Meter("playing and drawing"):
        result = film.watch(env, policies, key, episode, args.max_frames, args.fps)
        result.save(out)

    print(f"{env.name}, seed {args.seed}, episode {episode}")
    for source, played in result.episodes.items():
        print(f"  {source}: {recording.describe(env, played, len(played.steps) - 1, metric)}")
    replayed = result.episodes[sources[0]].steps[-1].metrics[metric]
    if scored is not None and not np.isclose(scored, replayed, rtol=1e-4, atol=1e-5):
        print(
            f"warning: the evaluation gave {metric} {scored:g}, not {replayed:g}. "
            "Rounding differs between one world and many, and has tipped a decision.",
            file=sys.stderr,
        )
    print(f"wrote {out}: {len(result.times)} frames")
