"""The `navigation` task with the interface of the MultiDroneUnc simulator, for its planners.

A state is int32[drone, 4] with rows (x, y, z, reached). An action is one integer for the team,
with drone 0 as its lowest digit.
"""

import dataclasses
import operator
import os
import random
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Episode, compiled
from jaxswarm.envs.navigation import Navigation, rules
from jaxswarm.envs.navigation.scenario import Scenario, from_file
from jaxswarm.flags import usual_flags
from jaxswarm.yaml_files import read_mapping

Step = tuple[np.ndarray, float, bool, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class MultiDroneConfig:
    """The keys of the scenario file. Frozen, since a change would not reach the simulator."""

    grid_size: tuple[int, ...]
    start_positions: list[list[int]]
    goal_positions: list[list[int]]
    change_altitude: bool
    step_cost: float
    collision_penalty: float
    goal_reward: float
    discount_factor: float
    max_num_steps: int
    alpha: float
    obstacle_cells: list[list[int]] | None
    seed: int | None


class MultiDroneUnc:
    """A generative model for planners, and one live episode, of a scenario file.

    Planners also read `N`, `cfg`, `goals`, `obstacles`, `dist_field`, `_action_vectors` and
    `_encode_action`, so these keep the original's names.
    """

    @usual_flags
    def __init__(self, config_path: str | os.PathLike[str]) -> None:
        self._scenario = scenario = from_file(config_path)
        self.cfg = _config(scenario, read_mapping(config_path))
        self.N = len(self.cfg.start_positions)
        self.goals = np.array(self.cfg.goal_positions, np.int32)
        self.dist_field = np.array(scenario.clearance)  # float32[x, y, z]; cells to an obstacle
        self.obstacles = self.dist_field == 0
        self._action_vectors = scenario.moves
        self._noise: tuple[np.random.Generator, random.Random] | None = None
        self._path: list[np.ndarray] = []  # The live episode's states.
        self._collided = False
        starts = np.array(self.cfg.start_positions, np.int32)
        self._start = np.column_stack([starts, (starts == self.goals).all(-1)])
        self._advance(self._start, 0, 0.0)  # Compiles, outside any planner's budget.

    @property
    def num_actions(self) -> int:
        return len(self._action_vectors) ** self.N

    @property
    def rng(self) -> np.random.Generator:
        """The generator of `simulate`. Setting it seeds the live episode too."""
        return self._generators()[0]

    @rng.setter
    def rng(self, generator: np.random.Generator) -> None:
        # Apart, so that how long a planner thinks does not change the episode's luck.
        self._noise = generator, random.Random(generator.random())

    def _generators(self) -> tuple[np.random.Generator, random.Random]:
        if self._noise is None:  # Only now, so that unseeded copies differ.
            self.rng = np.random.default_rng(self.cfg.seed)
        assert self._noise is not None
        return self._noise

    def get_config(self) -> MultiDroneConfig:
        return self.cfg

    def reset(self) -> np.ndarray:
        self._path, self._collided = [self._start], False
        return self._start.copy()

    def simulate(self, state: np.ndarray, action: int) -> Step:
        """Draws (next state, reward, done, info). Ignores the horizon and the live episode."""
        return self._advance(state, action, self.rng.random())

    def step(self, action: int) -> Step:
        """`simulate` on the live episode, which also ends at the horizon."""
        if not self._path:
            raise InputError("there is no episode yet: call reset() first")
        self._decode_action(action)  # A refusal must cost no draw.
        draw = self._generators()[1].random()
        state, reward, done, info = self._advance(self._path[-1], action, draw)
        self._path.append(state.copy())
        self._collided = info["num_collisions"] + info["num_vehicle_collisions"] > 0
        if len(self._path) > self.cfg.max_num_steps:
            done, info["max_steps_reached"] = True, True
        return state, reward, done, info

    @usual_flags
    def show(self) -> None:
        """Draws the live episode's paths with pyplot, and waits for its window to be closed."""
        from matplotlib import pyplot

        states = [_state(self._scenario, rows) for rows in self._path or [self._start]]
        states[-1] = states[-1].replace(collided=self._collided)
        figure: Any = pyplot.figure(layout="constrained").subfigures()
        Navigation(self._scenario).draw(figure, Episode(jax.device_get(states)))(len(states) - 1)
        pyplot.show()

    def _encode_action(self, moves: Iterable[int]) -> int:
        """The team's action from each drone's. Python's integers serve a team of any size."""
        base = len(self._action_vectors)
        return sum(int(move) * base**drone for drone, move in enumerate(moves))

    def _decode_action(self, action: int) -> list[int]:
        """Each drone's action. As in the original, an action out of range wraps around."""
        try:
            action, base = operator.index(action), len(self._action_vectors)
        except TypeError:
            raise InputError(f"an action is one integer for the team, not {action!r}") from None
        return [action // base**drone % base for drone in range(self.N)]

    def _advance(self, state: Any, action: int, draw: float) -> Step:
        rows = np.asarray(state)
        if rows.shape != (self.N, 4) or (rows.dtype.kind not in "iu" and (rows % 1).any()):
            raise InputError(
                f"a state is {self.N} rows of whole numbers (x, y, z, reached), not {state!r}"
            )
        key = divmod(int(draw * 2**53), 2**31)
        request = np.array([*key, *self._decode_action(action), *rows.ravel().tolist()], np.int32)
        reply = np.asarray(_advance(self._scenario, request))
        reward, valid, done, success, obstacle_hits, drone_hits = reply[:6].tolist()
        if not valid:
            raise InputError(f"the state {rows.tolist()} is off the grid {self.cfg.grid_size}")
        info = {
            "num_collisions": int(obstacle_hits),
            "num_vehicle_collisions": int(drone_hits),
            "success": success > 0,
        }
        return reply[6:].astype(np.int32).reshape(-1, 4), reward, done > 0, info


@compiled
def _advance(scenario: Scenario, request: Any) -> Array:
    """One array in and one out, since passing arrays costs more than the step itself."""
    words, action, rows = jnp.split(request, [2, 2 + len(scenario.start_cells)])
    rows = rows.reshape(-1, 4)
    key = jax.random.wrap_key_data(words.astype(jnp.uint32), impl="threefry2x32")
    valid = ((rows[:, :3] >= 0) & (rows[:, :3] < np.array(scenario.grid_size))).all()
    state = _state(scenario, rows)
    state, outcome = rules.transition(
        scenario, state, rules.slip(key, scenario, state.cell, action)
    )
    flags = valid, outcome.terminated, outcome.reached.all()
    rows = jnp.column_stack([scenario.positions(state.cell), state.reached])
    return jnp.hstack(
        [outcome.reward, *flags, outcome.obstacle_hits, outcome.drone_hits, rows.ravel()]
    )


def _state(scenario: Scenario, rows: Array | np.ndarray) -> rules.State:
    start = rules.initial_state(scenario)
    return start.replace(cell=scenario.cells(rows[:, :3]), reached=rows[:, 3] != 0)


def _config(scenario: Scenario, written: dict[str, Any]) -> MultiDroneConfig:
    """The checked values, with the optional keys as the file has them."""
    cells, seed = written.get("obstacle_cells"), written.get("seed")
    as_written: dict[str, Any] = {
        "grid_size": scenario.grid_size,
        "obstacle_cells": cells and [[checks.integer("cell", x) for x in cell] for cell in cells],
        "seed": seed if isinstance(seed, int | None) else checks.integer("seed", seed, high=1e30),
    }
    return MultiDroneConfig(**scenario.to_mapping() | as_written)
