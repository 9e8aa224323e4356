"""The `navigation` task behind the common contract."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import (
    LUCK,
    DrawStep,
    Env,
    Episode,
    Metric,
    Outcome,
)
from jaxswarm.envs.navigation import heuristic, observations, rules
from jaxswarm.envs.navigation.baselines import Heuristic
from jaxswarm.envs.navigation.observations import Obs
from jaxswarm.envs.navigation.rules import State
from jaxswarm.envs.navigation.scenario import (
    BENCHMARK_STARTS,
    Scenario,
    benchmark,
    from_file,
    from_mapping,
)
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure


class Navigation(Env):
    """One controller flies every drone to its own goal, past obstacles that make moves slip."""

    name = "navigation"
    centralised = True
    cheap_reset = True
    metrics: ClassVar = {
        "discounted_return": Metric(),
        "success": Metric(binary=True),
        "collision": Metric(binary=True, lower_is_better=True),
        "length": Metric(lower_is_better=True, low=1),
    }
    encoders: ClassVar = {
        "team": observations.team,
        "egocentric": observations.egocentric,
        "moves": observations.moves,
    }
    baselines: ClassVar = {"random": lambda env: RandomPolicy(), "heuristic": Heuristic}

    scenario: Scenario

    @classmethod
    def create(
        cls,
        num_drones: int | None = None,
        scenario: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    ) -> Self:
        """Give one of the two, or neither.

        Args:
            num_drones: the benchmark's scenario with 1 to 4 drones; 4 by default
            scenario: your own, as a YAML file or its mapping
        """
        if scenario is None or (isinstance(scenario, str) and checks.is_none(scenario)):
            most = len(BENCHMARK_STARTS)
            num_drones = most if checks.is_none(num_drones) else num_drones
            return cls(
                benchmark(checks.integer("num_drones without a scenario", num_drones, 1, most))
            )
        if not checks.is_none(num_drones):
            raise InputError("give num_drones or scenario, not both: a scenario lists its drones")
        if isinstance(scenario, Mapping):
            return cls(from_mapping(scenario))
        if isinstance(scenario, str | os.PathLike):
            return cls(from_file(scenario))
        raise InputError(f"scenario must be a path or a mapping, not {scenario!r}")

    def settings(self) -> dict[str, Any]:
        return {"scenario": self.scenario.to_mapping()}

    @property
    def num_agents(self) -> int:
        return len(self.scenario.start_cells)

    @property
    def num_actions(self) -> int:
        return self.scenario.num_moves

    @property
    def discount(self) -> Array:
        return self.scenario.discount_factor

    def initial_state(self, key: Array) -> State:
        return rules.initial_state(self.scenario)

    def transition(self, key: Array, state: State, action: Array) -> tuple[State, Outcome]:
        move = rules.slip(key, self.scenario, state.cell, action)
        moved, result = rules.transition(self.scenario, state, move)
        # What a crash would forfeit, roughly. Any figure fixed before the draw keeps the mean zero.
        stake = self.potential(state) - self.scenario.collision_penalty
        terms = {
            "arrivals": result.arrivals,
            "collisions": result.collisions,
            LUCK: stake * rules.crashes_spared(self.scenario, state, action, move),
        }
        return moved, Outcome(result.reward, terms, acted=~state.reached)

    def ending(self, state: State) -> tuple[Array, Array]:
        return state.terminated, rules.truncated(self.scenario, state)

    def observe(self, state: State) -> Obs:
        return Obs(state.cell, state.reached)

    def allowed_actions(self, state: State) -> Array:
        """One action is left to a drone that has arrived, so that no search branches on it."""
        return ~state.reached[:, None] | (jnp.arange(self.num_actions) == 0)

    def measure(self, state: State) -> dict[str, Array]:
        return {
            "discounted_return": state.discounted_return,
            "success": state.terminated & state.reached.all(),
            "collision": state.collided,
            "length": state.time,
        }

    def potential(self, state: State) -> Array:
        """float32[]: the goal rewards still to come, less the cost of flying straight there."""
        flying = ~state.reached & ~state.terminated
        steps = (flying * rules.steps_to_goal(self.scenario, state.cell)).sum()
        goal_reward = self.scenario.goal_reward
        per_step = self.scenario.step_cost - (1 - self.discount) * goal_reward
        return flying.sum() * goal_reward + steps * per_step

    @usual_flags
    def global_state(self, state: State) -> Array:
        return observations.team(self, Obs(state.cell, state.reached)).vector[0]

    @usual_flags
    def heuristic(self, state: State) -> tuple[Array, Array]:
        return heuristic.advise(self.scenario, state)

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        from jaxswarm.envs.navigation import drawing

        return drawing.draw(self, figure, episode)
