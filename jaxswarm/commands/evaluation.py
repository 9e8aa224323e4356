"""Scores policies on the same episodes of a task, with 95% intervals."""

import sys

from jaxswarm import checks
from jaxswarm.commands import arguments
from jaxswarm.evaluation.episodes import MAX_EPISODES, evaluate, final_key
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.evaluation.report import Report
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files
from jaxswarm.runs.config import MAX_SEED
from jaxswarm.runs.policies import PRETRAINED, changed_settings, load_policy


@arguments.plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = arguments.parser("python -m eval.run", __doc__)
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
    policies = {name: load_policy(name, env) for name in args.policy or env.baselines}
    for name, policy in policies.items():
        own = isinstance(policy, NetworkPolicy) and name != PRETRAINED
        if own and (changed := changed_settings(name, env)):
            print(f"note: {name} was trained with another {', '.join(changed)}", file=sys.stderr)
    results = {
        name: summarise(env, evaluate(env, policy, final_key(seed), episodes))
        for name, policy in policies.items()
    }
    report = Report(env, episodes, seed, results)
    report.print()
    if args.json:
        files.write_text(args.json, report.to_json())
