"""The rule of thumb that guides tree search: follow your route, and keep clear of teammates."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.navigation import routes
from jaxswarm.envs.navigation.scenario import Scenario
from jaxswarm.envs.navigation.traffic import Traffic

# The risks of near misses, in units of the chance of one given slip. They were fitted by playing
# the four-drone benchmark, and are kept low enough that progress outweighs them.
RISKS = {"in_reach": 0.5, "beside": 0.3, "near": 0.3, "same_way": 0.35}


def advise(scenario: Scenario, cell: Array, reached: Array) -> tuple[Array, Array]:
    """What each move is worth, float32[agent, move], and what the state is worth, float32[].

    A move costs the steps that it loses along the drone's route, and its risk of meeting a
    teammate. Drones choose in turn, each knowing what the others have in mind.
    """
    traffic, crash = Traffic(scenario, cell, reached), routes.crash_steps(scenario)

    def choose(plans: Array, drone: Array) -> tuple[Array, Array]:
        met = traffic.encounters(plans, drone[None])
        near_misses = sum(risk * getattr(met, name) for name, risk in RISKS.items())
        risk = (met.crash + traffic.slip[:, None, None] * near_misses).sum(0)[0]
        steps = traffic.regret[drone] + crash * risk
        return plans.at[drone].set(steps.argmin()), steps

    steps = jax.lax.scan(choose, traffic.intentions(0), jnp.arange(len(cell)))[1]
    value = routes.value(scenario, cell, ~reached)
    stake = jnp.maximum(value - scenario.collision_penalty, 1e-3 * jnp.abs(value) + 1e-6)
    return -stake / crash * steps, value
