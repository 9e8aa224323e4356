"""The `navigation` task behind the common contract."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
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
from jaxswarm.envs.navigation import heuristic, layouts, observations, routes, rules
from jaxswarm.envs.navigation.baselines import Heuristic, Paths
from jaxswarm.envs.navigation.layouts import Layouts
from jaxswarm.envs.navigation.observations import Obs
from jaxswarm.envs.navigation.rules import State
from jaxswarm.envs.navigation.scenario import (
    BENCHMARK_STARTS,
    Scenario,
    benchmark,
    checked_numbers,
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
        "routes": observations.along_routes,
    }
    baselines: ClassVar = {
        "random": lambda env: RandomPolicy(),
        "heuristic": Heuristic,
        "paths": Paths,
    }

    scenario: Scenario
    layouts: Layouts | None = None  # on a map

    @classmethod
    def create(
        cls,
        num_drones: int | None = None,
        scenario: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        map: Any = None,
        scen: Any = None,
        grid_size: Any = None,
        density: Any = None,
        swaps_collide: bool = False,
        alpha: Any = None,
        max_num_steps: int | None = None,
        discount_factor: float | None = None,
        step_cost: float | None = None,
        collision_penalty: float | None = None,
        goal_reward: float | None = None,
    ) -> Self:
        """With no scenario and no map, it is the benchmark.

        Args:
            num_drones: 1 to 4 on the benchmark, and up to 256 on a map; 4 by default
            scenario: your own, as a YAML file or its mapping
            map: a .map or text file, an array, or a generator: scattered, rooms, maze or mixed
            scen: a .scen file of starts and goals; without it, each episode draws them
            grid_size: of a generator: a side, [x, y], or [x, y, z] to fly in 3D; 32 by default
            density: of scattered obstacles, or a (low, high) pair; 0.2 by default
            swaps_collide: two drones that change places collide
            alpha: the strength of slip; on a map, also a (low, high) pair
            max_num_steps: the horizon; none: the scenario's, or one that suits the map
            discount_factor: likewise, of the score
            step_cost: likewise, the reward for each drone and step
            collision_penalty: likewise, the reward for each drone that collides
            goal_reward: likewise, for each arrival
        """
        given: list[Any] = [num_drones, scenario, map, scen, grid_size, density]
        given = [None if checks.is_none(value) else value for value in given]
        num_drones, scenario, map, scen, grid_size, density = given
        numbers = {
            "alpha": alpha,
            "max_num_steps": max_num_steps,
            "discount_factor": discount_factor,
            "step_cost": step_cost,
            "collision_penalty": collision_penalty,
            "goal_reward": goal_reward,
        }
        numbers = {name: value for name, value in numbers.items() if not checks.is_none(value)}
        if map is not None:
            if scenario is not None:
                raise InputError("give map or scenario, not both: a scenario lists its obstacles")
            built, source = layouts.create(map, scen, num_drones, grid_size, density, numbers)
        else:
            if not (scen is grid_size is density is None):
                raise InputError("scen, grid_size and density need a map")
            built, source = _scenario(num_drones, scenario), None
            built = built.replace(**jax.device_put(checked_numbers(built.numbers() | numbers)))
        env = cls(built.replace(swaps_collide=checks.flag("swaps_collide", swaps_collide)), source)
        return env if env.draws else env.replace(scenario=routes.planned(env.scenario))

    def settings(self) -> dict[str, Any]:
        rule = {"swaps_collide": True} if self.scenario.swaps_collide else {}
        if self.layouts:
            return self.layouts.settings(self.scenario) | rule
        return {"scenario": self.scenario.to_mapping()} | rule

    @property
    def draws(self) -> bool:
        """Whether each episode has its own starts and goals, and perhaps its own map."""
        return self.layouts is not None and not self.layouts.listed

    def scenario_of(self, episode: State | Obs) -> Scenario:
        """The scenario that a state or an observation belongs to."""
        return self.scenario.replace(**episode.drawn)

    @property
    def cheap_reset(self) -> bool:  # type: ignore[override]
        return not self.draws

    @property
    def episode_steps(self) -> int:
        """The last of a team has about a side of the grid to fly, and one drone half of that."""
        if not self.draws:
            return 1
        steps = max(self.scenario.grid_size) * min(1 + self.num_agents, 4) // 5
        return max(min(steps, int(self.scenario.max_num_steps)), 2)

    @property
    def num_agents(self) -> int:
        return self.scenario.num_drones

    @property
    def num_actions(self) -> int:
        return self.scenario.num_moves

    @property
    def discount(self) -> Array:
        return self.scenario.discount_factor

    def initial_state(self, key: Array) -> State:
        drawn = self.layouts.draw(key, self.scenario) if self.layouts else {}
        return rules.initial_state(self.scenario.replace(**drawn)).replace(drawn=drawn)

    def transition(self, key: Array, state: State, action: Array) -> tuple[State, Outcome]:
        scenario = self.scenario_of(state)
        move = rules.slip(key, scenario, state.cell, action)
        moved, result = rules.transition(scenario, state, move)
        # What a crash would forfeit, roughly. Any figure fixed before the draw keeps the mean zero.
        stake = self.potential(state) - scenario.collision_penalty
        terms = {
            "arrivals": result.arrivals,
            "collisions": result.collisions,
            LUCK: stake * rules.crashes_spared(scenario, state, action, move),
        }
        return moved, Outcome(result.reward, terms, acted=~state.reached)

    def ending(self, state: State) -> tuple[Array, Array]:
        return state.terminated, rules.truncated(self.scenario, state)

    def observe(self, state: State) -> Obs:
        return Obs(state.cell, state.reached, state.drawn)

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
        """float32[]: the return to come, if each drone flies its best route unhindered."""
        flying = ~state.reached & ~state.terminated
        return routes.value(self.scenario_of(state), state.cell, flying)

    @usual_flags
    def global_state(self, state: State) -> Array:
        return observations.team(self, self.observe(state)).vector[0]

    @usual_flags
    def heuristic(self, state: State) -> tuple[Array, Array]:
        return heuristic.advise(self.scenario_of(state), state.cell, state.reached)

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        from jaxswarm.envs.navigation import drawing

        return drawing.draw(self, figure, episode)


def _scenario(num_drones: Any, source: Any) -> Scenario:
    if source is None:
        most = len(BENCHMARK_STARTS)
        count = most if num_drones is None else num_drones
        return benchmark(checks.integer("num_drones without a scenario or a map", count, 1, most))
    if num_drones is not None:
        raise InputError("give num_drones or scenario, not both: a scenario lists its drones")
    if isinstance(source, Mapping):
        return from_mapping(source)
    if isinstance(source, str | os.PathLike):
        return from_file(source)
    raise InputError(f"scenario must be a path or a mapping, not {source!r}")
