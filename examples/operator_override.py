"""A policy advises, and a person overrides it for one effector.

    python examples/operator_override.py --effector 1 --drone 7 [--policy RUN_FOLDER]

The chosen effector stays on the chosen drone while that is active; the policy steers the rest.
"""

import argparse
from collections.abc import Sequence
from typing import Any, cast

import jax
import numpy as np
from jax import Array

import jaxswarm
from jaxswarm import checks
from jaxswarm.envs.defense.advice import Adviser, priorities


def play(env: jaxswarm.Env, policy: jaxswarm.Policy, effector: int, drone: int) -> None:
    """Plays one episode, and prints the advice at each step where the person overrules it."""

    @jax.jit
    def advise(key: Array, memory: Any, ts: jaxswarm.TimeStep) -> tuple[Array, Any, Array]:
        shares = priorities(cast(Adviser, policy), memory, ts.obs, ts.action_mask)
        return shares, *policy.act(key, memory, ts.obs, ts.action_mask)

    key, reset_key, memory_key = jax.random.split(jax.random.key(0), 3)
    state, ts = env.reset(reset_key)
    memory = policy.init(memory_key)
    while not ts.done:
        key, policy_key, step_key = jax.random.split(key, 3)
        shares, memory, action = jax.device_get(advise(policy_key, memory, ts))
        if ts.action_mask[effector, drone] and action[effector] != drone:
            ranking = ", ".join(f"{i} ({shares[i]:.0%})" for i in np.argsort(-shares)[:3])
            advice, action = action, np.where(np.arange(env.num_agents) == effector, drone, action)
            print(f"step {state.time:3d}: advised {advice}, taken {action}; top drones: {ranking}")
        state, ts = env.step(step_key, state, action)
    print(f"damage: {ts.metrics['damage']:.1f}%")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Override a policy's choice for one effector.")
    parser.add_argument("--policy", default="assignment", help="a baseline or a run folder")
    parser.add_argument("--observation", default="noisy", help="the mode the policy is for")
    parser.add_argument("--num-drones", default=50, help="the size of the swarm")
    parser.add_argument("--effector", default=0, help="the effector that the person takes over")
    parser.add_argument("--drone", default=0, help="the drone that the person picks")
    options = parser.parse_args(arguments)
    try:
        num_drones = checks.integer("--num-drones", options.num_drones, 1)
        env = jaxswarm.make("defense", observation=options.observation, num_drones=num_drones)
        effector = checks.integer("--effector", options.effector, 0, env.num_agents - 1)
        drone = checks.integer("--drone", options.drone, 0, num_drones - 1)
        play(env, jaxswarm.load_policy(options.policy, env), effector, drone)
    except jaxswarm.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
