"""Training steps per second beside the peers, with the same networks, batches and epochs."""

import argparse
import dataclasses
import functools
import importlib
import itertools
from collections.abc import Iterator
from typing import Any

import jaxswarm
from benchmarks import command, flops
from benchmarks.harness import OURS, Bench, Clock, Row, Work
from benchmarks.learners import trainer, training_rate
from benchmarks.peers import WIDTHS
from benchmarks.report import COSTS, Part, Plot
from jaxswarm.envs.contract import Env
from jaxswarm.hardware.devices import Setup
from jaxswarm.runs.config import learner_class

ONE_DEVICE = "one device"
PEERS = {"rejax": "rejax_learners", "Stable-Baselines3": "sb3_learner"}  # and their modules
# With one drone every library has the same actions, and so the same output layer.
TASKS = ("navigation", "search")
DENSE = {"encoder": "egocentric", "body": "dense"}
WORK: dict[str, Row] = {
    "ppo": {
        "num_envs": 256,
        "rollout_steps": 32,
        "num_epochs": 4,
        "num_minibatches": 8,
        "normalise_reward": False,
        "network": DENSE | {"shared_widths": (), "policy_widths": WIDTHS, "value_widths": WIDTHS},
    },
    "dqn": {
        "num_envs": 128,
        "rollout_steps": 1,
        "gradient_steps": 1,
        "batch_size": 256,
        "replay_size": 2**15,
        "learning_starts": 2048,
        "n_step": 1,
        "network": DENSE | {"shared_widths": WIDTHS, "policy_widths": (), "value_widths": ()},
    },
}


@dataclasses.dataclass(frozen=True)
class Contender:
    learner: str
    library: str
    variant: str | None = None
    options: Row = dataclasses.field(default_factory=dict)
    tasks: tuple[str, ...] = TASKS  # One is enough for a row that only explains the others.


CONTENDERS = (  # Ours comes first.
    Contender("ppo", OURS),
    Contender("ppo", OURS, ONE_DEVICE, {"max_devices": 1}),
    Contender("ppo", OURS, "shuffling steps", {"minibatch_by": "step"}, TASKS[:1]),
    Contender("ppo", "rejax"),
    Contender("ppo", "Stable-Baselines3", "one thread"),
    Contender("ppo", "Stable-Baselines3", "all threads", {"threads": "all"}, TASKS[:1]),
    Contender("dqn", OURS),
    Contender("dqn", OURS, ONE_DEVICE, {"max_devices": 1}),
    Contender("dqn", "rejax", None, {"quick_replay": False}),
    Contender("dqn", "rejax", "with our sampling", {"quick_replay": True}),
)


def setting(task: str, name: str, **options: Any) -> tuple[Env, Any]:
    """The task and our learner. Peers read their sizes, encoder and reward from the learner."""
    env = jaxswarm.make(task, num_drones=1)
    rate = {"learning_rate": 1e-3, "final_learning_rate": None}
    return env, learner_class(name).for_task(env, WORK[name] | rate | options)


def ours(clock: Clock, task: str, name: str, max_devices: int | None = None, **options: Any) -> Row:
    env, learner = setting(task, name, **options)
    row, _ = training_rate(
        clock, lambda: trainer(learner, env, Setup(max_devices)), learner.steps_per_update
    )
    return row | {"flops_per_step": flops.per_step(learner, env)}


def theirs(clock: Clock, task: str, name: str, library: str, **options: Any) -> Row:
    env, learner = setting(task, name)
    peer = importlib.import_module(f"benchmarks.peers.{PEERS[library]}")

    def build() -> Work:
        if name == "dqn":
            return peer.dqn(env, learner, **options)
        size = {"minibatch_size": learner.steps_per_update // learner.num_minibatches}
        return peer.ppo(env, learner, 0, learner.to_document() | size | options)

    return training_rate(clock, build, learner.steps_per_update)[0]


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    product = bench.call("flops:product_rate")["gflops"] * 1e9
    for name, task in itertools.product(args.learner, args.env):
        own: Row = {}
        for each in (each for each in CONTENDERS if each.learner == name and task in each.tasks):
            case = {"task": task, "name": name} | each.options
            if each.library == OURS:
                row = bench.call("equal_work:ours", split=True, **case)
                own = own or row
            elif bench.peers:
                row = bench.call("equal_work:theirs", peer=True, library=each.library, **case)
                row["ratio"] = own["steps_per_second"] / row["steps_per_second"]
            else:
                continue
            share = 100 * row["steps_per_second"] * own["flops_per_step"] / product
            names = {
                "learner": name,
                "task": task,
                "library": each.library,
                "variant": each.variant,
            }
            yield names | row | {"share": share}


PART = Part(
    "equal_work",
    __doc__,
    measure,
    {"learner": "Learner", "task": "Task", "library": "Library", "variant": "Variant"}
    | {"steps_per_second": "Steps/s"}
    | {"ratio": "Ours is faster, ×", "per_cpu_second": "Per CPU second", "share": "% of product"}
    | COSTS,
    Plot("steps_per_second", "library", labels=("learner", "task", "variant")),
    ("env", "learner", "peers"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
