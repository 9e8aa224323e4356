"""Scores policies on the same episodes of a task, with 95% intervals."""

import sys

from jaxswarm import checks
from jaxswarm.commands import arguments, process
from jaxswarm.evaluation.cells import play
from jaxswarm.evaluation.episodes import MAX_EPISODES, final_key
from jaxswarm.evaluation.report import Report
from jaxswarm.evaluation.table import distinct
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.policies import sweeps
from jaxswarm.runs import files
from jaxswarm.runs.config import MAX_SEED
from jaxswarm.runs.policies import PRETRAINED, changed_settings

COMMAND = "eval.run"


@process.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = arguments.parser(f"python -m {COMMAND}", __doc__)
    arguments.add_policies(
        parser, "pretrained, baselines, planners or run folders (default: all baselines)"
    )
    parser.add_argument("--episodes", default=1000, metavar="N", help="default: 1000")
    parser.add_argument(
        "--json", type=arguments.output_file, metavar="FILE", help="also write the results here"
    )
    args, settings = arguments.parse_with_settings(parser, argv)
    env = arguments.make_env(args.env, settings)
    if args.help:
        arguments.print_help(parser, env)
        return

    seed = checks.integer("seed", args.seed, 0, MAX_SEED)
    episodes = checks.integer("episodes", args.episodes, 1, MAX_EPISODES)
    if args.json:
        files.check_own(args.json, COMMAND)
    cells = sweeps.cells([({}, env)], distinct(args.policy or env.baselines), episodes)
    for name in distinct(cell.name for cell in cells if isinstance(cell.policy, NetworkPolicy)):
        if name != PRETRAINED and (changed := changed_settings(name, env)):
            print(f"note: {name} was trained with another {', '.join(changed)}", file=sys.stderr)
    report = Report.of(play(cells, final_key(seed)), seed)
    report.print()
    if args.json:
        files.write_own(args.json, COMMAND, report.to_document())
