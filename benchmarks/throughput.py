"""Steps per second under random play, with auto-reset and the default encoder."""

import argparse
import functools
import time
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

import jaxswarm
from benchmarks import command
from benchmarks.harness import Bench, Clock, Row
from benchmarks.report import COSTS, Part, Plot
from benchmarks.worker import peak_memory
from jaxswarm.envs.autoreset import AutoReset, Starts, Worlds, select
from jaxswarm.envs.contract import Env
from jaxswarm.envs.navigation.scenario import benchmark
from jaxswarm.envs.sampling import sample_allowed
from jaxswarm.hardware import playing

# The loops: a bare `jax.jit` and `scan`; `jaxswarm.play`; and that with a stock of starts.
PLAIN, PLAY, ROLLOUTS = "plain", "play", "rollouts"
USUAL_WORLDS = 1024
POOL_SIZE = 1024  # Worlds that are played in. Larger batches repeat them.
OLDEST = 400  # Steps played in: enough for episodes to be ending at their usual rate.

ROLLOUT_STEPS = 32  # The least that a timed call takes, as in PPO's default rollout.

Step = Partial  # (key, worlds) -> (worlds, the features and rewards that a learner would read)


def large(task: str) -> Env:
    """The task with ten times the team, and ten times the cells where it has a grid."""
    if task == "navigation":  # 40 drones cross 32 × 32 × 5 cells, in opposite directions.
        lanes = [(x, y, z) for x in (0, 31) for y in range(1, 31, 3) for z in (1, 3)]
        scenario = benchmark(4).to_mapping() | {
            "grid_size": (32, 32, 5),
            "start_positions": lanes,
            "goal_positions": [(31 - x, y + 2, z) for x, y, z in lanes],
            "obstacle_cells": [(16, y + 1, z) for x, y, z in lanes if x == 0],
        }
        return jaxswarm.make(task, scenario=scenario)
    settings: dict[str, Row] = {
        "search": {"num_drones": 30, "grid_size": 101},
        "defense": {"num_drones": 500},
        "recharge": {"num_chargers": 20, "num_clients": 40},
    }
    return jaxswarm.make(task, **settings[task])


def _look_and_act(env: Env, key: Array, worlds: Worlds) -> tuple[Any, Array, Array]:
    """The features, random actions, and a key for the step."""
    action_key, step_key = jax.random.split(key)
    features = jax.vmap(next(iter(env.encoders.values())), (None, 0))(env, worlds.obs)
    return features, sample_allowed(action_key, worlds.action_mask), step_key


def random_step(env: Env, key: Array, worlds: Worlds) -> tuple[Worlds, Any]:
    features, action, key = _look_and_act(env, key, worlds)
    worlds, _, ts = AutoReset(env, len(action)).step(key, worlds, action)
    return worlds, (features, ts.reward)


def random_rollout(
    episode_steps: int, env: Env, key: Array, carry: tuple[Worlds, Any]
) -> tuple[Worlds, Any]:
    """`scanned` for `random_step`, with the starts drawn beforehand."""
    simulator = AutoReset(env, len(carry[0].resting))

    def step(carry: tuple[tuple[Worlds, Any], Starts], key: Array) -> Any:
        (worlds, _), starts = carry
        features, action, key = _look_and_act(env, key, worlds)
        worlds, starts, ts = simulator.advance(key, worlds, action, starts)
        return ((worlds, (features, ts.reward)), starts), None

    keys = jax.random.split(key, 1 + ROLLOUT_STEPS)
    return jax.lax.scan(
        step, (carry, simulator.stock(keys[0], ROLLOUT_STEPS, episode_steps)), keys[1:]
    )[0][0]


def written(step: Step, key: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
    """Every feature of every step is written out, as into a rollout, so none can be skipped."""
    return step(key, carry[0])


def scanned(step: Step, key: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
    keys = jax.random.split(key, ROLLOUT_STEPS)
    return jax.lax.scan(lambda carry, key: (written(step, key, carry), None), carry, keys)[0]


@functools.partial(jax.jit, donate_argnames="carry")
def plain(rollout: Partial, key: Array, carry: Any, count: Array) -> Any:
    """`jaxswarm.play` as anyone would write it: on one device, with JAX's own options."""
    return jax.lax.fori_loop(
        0, count, lambda index, carry: rollout(jax.random.fold_in(key, index), carry), carry
    )


class Player:
    """Compiled play of a batch of worlds, which goes on from call to call."""

    def __init__(self, step: Step, worlds: Any, loop: str) -> None:
        began, self.calls = time.perf_counter(), 0
        if loop == ROLLOUTS:
            (env,) = step.args
            self.step = Partial(lambda *inputs: random_rollout(env.episode_steps, *inputs), env)
        else:
            self.step = Partial(written if loop == PLAY else scanned, step)
        self.per_rollout = ROLLOUT_STEPS if loop == PLAY else 1
        outputs = jax.eval_shape(step, jax.random.key(0), worlds)[1]
        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), outputs)
        function, place = (plain, None) if loop == PLAIN else playing.program(worlds)
        self.carry = jax.device_put(jax.tree.map(np.array, (worlds, blank)), place)
        self.program = function.lower(self.step, self._key(), self.carry, np.int32(0)).compile()
        self.compile_seconds = time.perf_counter() - began

    def rollouts(self, count: int) -> None:
        """Takes `count` times `ROLLOUT_STEPS` steps."""
        calls = np.int32(count * self.per_rollout)
        self.carry = jax.block_until_ready(self.program(self.step, self._key(), self.carry, calls))

    def _key(self) -> np.ndarray:
        self.calls += 1
        return np.array([1, self.calls], np.uint32)


@jax.jit
def staggered(step: Step, worlds: Any) -> Any:
    """The worlds, each played for another time. Episodes that began together would end together,
    and a short timing would miss their resets."""
    ages = np.linspace(OLDEST, 1, len(jax.tree.leaves(worlds)[0])).astype(int)

    def older(age: Array, worlds: Any) -> Any:
        return select(age < ages, step(jax.random.key(age), worlds)[0], worlds)

    return jax.lax.fori_loop(0, OLDEST, older, worlds)


def rates(
    clock: Clock,
    reset: Callable[[Array, int], Any],
    step: Step,
    sizes: list[int],
    loop: str,
    num_agents: int,
) -> list[Row]:
    """A row for each number of worlds. Peers are stepped by this too."""
    pool_size, rows, players = min(max(sizes), POOL_SIZE), [], dict[float, Player]()
    starts = jax.jit(reset, static_argnums=1)(jax.random.key(OLDEST), pool_size)
    pool = jax.device_get(staggered(step, starts))
    for size in sizes:
        picks = np.resize(np.random.default_rng(0).permutation(pool_size), size)
        player = players[size] = Player(step, jax.tree.map(itemgetter(picks), pool), loop)
        player.rollouts(1)
        memory: Any = player.program.memory_analysis()
        each = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        rate = clock.rate("steps_per_second", player.rollouts, size * ROLLOUT_STEPS)
        rows.append(
            {"loop": loop, "worlds": size, "compile_seconds": player.compile_seconds}
            | rate
            | {"agent_steps_per_second": num_agents * rate["steps_per_second"]}
            | {"program_mb": each * len(jax.tree.leaves(player.carry)[0].devices()) / 1e6}
        )
        if smaller := players.get(size / 10):
            rows[-1] |= clock.tenfold(smaller.rollouts, larger=player.rollouts)
    rows[-1] |= peak_memory()
    return rows


def ours(clock: Clock, task: str, sizes: list[int], loop: str, tenfold: bool = False) -> list[Row]:
    env = large(task) if tenfold else jaxswarm.make(task)
    step = Partial(random_step, env)
    rows = rates(
        clock, lambda key, size: AutoReset(env, size).reset(key), step, sizes, loop, env.num_agents
    )
    names = {"task": f"{task} × 10" if tenfold else task, "encoder": next(iter(env.encoders))}
    return [names | row for row in rows]


def measure(bench: Bench, args: argparse.Namespace) -> Iterator[Row]:
    def call(target: str, loop: str, sizes: list[int], **keywords: Any) -> list[Row]:
        rows = bench.call(target, split=loop != PLAIN, loop=loop, sizes=sizes, **keywords)
        return [row | {"line": f"{row['task']}, {loop}"} for row in rows]

    for loop in (PLAIN, PLAY) if bench.peers else ():
        yield from call("peers.mpe:stepping", loop, args.num_envs, peer=True)
    for task in args.env:
        if usual := [size for size in args.num_envs if size in (USUAL_WORLDS, 10 * USUAL_WORLDS)]:
            yield from call("throughput:ours", PLAIN, usual, task=task)
            yield from call("throughput:ours", ROLLOUTS, usual, task=task)
        yield from call("throughput:ours", PLAY, args.num_envs, task=task)
    for task in args.env if args.large_envs else ():
        yield from call("throughput:ours", PLAY, [args.large_envs], task=task, tenfold=True)


PART = Part(
    "throughput",
    __doc__,
    measure,
    {"task": "Task", "encoder": "Encoder", "loop": "Loop", "worlds": "Worlds"}
    | {
        "steps_per_second": "Steps/s",
        "agent_steps_per_second": "Agent steps/s",
        "per_cpu_second": "Per CPU second",
        "program_mb": "Program MB",
    }
    | {"tenfold": "Time for 10× worlds"}
    | COSTS,
    Plot("steps_per_second", "line", along="worlds"),
    ("env", "num_envs", "large_envs", "peers"),
)
main = functools.partial(command.main, PART)

if __name__ == "__main__":
    main()
