"""Trains a peer's PPO on two-drone `navigation` with its tuned options, saving as it goes."""

import argparse
import gc
import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Row
from benchmarks.peers.task import FlatTask, Layers, save_policy
from benchmarks.scores import SCORES
from jaxswarm import cpu
from jaxswarm.commands.console import COLLECT_AFTER
from jaxswarm.learners.learner import Learner

LIBRARIES = {"rejax": "rejax_learners", "Stable-Baselines3": "sb3_learner"}
TUNING_FILE = Path(__file__).with_name("tuning.json")
SCORE = SCORES["navigation"]
SAVE_EVERY = 2**13  # steps; a multiple of every rollout's
MAX_STEPS = 2**20


def module(library: str) -> Any:
    """Imported on demand, so that no peer waits for another."""
    return importlib.import_module(f"benchmarks.peers.{LIBRARIES[library]}")


def winner(library: str) -> tuple[str, Row]:
    """Whose tuning a peer runs with, and its options: rejax's, until it has had its own."""
    results = json.loads(TUNING_FILE.read_text())
    tuned = library if library in results else "rejax"
    return tuned, results[tuned]["winner"]


def flat_task(num_envs: int) -> FlatTask:
    """With the encoder and the shaped reward of our default recipe."""
    env = SCORE.make()
    recipe = env.recipes("ppo")["default"]
    shaping = Learner().override({name: recipe[name] for name in ("reward", "network")})
    return FlatTask(env, shaping, num_envs)


def actors(training: Any, options: Row) -> Iterator[Layers]:
    """The actor after every `SAVE_EVERY` steps."""
    for _ in range(MAX_STEPS // SAVE_EVERY):
        training(SAVE_EVERY // (options["num_envs"] * options["rollout_steps"]))
        yield training.actor()


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers.train", description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, help="an empty folder")
    parser.add_argument("--hasty", action="store_true", help="start up as our quick recipe does")
    args = parser.parse_args()
    if args.hasty:
        gc.set_threshold(COLLECT_AFTER)
        flags = (
            f"--{name}={value}".lower() for name, value in cpu.training_options(1, False).items()
        )
        os.environ["XLA_FLAGS"] = " ".join(flags)
    if not args.out.is_dir() or any(args.out.iterdir()):
        parser.error(f"{args.out} is not an empty folder")
    options = winner(args.library)[1]
    task = flat_task(options["num_envs"])
    training = module(args.library).ppo(task, args.seed, options)
    for count, layers in enumerate(actors(training, options), 1):
        save_policy(args.out, count * SAVE_EVERY, task, layers)


if __name__ == "__main__":
    main()
