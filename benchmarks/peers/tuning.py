"""Tunes the peers' PPO for time to the score, one option after another, from our own recipe."""

import argparse
import functools
import itertools
import json
import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.peers import train
from benchmarks.peers.task import FlatTask, Layers, PeerPolicy
from jaxswarm.commands.arguments import output_file, plain_errors
from jaxswarm.runs import files

SEEDS = (101, 102, 103)  # Timed runs count theirs from 0.
NUM_LOOKS = 24  # A trial that has not passed by then counts as twice as long.
# The first value of each is where the search starts.
GRID: dict[str, tuple] = {
    "shared_actor": (True, False),
    "num_envs": (512, 128),
    "minibatch_size": (1024, 256),
    "learning_rate": (4e-3, 1.5e-3, 1e-2),
    "entropy_weight": (0.1, 0.03, 0.003),
    "num_epochs": (1, 2, 4),
    "gae_lambda": (0.68, 0.4, 0.9),
    "normalise_reward": (True, False),
    "rollout_steps": (16, 8),
    "max_grad_norm": (0.5,),
}

task_for = functools.cache(train.flat_task)


def timed_actors(
    library: str, task: FlatTask, seed: int, options: Row
) -> Iterator[tuple[Layers, float]]:
    """Each look's actor, and the CPU seconds of training since the last."""
    if library == "rejax":
        run = train.module(library).whole_run(task, options, train.SAVE_EVERY, NUM_LOOKS)
        began = time.process_time()
        actors = run(seed)
        yield from zip(actors, itertools.repeat((time.process_time() - began) / NUM_LOOKS))
        return
    looks = train.actors(train.module(library).ppo(task, seed, options), options)
    for _ in range(NUM_LOOKS):
        began = time.process_time()
        yield next(looks), time.process_time() - began


def trial(library: str, options: Row) -> Row:
    task, steps, costs = task_for(options["num_envs"]), [], []
    for seed in SEEDS:
        cost, passed_at = 0.0, None
        for look, (layers, seconds) in enumerate(timed_actors(library, task, seed, options), 1):
            cost += seconds
            if train.SCORE.judge(task.env, PeerPolicy(task.env, layers, task.encoder), seed=1):
                passed_at = look * train.SAVE_EVERY
                break
        steps.append(passed_at)
        costs.append(cost if passed_at else 2 * cost)
    return {"steps": steps, "cpu_seconds": round(statistics.mean(costs), 2)}


def tune(library: str, best: Row) -> Row:
    trials = [{"change": "none"} | trial(library, best)]
    cost = trials[0]["cpu_seconds"]
    for name, values in GRID.items():
        for value in [value for value in values if value != best[name]]:
            trials.append({"change": f"{name}={value}"} | trial(library, best | {name: value}))
            print(library, trials[-1], flush=True)
            if trials[-1]["cpu_seconds"] < cost:
                best, cost = best | {name: value}, trials[-1]["cpu_seconds"]
    return {"winner": best, "trials": trials}


@plain_errors()
def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers.tuning", description=__doc__)
    parser.add_argument("json", type=output_file, help="for the trials; peers in it are skipped")
    path = parser.parse_args().json
    with files.reading(path):
        results = json.loads(path.read_text()) if path.exists() else {}
    best = {name: values[0] for name, values in GRID.items()}
    for library in train.LIBRARIES:  # Each starts from the winner of the one before.
        if library not in results:
            results[library] = tune(library, best)
            files.write_text(path, json.dumps(results, indent=1) + "\n")
        best = results[library]["winner"]


if __name__ == "__main__":
    main()
