"""Simulations per second of tree search on four-drone `navigation`, with 12-step rollouts."""

import argparse
import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jaxswarm
from benchmarks import command
from benchmarks.harness import OURS, Bench, Clock, Row, seconds_of
from benchmarks.report import COSTS, Part, Plot
from jaxswarm.envs.contract import Env

SIMULATIONS = 1024
ROLLOUT_STEPS = 12
NUM_SEARCHES = (1, 32)  # at once: one decision, and a batch of episodes

Search = Callable[[Array, Any], Any]  # (key, batched state and time step) -> anything


def ours(env: Env) -> Search:
    policy: Any = jaxswarm.load_policy(
        "mcts", env, simulations=SIMULATIONS, rollout_steps=ROLLOUT_STEPS
    )
    return lambda key, roots: jax.vmap(policy.search)(
        jax.random.split(key, len(roots[1].done)), *roots
    )


def peer(env: Env) -> Search:
    """mctx, on the same step, heuristic and rollouts. It lists its actions, so it is spared the
    4,096 joint ones: it searches one drone's 8, and the heuristic flies the rest."""
    mctx = importlib.import_module("mctx")

    def expand(key: Array, action: Array, state: Any) -> tuple[Any, Any]:
        def follow(state: Any, key: Array) -> tuple[Any, Array]:
            state, ts = env.step(key, state, env.heuristic(state)[0].argmax(-1))
            return state, ts.reward[0]

        keys = jax.random.split(key, ROLLOUT_STEPS + 1)
        scores, _ = env.heuristic(state)
        state, ts = env.step(keys[0], state, scores.argmax(-1).at[0].set(action))
        rewards = jax.lax.scan(follow, state, keys[1:])[1]
        value = rewards @ env.discount ** jnp.arange(ROLLOUT_STEPS)
        output = mctx.RecurrentFnOutput(
            reward=ts.reward[0],
            discount=env.discount * ~ts.done,
            prior_logits=env.heuristic(state)[0][0],
            value=value,
        )
        return output, state

    def recurrent(_: None, key: Array, action: Array, state: Any) -> tuple[Any, Any]:
        return jax.vmap(expand)(jax.random.split(key, len(action)), action, state)

    def search(key: Array, roots: Any) -> Any:
        scores, value = jax.vmap(env.heuristic)(roots[0])
        root = mctx.RootFnOutput(prior_logits=scores[:, 0], value=value, embedding=roots[0])
        return mctx.muzero_policy(None, key, root, recurrent, SIMULATIONS, max_depth=8).action

    return search


def rate(clock: Clock, env: Env, search: Search, num_searches: int) -> Row:
    key = jax.random.key(0)
    roots = jax.vmap(env.reset)(jax.random.split(key, num_searches))
    run = jax.jit(search)

    def work(count: int) -> None:
        for _ in range(count):
            jax.block_until_ready(run(key, roots))

    row = {"searches": num_searches, "compile_seconds": seconds_of(work, 1) - seconds_of(work, 1)}
    return row | clock.rate("simulations_per_second", work, num_searches * SIMULATIONS)


def rates(clock: Clock, library: str) -> list[Row]:
    env = jaxswarm.make("navigation", num_drones=4)
    search = ours(env) if library == OURS else peer(env)
    return [{"library": library} | rate(clock, env, search, count) for count in NUM_SEARCHES]


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    if "navigation" in args.env:
        yield from bench.call("simulations:rates", library=OURS)
        if bench.peers or importlib.util.find_spec("mctx"):
            yield from bench.call("simulations:rates", peer=bool(bench.peers), library="mctx")


PART = Part(
    "simulations",
    __doc__,
    measure,
    {
        "library": "Library",
        "searches": "Searches at once",
        "simulations_per_second": "Simulations/s",
    }
    | COSTS,
    Plot("simulations_per_second", "library", labels=("searches",)),
    ("peers",),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
