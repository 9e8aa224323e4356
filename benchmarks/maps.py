"""`navigation` on generated scenarios that no tuning saw, and what new maps cost."""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import jaxswarm
from benchmarks import report
from benchmarks.harness import Clock
from benchmarks.learners import trainer
from jaxswarm import checks
from jaxswarm.commands.process import plain_errors
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.intervals import student
from jaxswarm.planning import exact

SEED, WALLED_SEED = 2027, 2029  # of the scenarios
PUBLISHED = {"discount_factor": 0.98, "step_cost": -1, "max_num_steps": 100}
OPEN = {"map": "scattered", "density": (0.02, 0.06), "alpha": 0.5}
# Small enough to solve: five of each, with the benchmark's rewards.
SOLVED = [
    {"num_drones": drones} | kind | PUBLISHED
    for drones in (1, 2)
    for kind in (
        {"map": "rooms", "grid_size": 13, "alpha": (0.01, 0.1)},
        {"map": "maze", "grid_size": 11, "alpha": (0.01, 0.1)},
        {"map": "scattered", "grid_size": 12, "density": (0.1, 0.25), "alpha": (0.01, 0.1)},
        OPEN | {"grid_size": 12},
        OPEN | {"grid_size": (7, 7, 3)},
    )
]
WALLED = [
    {"map": name, "grid_size": 20, "num_drones": 6, "alpha": (0.001, 0.01)}
    for name in ("rooms", "maze")
]
EPISODES, SEARCHED_EPISODES = 2000, 10

Table = Iterator[list[str]]


def scenarios(settings: dict[str, Any], count: int, seed: int = SEED) -> Iterator[Env]:
    """The first episodes of a task on generated maps, each as a task of its own."""
    env: Any = jaxswarm.make("navigation", **settings)
    for key in jax.random.split(jax.random.key(seed), count):
        yield jaxswarm.make("navigation", scenario=env.scenario_of(env.reset(key)[0]).to_mapping())


def returns(env: Env, policy: Policy | str, episodes: int = EPISODES) -> np.ndarray:
    policy = jaxswarm.load_policy(policy, env) if isinstance(policy, str) else policy
    return jaxswarm.evaluate(env, policy, final_key(0), episodes)["discounted_return"]


def figure(values: Any) -> str:
    found = student(np.asarray(values))
    return f"{found.mean:.1f} [{found.low:.1f}, {found.high:.1f}]"


def optimum(count: int) -> Table:
    """% of the exact optimum: its value, less a policy's shortfall on the same episodes."""
    shares: dict[str, list[float]] = {}
    for settings in SOLVED:
        for env in scenarios(settings, count):
            solved = exact.optimal(env)
            value = float(solved.q_values(env.reset(final_key(0))[0]).max())
            best = returns(env, solved)
            searched = {"mcts": SEARCHED_EPISODES} if settings["map"] != "scattered" else {}
            played = dict.fromkeys(("pretrained", "paths", "heuristic"), EPISODES) | searched
            for name, episodes in played.items():
                shortfall = (best[:episodes] - returns(env, name, episodes)).mean()
                shares.setdefault(name, []).append(100 * (1 - shortfall / abs(value)))
    yield ["Policy", "Scenarios", "Mean, %", "Lowest, %"]
    for name, values in shares.items():
        yield [name, str(len(values)), figure(values), f"{min(values):.1f}"]


def walled(count: int) -> Table:
    """Returns of default PPO, trained on each walled scenario, beside `paths`."""
    yield ["Scenario", "PPO", "paths", "PPO, % of paths"]
    for settings in WALLED:
        for number, env in enumerate(scenarios(settings, count, WALLED_SEED)):
            with tempfile.TemporaryDirectory() as out:
                run = jaxswarm.train(env, "ppo", out=out, episodes=0, num_evaluations=0)
            ppo, paths = returns(env, run.policies[0]), returns(env, "paths")
            share = f"{100 * ppo.mean() / paths.mean():.1f}"
            yield [f"{settings['map']} {number}", figure(ppo), figure(paths), share]


def cost(count: int) -> Table:
    """Steps/s of default PPO with 8 drones on 32 × 32 cells, once its episodes are long."""
    settings = {"map": "mixed", "num_drones": 8}
    generated = jaxswarm.make("navigation", **settings)
    yield ["Map", "Steps/s"]
    for name, env in {"fixed": next(scenarios(settings, 1)), "generated": generated}.items():
        ppo = jaxswarm.PPO.for_task(env, recipe="default")
        train = trainer(ppo, env)
        train(ppo.total_updates // 2)
        yield [
            name,
            report.figure(Clock(count, 1).rate("rate", train, ppo.steps_per_update)["rate"]),
        ]


PARTS = {part.__name__: part for part in (optimum, walled, cost)}


@plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.maps", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--count", default=5, help="scenarios of each kind, or timings")
    args = parser.parse_args(argv)
    count = checks.integer("count", args.count, 1, 1000)
    for name in args.parts:
        report.show(PARTS[name].__doc__ or "", list(PARTS[name](count)))


if __name__ == "__main__":
    main()
