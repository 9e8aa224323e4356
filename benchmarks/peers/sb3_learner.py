"""Stable-Baselines3's PPO on our tasks."""
# mypy: disable-error-code=import-not-found

from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from jax import Array
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.harness import Row
from benchmarks.peers.task import WIDTHS, FlatTask


class Worlds(VecEnv):
    """One compiled call for each step of all worlds. As for rejax, a time-out is an end."""

    render_mode = None

    def __init__(self, task: FlatTask, seed: int) -> None:
        self.task, features = task, spaces.Box(-np.inf, np.inf, (task.width,))
        super().__init__(task.simulator.num_envs, features, spaces.Discrete(task.env.num_actions))
        self.key, self.reset_key = jax.random.split(jax.random.key(seed))
        self.infos: list[Row] = [{} for _ in range(self.num_envs)]

    def reset(self) -> np.ndarray:
        features, self.worlds = _reset(self.task, self.reset_key)
        return np.array(features)

    def step_async(self, actions: np.ndarray) -> None:
        action = actions.astype(np.int32).reshape(-1, self.task.env.num_agents)
        self.key, features, self.worlds, *rest = _step(self.task, self.key, self.worlds, action)
        self.outputs = features, *rest

    def step_wait(self) -> Any:
        return *map(np.array, self.outputs), self.infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """There is nothing to free."""

    def set_attr(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError("the worlds are not separate objects")

    env_method = set_attr


_reset = jax.jit(FlatTask.reset, static_argnums=0)


@jax.jit(static_argnums=0)
def _step(task: FlatTask, key: Array, worlds: Any, action: Array) -> Any:
    key, step_key = jax.random.split(key)
    return key, *task.step(step_key, worlds, action)


class Training:
    def __init__(self, model: PPO) -> None:
        self.model = model

    def __call__(self, num_updates: int) -> None:
        steps = num_updates * self.model.n_steps * self.model.n_envs
        self.model.learn(steps, log_interval=None, reset_num_timesteps=False)


def ppo(task: FlatTask, seed: int, options: Row) -> Training:
    """`options` have our names. PyTorch gets one thread unless `threads` is "all"."""
    if options.get("threads") != "all":
        torch.set_num_threads(1)
    worlds = Worlds(task, seed)
    gamma = float(task.learner.gamma(task.env))
    model = PPO(
        "MlpPolicy",
        worlds,
        policy_kwargs={"net_arch": list(WIDTHS), "activation_fn": torch.nn.ReLU},
        n_steps=options["rollout_steps"],
        n_epochs=options["num_epochs"],
        batch_size=options["minibatch_size"],
        learning_rate=options["learning_rate"],
        max_grad_norm=options["max_grad_norm"],
        gae_lambda=options["gae_lambda"],
        ent_coef=options["entropy_weight"],
        gamma=gamma,
        seed=seed,
    )
    worlds.reset()
    worlds.step(np.zeros((task.simulator.num_envs, task.env.num_agents)))  # Compiles it.
    return Training(model)
