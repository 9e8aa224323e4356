"""Steps per second of every task under random play, with auto-reset and the default encoder."""

import argparse
import json
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from rich import box
from rich.console import Console
from rich.table import Table

import jaxswarm
from jaxswarm import checks
from jaxswarm.commands.arguments import output_file, plain_errors
from jaxswarm.envs.autoreset import AutoReset, Worlds
from jaxswarm.envs.registry import TASKS
from jaxswarm.envs.sampling import sample_allowed
from jaxswarm.learners.learner import MAX_ENVS
from jaxswarm.runs.folder import versions

NUM_TIMINGS = 5
WARM_UP_STEPS = 400  # Enough for episodes to be ending at their usual rate.
TIMING_SECONDS = 0.4


@jax.jit
def play(simulator: AutoReset, key: Array, worlds: Worlds, num_steps: int) -> tuple[Worlds, Array]:
    """Every feature of every step is added to a total of its own, so none can be skipped."""
    encode = jax.vmap(next(iter(simulator.env.encoders.values())), (None, 0))

    def step(index: Array, carry: tuple[Worlds, Any]) -> tuple[Worlds, Any]:
        worlds, totals = carry
        action_key, step_key = jax.random.split(jax.random.fold_in(key, index))
        action = sample_allowed(action_key, worlds.action_mask)
        features = encode(simulator.env, worlds.obs)
        worlds, _, ts = simulator.step(step_key, worlds, action)
        return worlds, jax.tree.map(jnp.add, totals, (features, ts.reward))

    shapes = jax.eval_shape(encode, simulator.env, worlds.obs), worlds.potential
    worlds, totals = jax.lax.fori_loop(
        0, num_steps, step, (worlds, jax.tree.map(jnp.zeros_like, shapes))
    )
    return worlds, jnp.array([total.sum() for total in jax.tree.leaves(totals)]).sum()


def measure(task: str, num_envs: int) -> dict[str, Any]:
    simulator = AutoReset(jaxswarm.make(task), num_envs)
    keys = iter(jax.random.split(jax.random.key(0), NUM_TIMINGS + 3))
    worlds = jax.jit(AutoReset.reset)(simulator, next(keys))

    def timed(num_steps: int) -> float:
        nonlocal worlds
        key, began = next(keys), time.perf_counter()
        worlds, _ = jax.block_until_ready(play(simulator, key, worlds, num_steps))
        return time.perf_counter() - began

    compile_seconds = timed(0)
    num_steps = max(10, int(TIMING_SECONDS * WARM_UP_STEPS / timed(WARM_UP_STEPS)))
    rates = [num_envs * num_steps / timed(num_steps) for _ in range(NUM_TIMINGS)]
    return {
        "task": task,
        "encoder": next(iter(simulator.env.encoders)),
        "worlds": num_envs,
        "steps_per_second": statistics.median(rates),
        "slowest": min(rates),
        "fastest": max(rates),
        "compile_seconds": compile_seconds,
    }


@plain_errors()
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.throughput", description=__doc__)
    parser.add_argument("--env", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--num-envs", nargs="+", default=[64, 1024, 8192], metavar="N")
    parser.add_argument(
        "--json", type=output_file, metavar="FILE", help="also write the results here"
    )
    args = parser.parse_args(argv)
    sizes = [checks.integer("num_envs", size, 1, MAX_ENVS) for size in args.num_envs]

    console = Console(width=100)
    with console.status("measuring"):
        rows = [measure(task, size) for task in args.env for size in sizes]
    table = Table("task", "encoder", box=box.SIMPLE_HEAD)
    for column in ("worlds", "steps/s", "slowest", "fastest", "compile, s"):
        table.add_column(column, justify="right")
    for row in rows:
        task, encoder, *counts, seconds = row.values()
        table.add_row(task, encoder, *(f"{count:,.0f}" for count in counts), f"{seconds:.1f}")
    console.print(f"Median of {NUM_TIMINGS} timings on {jax.devices()[0].device_kind}", table)
    if args.json:
        args.json.write_text(json.dumps({"versions": versions(), "results": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
