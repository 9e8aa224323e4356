"""How a stream's first Q-value in an episode compares with the return that followed."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.autoreset import select
from jaxswarm.envs.contract import GOES_ON
from jaxswarm.learners.rollout import Rollout
from jaxswarm.learners.stats import Stats, stat


class Forecast(struct.PyTreeNode):
    """Of the episodes in play: [env, stream]."""

    predicted: Array  # float32
    realised: Array  # float32; the discounted return so far
    steps: Array  # int32; taken so far

    @classmethod
    def blank(cls, num_envs: int, num_streams: int) -> Forecast:
        zeros = jnp.zeros((num_envs, num_streams))
        return cls(zeros, zeros, zeros.astype(jnp.int32))

    def follow(self, rollout: Rollout, q: Array, gamma: Array) -> tuple["Forecast", Stats]:
        """Adds steps with their Q-values, [time, env, stream]. Reports the streams that closed."""

        def step(forecast: Forecast, inputs: tuple[Array, ...]) -> tuple[Forecast, Forecast]:
            q, paid, is_step, goes_on = inputs
            forecast = Forecast(
                predicted=jnp.where(forecast.steps == 0, q, forecast.predicted),
                realised=forecast.realised + gamma**forecast.steps * paid,
                steps=forecast.steps + is_step,
            )
            blank = jax.tree.map(jnp.zeros_like, forecast)
            return select(goes_on, (forecast, blank), (blank, forecast))

        paid, goes_on = jnp.where(rollout.valued, rollout.reward, 0), rollout.stream == GOES_ON
        still_open, closed = jax.lax.scan(step, self, (q, paid, rollout.acted | goes_on, goes_on))
        return still_open, {
            "learner/predicted_q": stat(closed.predicted, closed.steps > 0),
            "learner/realised_return": stat(closed.realised, closed.steps > 0),
        }
