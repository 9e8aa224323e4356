"""Our tasks as peers take them."""

from typing import Any

import jax
from jax import Array

from jaxswarm.envs.autoreset import AutoReset, Worlds
from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner

WIDTHS = (64, 64)  # The only size of rejax's DQN, and the default of every PPO here.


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
