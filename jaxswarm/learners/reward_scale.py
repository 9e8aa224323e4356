"""Reward normalisation: the running spread of discounted returns."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.learners import shards
from jaxswarm.learners.stats import stat


class RewardScale(struct.PyTreeNode):
    # float32[env, stream]; discounted, of the episodes in play
    returns: Array
    count: Array  # float32[]
    mean: Array  # float32[]
    variance: Array  # float32[]

    @classmethod
    def init(cls, num_envs: int, num_streams: int) -> RewardScale:
        # A faint prior of variance 1 keeps the first rewards finite if they are all equal.
        return cls(jnp.zeros((num_envs, num_streams)), *jnp.array([1e-2, 0, 1], jnp.float32))

    @property
    def spread(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8)

    def update(self, reward: Array, valid: Array, discount: Array) -> RewardScale:
        """Takes in a rollout; each argument is [time, env, stream]."""

        def step(carried: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            total = carried + inputs[0]
            return total * inputs[1], total

        returns, totals = jax.lax.scan(step, self.returns, (reward, discount))
        total, number = shards.total(stat(totals, valid))
        count, mean = self.count + number, total / jnp.maximum(number, 1)
        squares, _ = shards.total(stat((totals - mean) ** 2, valid))
        share = number / count
        spread = squares / jnp.maximum(number, 1) + (1 - share) * (mean - self.mean) ** 2
        variance = self.variance + share * (spread - self.variance)
        return RewardScale(returns, count, self.mean + share * (mean - self.mean), variance)
