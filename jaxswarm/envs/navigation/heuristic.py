"""The rule of thumb that guides tree search. It looks two moves ahead and solves nothing."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.navigation import rules
from jaxswarm.envs.navigation.rules import State
from jaxswarm.envs.navigation.scenario import Scenario

STRETCH = 1.15  # Steps taken per step of distance: slips and detours add some.
STRAIGHTNESS = 0.25  # Of the distance as the crow flies, so that ties keep options open.
OBSTACLE_REACH = 1.8  # Cells within which one slip can hit an obstacle.
BLOCKED_AHEAD = 0.01  # The risk of a move after which the straight way is an obstacle.
# Other risks, in units of the chance of one given slip. They were fitted by playing the
# four-drone benchmark, and are kept low enough that progress outweighs a near miss.
RISKS = {"open": 0.5, "obstacle": 0.3, "teammate": 0.5, "near_plan": 0.3, "same_way": 0.35}


def advise(scenario: Scenario, state: State) -> tuple[Array, Array]:
    """What each move is worth, float32[agent, move], and what the state is worth, float32[].

    A move costs the delay that it leaves, and its risk of a crash times what a crash forfeits.
    Drones choose in turn, each keeping clear of the cells that the others have in mind.
    """
    flying, gamma = ~state.reached, scenario.discount_factor
    steps = STRETCH * rules.steps_to_goal(scenario, state.cell) * flying
    goals = (flying * scenario.goal_reward * gamma ** jnp.maximum(steps - 1, 0)).sum()
    duration = jnp.where(gamma < 1, (1 - gamma ** steps.max()) / (1 - gamma), steps.max())
    value = goals + len(flying) * scenario.step_cost * duration
    stake = jnp.maximum(value, 0) - scenario.collision_penalty
    delay = (1 - gamma) * scenario.goal_reward - scenario.step_cost

    cell, moves = state.cell[:, None], jnp.arange(scenario.num_moves)
    outside = (rules.inside_bits(scenario, scenario.coordinates(cell)) >> moves) & 1 == 0
    ends, bounces = rules.fly(scenario, cell, state.reached[:, None] | outside, moves)
    left = rules.offset(scenario, ends, scenario.goal_cells[:, None])
    distance, strides = rules.steps(left), scenario.cells(np.eye(3, dtype=int))
    ahead = ends  # The cell after next: a step along each axis that has no step to spare.
    for axis, along in enumerate(left):
        ahead += jnp.sign(along) * (jnp.abs(along) == distance) * strides[axis]

    clearance = rules.clearance_at(scenario, ends)
    slip = scenario.alpha / (clearance + scenario.alpha) / (len(moves) - 1)
    terrain = slip * (RISKS["open"] + RISKS["obstacle"] * (clearance < OBSTACLE_REACH))
    terrain += BLOCKED_AHEAD * (rules.clearance_at(scenario, ahead) == 0)
    detour = distance + STRAIGHTNESS * jnp.sqrt(sum(along**2 for along in left))
    alone = -delay * detour - stake * (outside + bounces + (distance > 0) * terrain)

    def gap(theirs: Array, mine: Array) -> Array:
        return rules.steps(rules.offset(scenario, theirs[:, None], mine))

    def choose(plans: tuple[Array, Array], drone: Array) -> tuple[tuple[Array, Array], Array]:
        others, soon = jnp.arange(len(flying))[:, None] != drone, gap(plans[0], ends[drone])
        near_misses = (
            RISKS["teammate"] * (flying[:, None] & (gap(state.cell, ends[drone]) == 1))
            + RISKS["near_plan"] * (soon <= 2)
            + RISKS["same_way"] * (plans[1][:, None] == ahead[drone])
        )
        scores = alone[drone] - stake * (others * ((soon == 0) + slip[drone] * near_misses)).sum(0)
        at = drone, scores.argmax()
        return (plans[0].at[drone].set(ends[at]), plans[1].at[drone].set(ahead[at])), scores

    drones = jnp.arange(len(flying))
    first_choice = drones, alone.argmax(-1)
    return jax.lax.scan(choose, (ends[first_choice], ahead[first_choice]), drones)[1], value
