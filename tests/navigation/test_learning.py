import jax
import numpy as np

from benchmarks.scores import SCORES
from jaxswarm.learners.ppo import PPO
from jaxswarm.runs import chunk
from jaxswarm.runs.records import rows


def test_the_quick_recipe_reaches_95_percent_of_the_optimum():
    score = SCORES["navigation"]
    env = score.make()
    ppo = PPO.for_task(env, recipe="quick")
    states = chunk.init_seeds(ppo, env, np.uint32([1, 2, 3]))
    policies = jax.device_get(chunk.advance(ppo, states, np.int32(ppo.total_updates))[0].policy)
    passed = [bool(score.judge(env, rows(policies, index), seed=1)) for index in range(3)]
    assert sum(passed) >= 2  # About one seed in twenty misses.
