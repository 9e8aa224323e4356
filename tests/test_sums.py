"""Long episodes' sums do not drift."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxswarm
from jaxswarm.envs.navigation import rules


def test_a_million_navigation_steps(optimised):
    settings = jaxswarm.make("navigation", num_drones=1).settings()["scenario"]
    settings |= {"step_cost": -0.1, "discount_factor": 1, "max_num_steps": 10**6}
    scenario = jaxswarm.make("navigation", scenario=settings).scenario
    there, back = ((scenario.moves == [way, 0, 0]).all(-1).argmax() for way in (1, -1))

    def step(time, state):
        return rules.transition(scenario, state, jnp.where(time % 2, back, there)[None])[0]

    state = jax.lax.fori_loop(0, 10**6, step, rules.initial_state(scenario))
    assert state.discounted_return == pytest.approx(-100_000, abs=0.02)


@pytest.mark.parametrize(
    ("task", "settings", "metric"),
    [
        ("search", {"num_drones": 1, "max_rounds": 50_000}, "episode_return"),
        ("recharge", {"reward": "lazy", "drain": 1e-6, "max_steps": 50_000}, "task_return"),
    ],
)
def test_a_return_is_the_sum_of_its_rewards(task, settings, metric, optimised):
    env, key = jaxswarm.make(task, **settings), jax.random.key(0)

    def step(state, _):
        state, ts = env.step(key, state, jnp.zeros(env.num_agents, int))
        return state, (ts.reward.sum(), ts.metrics[metric])

    rewards, totals = jax.lax.scan(step, env.reset(key)[0], length=50_000)[1]
    assert abs(totals[-1]) > 1000
    assert totals[-1] == pytest.approx(np.asarray(rewards).sum(dtype=float), rel=3e-7)
