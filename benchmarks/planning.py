"""DQN alone, tree search alone and the hybrid on `navigation`, against the budget."""

import argparse
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

import jaxswarm
from jaxswarm import checks
from jaxswarm.commands.arguments import output_file
from jaxswarm.commands.process import plain_errors
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.evaluation.report import cell
from jaxswarm.planning.mcts import decision_seconds
from jaxswarm.runs import files
from jaxswarm.runs.folder import versions

COMMAND = "benchmarks.planning"
METRICS = ("discounted_return", "success", "search_depth")


def measure(env: Env, policy: Policy, episodes: int, seed: int) -> dict[str, Any]:
    summary = summarise(env, jaxswarm.evaluate(env, policy, final_key(seed), episodes))
    return {"seconds": decision_seconds(env, policy), **summary}


@plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.planning", description=__doc__)
    parser.add_argument("--num-drones", default=4)
    parser.add_argument("--dqn", metavar="DIR", help="a trained DQN, for its rows and the hybrid's")
    parser.add_argument("--mcts", nargs="*", default=[256, 2048], metavar="SIMULATIONS")
    parser.add_argument(
        "--hybrid", nargs="*", default=[24, 200], metavar="SIMULATIONS", help="with --dqn"
    )
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--seed", default=0)
    parser.add_argument(
        "--json", type=output_file, metavar="FILE", help="also write the results here"
    )
    args = parser.parse_args(argv)
    if args.json:
        files.check_own(args.json, COMMAND)

    env, seed = (
        jaxswarm.make("navigation", num_drones=args.num_drones),
        checks.integer("seed", args.seed),
    )
    policies: dict[str, Policy] = {"heuristic alone": jaxswarm.load_policy("heuristic", env)}
    for count in args.mcts:
        policies[f"mcts, {count}"] = jaxswarm.load_policy("mcts", env, simulations=count)
    if args.dqn:
        policies["dqn alone"] = jaxswarm.load_policy(args.dqn, env)
        for count in args.hybrid:
            policies[f"hybrid, {count}"] = jaxswarm.load_policy(
                "hybrid", env, run=args.dqn, simulations=count
            )
    rows = {name: measure(env, policy, args.episodes, seed) for name, policy in policies.items()}

    table = Table("policy, simulations", *METRICS, "ms per decision", box=box.SIMPLE_HEAD)
    for name, row in rows.items():
        cells = [cell(row[metric]) if metric in row else "-" for metric in METRICS]
        table.add_row(name, *cells, f"{1000 * row['seconds']:.2f}")
    Console(width=120).print(f"{env.num_agents} drones, {args.episodes} episodes", table)
    if args.json:
        document = {"versions": versions(), "results": rows}
        files.write_own(args.json, COMMAND, document)


if __name__ == "__main__":
    main()
