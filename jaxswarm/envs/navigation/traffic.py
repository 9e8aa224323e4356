"""What each move costs a drone alone, and how it lies to the moves that teammates have in mind."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.navigation import routes, rules
from jaxswarm.envs.navigation.scenario import Scenario


class Encounters(NamedTuple):
    """bool[teammate, agent, move] each. False for teammates that have arrived, or fly apart."""

    crash: Array  # It plans to end in the move's cell, or to swap where that collides.
    in_reach: Array  # It could slip into that cell.
    beside: Array  # It plans to end one step from there.
    near: Array  # Two steps.
    same_way: Array  # If both then flew straight on, they would meet.


class Traffic:
    """A team's situation. Arrays are [agent, move] unless they say otherwise."""

    def __init__(self, scenario: Scenario, cell: Array, reached: Array) -> None:
        self.scenario, self.flying = scenario, ~reached
        self.position = scenario.coordinates(cell)  # int32[agent] each
        self.slip, count = routes.slip_chance(scenario, cell)  # float32[agent]
        moves = np.arange(scenario.num_moves, dtype=np.int32)
        self.outside = (rules.inside_bits(scenario, self.position)[:, None] >> moves) & 1 == 0
        ends = cell[:, None] + scenario.stride(moves)
        parked = (ends == jnp.where(reached, cell, -1)[:, None, None]).any(0)
        there = jnp.where(
            ends == scenario.goal_cells[:, None],
            routes.arrival(scenario, cell, reached)[:, None],
            jnp.where(self.outside | parked, 0, routes.prospect(scenario, ends)),
        )
        there *= ~self.outside
        self.blocked = there == 0  # by the edge, an obstacle or a drone that has arrived
        lead = (1 - count * self.slip)[:, None]
        steps = routes.as_steps(scenario, lead * there + (self.slip * there.sum(-1))[:, None])
        self.regret = steps - steps.min(-1, keepdims=True)  # steps lost against the best move

    def encounters(self, plans: Array, agents: Array) -> Encounters:
        """Of those `agents`, int32[agent], if teammates make the moves `plans`, int32[teammate]."""
        scenario, axes = self.scenario, range(3 if self.scenario.change_altitude else 2)
        theirs = [step[:, None, None] for step in scenario.steps_of(plans)]
        mine = scenario.moves.T
        apart = [along[agents, None] - along[:, None, None] for along in self.position]
        other = (jnp.arange(len(plans))[:, None] != agents)[..., None] & self.flying[:, None, None]
        other &= scenario.change_altitude | (apart[2] == 0)

        def gap(my_steps: int, their_steps: int) -> Array:
            return rules.steps(
                [apart[n] + my_steps * mine[n] - their_steps * theirs[n] for n in axes]
            )

        now, soon = gap(1, 0), gap(1, 1)
        crash = soon == 0
        if scenario.swaps_collide:
            crash |= (now == 0) & (gap(0, 1) == 0)
        found = crash, now == 1, soon == 1, soon == 2, gap(2, 2) == 0
        return Encounters(*(other & each for each in found))

    def intentions(self, rounds: int) -> Array:
        """int32[agent]: each drone's best move. In each round, those that would crash into a
        teammate with a lower number take their next best."""
        drones = jnp.arange(len(self.flying))
        plans = self.regret.argmin(-1)
        for _ in range(rounds):
            taken = (self.encounters(plans, drones).crash & earlier(len(drones))).any(0)
            plans = (self.regret + taken * routes.crash_steps(self.scenario)).argmin(-1)
        return plans


def earlier(num_drones: int) -> np.ndarray:
    """bool[teammate, agent, 1]: whether the teammate has the lower number."""
    return np.tri(num_drones, k=-1, dtype=bool).T[..., None]
