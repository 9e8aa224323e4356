"""The auto-nav aid, which flies a drone to the target once the drone knows where it is."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.search import bitplanes, rules
from jaxswarm.envs.search.rules import State


def steer(state: State, action: Array, fault_draw: Array) -> tuple[Array, Array]:
    """The round's actions with the aid's in place, and bool[agent]: where it took over.

    The aid reads a drone's current knowledge, not its snapshot, so each turn is decided after
    playing the ones before it.
    """
    scenario, size = state.scenario, state.entered.shape[-1]

    def turn(action: Array, drone: Array) -> tuple[Array, Array]:
        num_turns = jnp.minimum(drone, scenario.team_size)
        seen = rules.transition(state, action, fault_draw, num_turns)[0].beliefs.seen[drone]
        knows = bitplanes.contains(seen, scenario.target)
        goal = jnp.where(knows, bitplanes.box(size, scenario.target), 0)
        passable = scenario.free | bitplanes.whole(size) & ~seen
        move = bitplanes.moves_towards(goal, passable, state.position[drone]).argmax()
        return action.at[drone].set(jnp.where(knows, move, action[drone])), knows

    return jax.lax.scan(turn, action, jnp.arange(len(action)))
