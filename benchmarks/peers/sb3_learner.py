"""Stable-Baselines3's PPO on our tasks."""
# mypy: disable-error-code=import-not-found

from typing import Any

import jax
import numpy as np
import torch
from gymnasium import spaces
from jax import Array
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks.harness import Row
from benchmarks.peers.task import WIDTHS, FlatTask, Layers


class Worlds(VecEnv):
    """One compiled call for each step of all worlds. As for rejax, a time-out is an end.

    With `shared_actor` each drone is an environment of its own, which gets the team's reward.
    """

    render_mode = None

    def __init__(self, task: FlatTask, seed: int, shared_actor: bool) -> None:
        env, self.task = task.env, task
        self.rows = env.num_agents if shared_actor else 1  # for each world
        features = spaces.Box(-np.inf, np.inf, (task.width // self.rows,))
        actions: spaces.Space = spaces.Discrete(env.num_actions)
        if self.rows < env.num_agents:
            actions = spaces.MultiDiscrete([env.num_actions] * env.num_agents)
        super().__init__(task.simulator.num_envs * self.rows, features, actions)
        self.key, self.reset_key = jax.random.split(jax.random.key(seed))
        self.infos: list[Row] = [{} for _ in range(self.num_envs)]

    def reset(self) -> np.ndarray:
        features, self.worlds = _reset(self.task, self.reset_key)
        return np.array(features).reshape(self.num_envs, -1)

    def step_async(self, actions: np.ndarray) -> None:
        action = actions.astype(np.int32).reshape(-1, self.task.env.num_agents)
        self.key, features, self.worlds, *rest = _step(self.task, self.key, self.worlds, action)
        self.outputs = features, *rest

    def step_wait(self) -> Any:
        features, reward, done = map(np.array, self.outputs)
        features = features.reshape(self.num_envs, -1)
        return features, reward.repeat(self.rows), done.repeat(self.rows), self.infos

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

    def actor(self) -> Layers:
        layers = [*self.model.policy.mlp_extractor.policy_net[::2], self.model.policy.action_net]
        return [(_copy(x.weight).T, _copy(x.bias)) for x in layers]


def _copy(tensor: Any) -> np.ndarray:
    return tensor.numpy(force=True).copy()


def ppo(task: FlatTask, seed: int, options: Row) -> Training:
    """`options` have our names. PyTorch gets one thread unless `threads` is "all"."""
    if options.get("threads") != "all":
        torch.set_num_threads(1)
    worlds = Worlds(task, seed, options.get("shared_actor", False))
    gamma = float(task.learner.gamma(task.env))
    model = PPO(
        "MlpPolicy",
        VecNormalize(worlds, norm_obs=False, gamma=gamma)
        if options["normalise_reward"]
        else worlds,
        policy_kwargs={"net_arch": list(WIDTHS), "activation_fn": torch.nn.ReLU},
        n_steps=options["rollout_steps"],
        n_epochs=options["num_epochs"],
        batch_size=options["minibatch_size"] * worlds.rows,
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
