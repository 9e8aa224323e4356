"""The rule of thumb that guides tree search: `earliest_deadline`, without its memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.recharge.baselines import FREE, REFUEL, Scheduler, deadline
from jaxswarm.envs.recharge.rules import State, at_base, distances

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge


def advise(env: Recharge, state: State) -> tuple[Array, Array]:
    """Values the script's action at one step's transfer, and the state at its usable energy."""
    chargers = state.chargers
    # A charger's goal is taken to be whatever it is at; the script drops those that are met.
    reach = distances(chargers, state.clients)
    goal = jnp.where(reach.min(-1) <= env.transfer_radius, reach.argmin(-1), FREE)
    goal = jnp.where(at_base(env, chargers.position), REFUEL, goal)
    _, action = Scheduler(env, deadline).decide(goal, state)
    scores = env.transfer_rate * jax.nn.one_hot(action, env.num_actions)
    # Half its face value, so that handing energy over is always a gain.
    return scores, chargers.energy.sum() * env.efficiency / 2
