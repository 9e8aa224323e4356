"""Stable-Baselines3's PPO on our tasks."""
# mypy: disable-error-code=import-not-found

from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.harness import Row
from benchmarks.peers import WIDTHS, adapter_options
from jaxswarm.adapters.gymnasium import GymVectorEnv
from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner


class Worlds(VecEnv):
    """Gymnasium's vector interface as SB3's. As for rejax, a time-out is an end."""

    render_mode = None

    def __init__(self, worlds: GymVectorEnv) -> None:
        self.worlds = worlds
        super().__init__(
            worlds.num_envs, worlds.single_observation_space, worlds.single_action_space
        )
        self.infos: list[Row] = [{} for _ in range(self.num_envs)]

    def reset(self) -> np.ndarray:
        return self.worlds.reset(seed=self._seeds[0])[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        obs, reward, terminated, truncated, _ = self.worlds.step(self.actions)
        return obs, reward, terminated | truncated, self.infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def close(self) -> None:
        """There is nothing to free."""

    def set_attr(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError("the worlds are not separate objects")

    env_method = set_attr


class Training:
    def __init__(self, model: PPO) -> None:
        self.model = model

    def __call__(self, num_updates: int) -> None:
        steps = num_updates * self.model.n_steps * self.model.n_envs
        self.model.learn(steps, log_interval=None, reset_num_timesteps=False)


def ppo(env: Env, learner: Learner, seed: int, options: Row) -> Training:
    """`options` have our names. PyTorch gets one thread unless `threads` is "all"."""
    if options.get("threads") != "all":
        torch.set_num_threads(1)
    worlds = Worlds(GymVectorEnv(env, learner.num_envs, **adapter_options(env, learner)))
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
        gamma=float(learner.gamma(env)),
        seed=seed,
    )
    worlds.reset()
    worlds.step(worlds.worlds.action_space.sample())  # Compiles it.
    return Training(model)
