"""Our tasks as peers take them, and their policies as our evaluator takes them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxswarm.envs.autoreset import AutoReset, Worlds
from jaxswarm.envs.contract import Env, Policy, static
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.learners.learner import Learner
from jaxswarm.networks import joint
from jaxswarm.runs import files

WIDTHS = (64, 64)  # The only size of rejax's DQN, and the default of every PPO here.
Layers = Sequence[tuple[Any, Any]]  # kernel [in, out] and bias [out] each, with ReLU between


class FlatTask:
    """Worlds with one vector of features and one reward each: those that `learner` learns from.

    It steps them with our batched auto-reset, so that no peer pays for a reset in every step.
    """

    def __init__(self, env: Env, learner: Learner, num_envs: int) -> None:
        self.env, self.learner, self.simulator = env, learner, AutoReset(env, num_envs)
        self.encoder = str(learner.network.encoder)
        self.width = jax.eval_shape(lambda: self.reset(jax.random.key(0)))[0].shape[1]

    def reset(self, key: Array) -> tuple[Array, Worlds]:
        worlds = self.simulator.reset(key)
        return self._features(worlds).vector.reshape(self.simulator.num_envs, -1), worlds

    def step(self, key: Array, worlds: Worlds, action: Array) -> tuple[Array, Worlds, Array, Array]:
        """The features, the worlds, the reward [env] and `done` [env] after int32[env, agent]."""
        order = self._features(worlds).action_order
        if order is not None:  # The features are mirrored, so the moves are too.
            action = (order == action[..., None]).argmax(-1)
        after, _, ts = self.simulator.step(key, worlds, action)
        reward = self.learner.learning_reward(self.env, worlds.potential, ts).mean(-1)
        return self._features(after).vector.reshape(len(action), -1), after, reward, ts.done

    def _features(self, worlds: Worlds) -> Any:
        return jax.vmap(self.env.encoders[self.encoder], (None, 0))(self.env, worlds.obs)


class PeerPolicy(Policy):
    """A peer's actor, played greedily as ours is. Its sizes tell what it reads and scores."""

    env: Env
    layers: Layers
    encoder: str = static()

    @classmethod
    def load(cls, path: Path, env: Env) -> "PeerPolicy":
        header, arrays = files.load_arrays(path)
        layers = [(arrays[f"{i}/0"], arrays[f"{i}/1"]) for i in range(len(arrays) // 2)]
        return cls(env, layers, header["encoder"])

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        x = self.env.encoders[self.encoder](self.env, obs).vector
        x = x.reshape(-1, len(self.layers[0][0]))  # A row for the team, or one for each drone.
        for kernel, bias in self.layers[:-1]:
            x = jax.nn.relu(x @ kernel + bias)
        scores = x @ self.layers[-1][0] + self.layers[-1][1]
        if scores.size == action_mask.size:
            return memory, mask_scores(scores.reshape(action_mask.shape), action_mask).argmax(-1)
        return memory, joint.decode(scores.argmax(-1), *action_mask.shape)


def save_policy(folder: Path, steps: int, task: FlatTask, layers: Layers) -> None:
    arrays = [(np.asarray(kernel), np.asarray(bias)) for kernel, bias in layers]
    files.save_tree(
        folder / f"policy_{steps}.npz", {"encoder": task.encoder, "steps": steps}, arrays
    )
