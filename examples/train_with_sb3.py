"""Stable-Baselines3 learns to fly drones to their goals, through the Gymnasium adapter.

pip install ".[adapters]" stable-baselines3
python examples/train_with_sb3.py [--num-drones 2] [--total-steps 100000]
"""

import argparse
from collections.abc import Sequence

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import jaxswarm
from jaxswarm import checks
from jaxswarm.adapters.gymnasium import GymEnv, GymVectorEnv
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.evaluation.intervals import summarise
from jaxswarm.evaluation.report import cell

# The task's reward with its shaping, scaled so that values are of order 1.
REWARD_WEIGHTS = {"task": 0.02, "potential": 0.02}
NUM_ENVS = 16


def train(env: jaxswarm.Env, total_steps: int, seed: int) -> PPO:
    torch.set_num_threads(1)  # The network is too small to gain from more.
    worlds = make_vec_env(lambda: GymEnv(env, reward_weights=REWARD_WEIGHTS), NUM_ENVS)
    model = PPO(
        "MlpPolicy",
        worlds,
        learning_rate=lambda remaining: 3e-3 * remaining,
        n_steps=64,
        batch_size=256,
        n_epochs=4,
        gamma=float(env.discount),
        gae_lambda=0.8,
        seed=seed,
        device="cpu",
    )
    return model.learn(total_steps)


def evaluate(env: jaxswarm.Env, model: PPO, num_episodes: int, seed: int) -> dict[str, np.ndarray]:
    """The metrics of each world's first episode. The first to finish would be the shortest."""
    worlds = GymVectorEnv(env, num_episodes)
    metrics = {name: np.zeros(num_episodes) for name in env.metrics}
    playing = np.ones(num_episodes, bool)
    obs, _ = worlds.reset(seed=seed)
    while playing.any():
        action, _ = model.predict(obs, deterministic=True)
        obs, _, terminated, truncated, info = worlds.step(action)
        if (ended := playing & (terminated | truncated)).any():
            for name, values in metrics.items():
                values[ended] = info["final_info"]["metrics"][name][ended]
            playing &= ~ended
    return metrics


def main(arguments: Sequence[str] | None = None) -> dict[str, dict[str, np.ndarray]]:
    parser = argparse.ArgumentParser(description="Train Stable-Baselines3's PPO on navigation.")
    parser.add_argument("--num-drones", default=2, help="1 to 4")
    parser.add_argument("--total-steps", default=100_000, help="steps to train for")
    parser.add_argument("--episodes", default=1000, help="episodes to score each policy on")
    parser.add_argument("--seed", default=0)
    options = parser.parse_args(arguments)
    try:
        env = jaxswarm.make("navigation", num_drones=options.num_drones)
        total_steps = checks.integer("--total-steps", options.total_steps, 1)
        num_episodes = checks.integer("--episodes", options.episodes, 1, 100_000)
        seed = checks.integer("--seed", options.seed)
    except jaxswarm.InputError as error:
        parser.error(str(error))

    model = train(env, total_steps, seed)
    # Training's worlds took the seeds below this one.
    results = {"sb3": evaluate(env, model, num_episodes, seed + NUM_ENVS)}
    for name in ("random", "optimal"):
        policy = jaxswarm.load_policy(name, env)
        results[name] = jaxswarm.evaluate(env, policy, final_key(seed), num_episodes)
    print(f"Means of {num_episodes} episodes, with 95% intervals")
    for name, episodes in results.items():
        found = summarise(env, episodes)
        scores = [f"{metric} {cell(found[metric])}" for metric in ("discounted_return", "success")]
        print(f"{name:8}", ", ".join(scores).replace("\n", " "))
    return results


if __name__ == "__main__":
    main()
