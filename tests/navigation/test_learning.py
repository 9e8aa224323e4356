import jax
import numpy as np
import pytest

import jaxswarm
from jaxswarm.hardware import chunk
from jaxswarm.learners.ppo import PPO
from jaxswarm.runs.records import rows

OPTIMUM = 140.883  # of two drones


@pytest.mark.slow
def test_a_short_run_reaches_95_percent_of_the_optimum(optimised):
    env = jaxswarm.make("navigation", num_drones=2)
    ppo = PPO.for_task(env, {"total_steps": 500_000})
    states = chunk.init_seeds(ppo, env, np.uint32([1]))
    policies = jax.device_get(chunk.advance(ppo, states, np.int32(ppo.total_updates))[0].policy)
    episodes = jaxswarm.evaluate(env, rows(policies, 0), jax.random.key(1), 4096)
    assert episodes["discounted_return"].mean() > 0.95 * OPTIMUM
