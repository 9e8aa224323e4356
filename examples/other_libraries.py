"""Our learners on gymnax's and JaxMARL's tasks, and rejax's PPO on one of ours.

pip install ".[gymnax,jaxmarl]" rejax
python examples/other_libraries.py [cartpole] [spread] [rejax] [--small]
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
import rejax
from jax import Array
from rejax.evaluate import evaluate
from scipy import stats

import jaxswarm
from jaxswarm.adapters.gymnax import from_gymnax, to_gymnax
from jaxswarm.adapters.jaxmarl import from_jaxmarl

NUM_SEEDS = 3
EPISODES_SEED = 2027  # Training and tuning never met these episodes.

Returns = Iterator[tuple[str, np.ndarray]]  # A policy's label, and its float32[episode].


class Assign(jaxswarm.Policy):
    """For simple spread: shares out the landmarks by least total distance, and flies there."""

    def act(self, key: Array, memory: Any, obs: Array, action_mask: Array) -> tuple[Any, Array]:
        """A row of `obs` starts with the velocity, the position and the landmarks' offsets."""
        num, agents = len(obs), np.arange(len(obs))
        velocity, offsets = obs[:, :2], obs[:, 4 : 4 + 2 * num].reshape(num, num, 2)
        plans = jnp.array(list(itertools.permutations(range(num))))
        plan = plans[jnp.linalg.norm(offsets, axis=-1)[agents, plans].sum(-1).argmin()]
        # Without thrust an agent coasts 0.4 × its velocity, and one thrust takes it 0.2 further.
        thrusts = 0.2 * jnp.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
        left = offsets[agents, plan] - 0.4 * velocity
        return memory, jnp.linalg.norm(left[:, None] - thrusts, axis=-1).argmin(-1)


def returns(env: jaxswarm.Env, policy: jaxswarm.Policy, small: bool) -> np.ndarray:
    key = jax.random.key(EPISODES_SEED)
    return jaxswarm.evaluate(env, policy, key, 64 if small else 2000)["episode_return"]


def trained(env: jaxswarm.Env, learner: str, small: bool, **options: Any) -> Returns:
    options |= {"total_steps": 10_000} if small else {"num_seeds": NUM_SEEDS}
    with tempfile.TemporaryDirectory() as folder:
        run = jaxswarm.train(env, learner, out=folder, episodes=0, num_evaluations=0, **options)
    for seed, policy in enumerate(run.policies):
        yield f"{learner}, seed {seed}", returns(env, policy, small)


def cartpole(small: bool) -> Returns:
    env = from_gymnax(*gymnax.make("CartPole-v1"))
    yield "random", returns(env, jaxswarm.load_policy("random", env), small)
    yield from trained(env, "ppo", small)
    yield from trained(env, "dqn", small)


def spread(small: bool) -> Returns:
    env = from_jaxmarl(jaxmarl.make("MPE_simple_spread_v3"))
    yield "random", returns(env, jaxswarm.load_policy("random", env), small)
    yield "scripted", returns(env, Assign(), small)
    yield from trained(env, "ppo", small, total_steps=2_000_000, learning_rate=3e-3, discount=0.9)


def rejax_on_navigation(small: bool) -> Returns:
    """It learns from a shaped reward of order 1, and is scored on the task's own."""
    task = jaxswarm.make("navigation", num_drones=1)
    steps = 4096 if small else 2**17
    ppo = rejax.PPO.create(
        env=to_gymnax(task, reward_weights={"task": 0.02, "potential": 0.02}),
        total_timesteps=steps,
        eval_freq=steps,
        learning_rate=2e-3,
        gamma=float(task.discount),
    )
    state, _ = jax.jit(ppo.train)(jax.random.key(0))
    env, key = to_gymnax(task), jax.random.key(EPISODES_SEED)
    policies = {"random": lambda obs, key: env.action_space().sample(key)}
    for name, act in (policies | {"rejax's PPO": ppo.make_act(state)}).items():
        yield name, np.array(evaluate(act, key, env, env.default_params, 64 if small else 2000)[1])


PARTS = {"cartpole": cartpole, "spread": spread, "rejax": rejax_on_navigation}


def main(arguments: Sequence[str] | None = None) -> dict[tuple[str, str], np.ndarray]:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--small", action="store_true", help="too few steps to learn from")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    results = {
        (part, label): values
        for part in options.parts or PARTS
        for label, values in PARTS[part](options.small)
    }
    print("Mean returns, with 95% intervals")
    for (part, label), values in results.items():
        mean, margin = values.mean(), stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
        interval = f"[{mean - margin:.2f}, {mean + margin:.2f}]"
        print(f"{part:9}{label:13}{mean:8.2f} {interval}, {len(values):,} episodes")
    return results


if __name__ == "__main__":
    main()
