"""Which reward term makes a charger sit idle? Trains PPO on `recharge` 1×1 under each ablation."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import jaxswarm
from jaxswarm import Env, Policy, checks
from jaxswarm.commands.process import plain_errors
from jaxswarm.envs.recharge.scoring import REWARDS, WEIGHTS
from jaxswarm.evaluation.episodes import MAX_EPISODES, final_key
from jaxswarm.evaluation.intervals import Estimate, stacked, summarise
from jaxswarm.evaluation.report import cell
from jaxswarm.hardware import chunk
from jaxswarm.learners.ppo import PPO
from jaxswarm.runs import files
from jaxswarm.runs.config import MAX_SEED

COLUMNS = {
    "task_return": "return (the row's own reward)",
    "client_survival": "client survival",
    "delivered": "energy delivered",
    "cycles": "recharge cycles",
    "idle_fraction": "share of steps idle",
}
# Colour and marker both tell the presets apart, for colour-blind readers and for print.
STYLES: dict[str, dict[str, Any]] = {
    "lazy": {"color": "#D55E00", "marker": "s"},
    "sound": {"color": "#0072B2", "marker": "o"},
}
COMMAND = "benchmarks.lazy_agent"
IDLE = 0.95  # A seed with a larger idle fraction has learnt to do nothing.

Summary = dict[str, Estimate]


@dataclasses.dataclass(frozen=True)
class Arm:
    """A preset with one thing changed."""

    preset: str
    change: str = ""
    weights: dict[str, float] = dataclasses.field(default_factory=dict)
    curriculum: bool = False
    script: str | None = None  # A baseline to play in place of training.

    @property
    def name(self) -> str:
        return f"{self.preset} {self.change}".strip()

    def make(self) -> Env:
        # All weights spelled out: they are leaves, so the arms share one compilation.
        weights = dict.fromkeys(WEIGHTS, 0.0) | REWARDS[self.preset] | self.weights
        return jaxswarm.make(
            "recharge", num_chargers=1, num_clients=1, weights=weights, curriculum=self.curriculum
        )


def arms() -> list[Arm]:
    """Each preset: whole, without each term, with a term of the other, and with the curriculum."""
    result = []
    for preset, other, term in [("lazy", "sound", "potential"), ("sound", "lazy", "move")]:
        result += [
            Arm(preset),
            *(Arm(preset, f"− {name}", {name: 0}) for name in REWARDS[preset]),
            Arm(preset, f"+ {term}", {term: REWARDS[other][term]}),
            Arm(preset, "+ curriculum", curriculum=True),
            *(Arm(preset, f"({name} script)", script=name) for name in ("idle", "nearest")),
        ]
    return result


def policies(arm: Arm, seeds: range, total_steps: int) -> list[Policy]:
    env = arm.make()
    if arm.script:
        return [env.baselines[arm.script](env)]
    # Sampled actions, so that what is scored is the policy that PPO optimised.
    ppo = PPO.for_task(env, {"total_steps": total_steps, "network": {"temperature": 1}}, "plain")
    states = chunk.init_seeds(ppo, env, np.array(seeds, np.uint32))
    states, _, finite = chunk.advance(ppo, states, np.int32(ppo.total_updates))
    if not finite.all():
        raise FloatingPointError(f"training on {arm.name} reached a NaN or an infinity")
    return [jax.tree.map(lambda x, i=i: x[i], states.policy) for i in range(len(seeds))]


def score(
    arm: Arm, seeds: range, total_steps: int, num_episodes: int
) -> tuple[Summary, list[Summary]]:
    """The summary over seeds, and one for each or for the script. All meet the same episodes."""
    env, key = arm.make(), final_key(seeds[0])
    each = [jaxswarm.evaluate(env, p, key, num_episodes) for p in policies(arm, seeds, total_steps)]
    return summarise(env, stacked(each)), [summarise(env, episodes) for episodes in each]


def table_row(arm: Arm, overall: Summary, summaries: list[Summary]) -> str:
    """Means with 95% intervals. Seeds fall into camps, so the idle are counted too."""
    cells = [cell(overall[metric]).replace("\n", " ") for metric in COLUMNS]
    idle = _means(summaries, "idle_fraction") > IDLE
    count = "-" if arm.script else f"{idle.sum()} of {len(idle)}"
    return f"| {' | '.join([arm.name, count, *cells])} |"


def _means(summaries: list[Summary], metric: str) -> np.ndarray:
    return np.array([summary[metric].mean for summary in summaries], float)


def plot(results: list[tuple[Arm, list[Summary]]]) -> Figure:
    """A row for each arm and a panel for each metric: the mean as a bar, the seeds as markers."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = figure.subplots(1, len(COLUMNS), sharey=True)
    for axes, (metric, label) in zip(panels, COLUMNS.items(), strict=True):
        for row, (arm, summaries) in enumerate(results):
            values = _means(summaries, metric)
            style = STYLES[arm.preset]
            axes.barh(row, values.mean(), color="grey" if arm.script else style["color"], alpha=0.3)
            if not arm.script:
                spread = np.linspace(-0.35, 0.35, len(values) + 2)[1:-1]
                axes.scatter(values, row + spread, s=12, clip_on=False, zorder=3, **style)
        axes.set_xlabel(label)
        axes.grid(axis="x", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(results)), [arm.name for arm, _ in results])
    panels[0].set_ylim(len(results) - 0.5, -0.5)
    handles = [
        Line2D([], [], linestyle="", label=f"one seed, {preset} reward", **style)
        for preset, style in STYLES.items()
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.suptitle("PPO with one charger and one client. Bars are means; grey ones are scripts.")
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.lazy_agent",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--out", type=Path, default="runs/lazy_agent", help="folder for results")
    parser.add_argument("--seed", default=0, help="the first training seed")
    parser.add_argument("--num-seeds", default=5, help="for each arm")
    parser.add_argument("--total-steps", default=1_200_000, help="for each seed")
    parser.add_argument("--episodes", default=256, help="to evaluate each seed on")
    args = parser.parse_args(argv)
    with plain_errors():
        first = checks.integer("seed", args.seed, 0, MAX_SEED)
        seeds = range(first, first + checks.integer("num_seeds", args.num_seeds, 1, 1024))
        total_steps = checks.integer("total_steps", args.total_steps, 1, 1e12)
        num_episodes = checks.integer("episodes", args.episodes, 1, MAX_EPISODES)
        if any(args.out.glob("lazy_agent.*")) and not (args.out / "lazy_agent.json").exists():
            raise checks.InputError(f"{args.out} has other files named lazy_agent; choose another")
        files.check_own(args.out / "lazy_agent.json", COMMAND)
        args.out.mkdir(parents=True, exist_ok=True)

        table = [
            f"| reward | idle seeds | {' | '.join(COLUMNS)} |",
            "|---" * (len(COLUMNS) + 2) + "|",
        ]
        print(*table, sep="\n", flush=True)
        results, records = [], {}
        for arm in arms():
            overall, summaries = score(arm, seeds, total_steps, num_episodes)
            results.append((arm, summaries))
            records[arm.name] = {
                "settings": arm.make().settings(),
                "over_seeds": overall,
                "each_seed": summaries,
            }
            table.append(table_row(arm, overall, summaries))
            print(table[-1], flush=True)

        document = {
            "seeds": list(seeds),
            "total_steps": total_steps,
            "episodes": num_episodes,
            "arms": records,
        }
        files.write_own(args.out / "lazy_agent.json", COMMAND, document)
        files.write_text(args.out / "lazy_agent.md", "\n".join(table) + "\n")
        with files.atomic(args.out / "lazy_agent.png") as file:
            plot(results).savefig(file, format="png", dpi=100)
        print(f"\nThe table, its JSON and the plot are in {args.out}")


if __name__ == "__main__":
    main()
