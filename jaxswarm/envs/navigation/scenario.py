"""Scenarios: the benchmark, users' files, and the checks on both."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs import maps
from jaxswarm.envs.contract import static
from jaxswarm.yaml_files import read_mapping

MAX_SIDE = 1024  # cells
MAX_CELLS = 2**21
MAX_DRONES = 256
MAX_STEPS = 1_000_000
MAX_REWARD = 1e9  # Keeps the square of any return finite in float32.

REWARDS = ("step_cost", "collision_penalty", "goal_reward")
REALS = (*REWARDS, "discount_factor", "alpha")
REQUIRED = (
    "grid_size",
    "start_positions",
    "goal_positions",
    "change_altitude",
    "max_num_steps",
    *REALS,
)
OPTIONAL = ("obstacle_cells", "seed", "allow_unreachable")

BENCHMARK_GRID = (10, 10, 5)
BENCHMARK_STARTS = ((0, 2, 2), (0, 6, 2), (9, 2, 2), (9, 6, 2))
BENCHMARK_GOALS = ((9, 4, 2), (9, 8, 2), (0, 4, 2), (0, 8, 2))

Position = tuple[int, ...]


class Scenario(struct.PyTreeNode):
    """A checked scenario file. A cell is an index into the flattened grid.

    Whole arrays of indices vectorise on a CPU, where a last axis of three does not. What each
    episode draws anew is None here; see `Navigation.scenario_of`.
    """

    start_cells: Array  # int32[agent]
    goal_cells: Array  # int32[agent]
    clearance: Array  # float32[x, y, z]; cells to the nearest obstacle, so 0 inside one
    step_cost: Array  # float32[]; rewards are signed, and added as they stand
    collision_penalty: Array  # float32[]
    goal_reward: Array  # float32[]
    discount_factor: Array  # float32[]
    max_num_steps: Array  # int32[]
    alpha: Array  # float32[]; the clearance at which half of all moves slip
    grid_size: tuple[int, ...] = static()
    num_drones: int = static()
    change_altitude: bool = static()
    swaps_collide: bool = static(default=False)
    prospects: Array | None = None  # float32[agent, cell]; see `routes`

    @property
    def num_moves(self) -> int:
        return len(self.moves)

    @property
    def moves(self) -> np.ndarray:
        """int32[action, 3]: the non-zero steps, x slowest."""
        return moves(self.change_altitude)

    def steps_of[Indices: (Array, np.ndarray)](
        self, move: Indices
    ) -> tuple[Indices, Indices, Indices]:
        """dx, dy and dz, int32[...] each."""
        return _steps(move, self.change_altitude)

    def stride[Indices: (Array, np.ndarray)](self, move: Indices) -> Indices:
        """int32[...]: the change of cell that a move makes.

        No table: a gather would draw all of `slip` into its loop, which is not vectorised.
        """
        return self._cell(*self.steps_of(move))

    def cells(self, positions: ArrayLike) -> Array:
        """int32[...] from (x, y, z), int32[..., 3]. Linear, so it also serves for moves."""
        return self._cell(*jnp.unstack(jnp.asarray(positions, jnp.int32), axis=-1))

    def coordinates(self, cell: Array) -> tuple[Array, Array, Array]:
        """x, y and z, int32[...] each."""
        return _digits(cell, *self.grid_size[1:])

    def positions(self, cell: Array) -> Array:
        """(x, y, z), int32[..., 3]: the inverse of `cells`."""
        return jnp.stack(self.coordinates(cell), -1)

    def listed(self, cells: Array) -> list[list[int]]:
        """`positions` as plain values, with no compilation."""
        return np.transpose(np.unravel_index(np.asarray(cells), self.grid_size)).tolist()

    def numbers(self) -> dict[str, Any]:
        """The horizon, the rewards, γ and α, as plain values."""
        # Through text, so that 0.98 is not 0.98000002.
        reals = {name: float(str(getattr(self, name))) for name in REALS}
        return {"max_num_steps": int(self.max_num_steps), **reals}

    def to_mapping(self) -> dict[str, Any]:
        """The keys of a scenario file, with plain values."""
        blocked = np.asarray(self.clearance) == 0
        starts, goals = self.listed(self.start_cells), self.listed(self.goal_cells)
        cut_off = _unreachable(starts, goals, blocked, self.change_altitude)
        return {
            "grid_size": list(self.grid_size),
            "start_positions": starts,
            "goal_positions": goals,
            "obstacle_cells": np.argwhere(blocked).tolist(),
            "change_altitude": self.change_altitude,
            **self.numbers(),
            **({"allow_unreachable": True} if cut_off else {}),
        }

    def is_benchmark(self) -> bool:
        """Whether it is the published scenario for its team, under the published rules."""
        if self.grid_size != BENCHMARK_GRID or self.start_cells is None:
            return False
        published = self.num_drones <= len(BENCHMARK_STARTS) and not self.swaps_collide
        return published and self.to_mapping() == benchmark(self.num_drones).to_mapping()

    def _cell[Indices: (Array, np.ndarray)](self, x: Indices, y: Indices, z: Indices) -> Indices:
        _, width, height = self.grid_size
        return (x * width + y) * height + z


@functools.cache
def moves(change_altitude: bool) -> np.ndarray:
    """int32[action, 3]."""
    return np.stack(_steps(np.arange(26 if change_altitude else 8), change_altitude), -1)


def _steps[Indices: (Array, np.ndarray)](
    move: Indices, change_altitude: bool
) -> tuple[Indices, Indices, Indices]:
    """The moves count through their square or cube, and skip its middle."""
    levels = 3 if change_altitude else 1
    x, y, z = _digits(move + (move >= 9 * levels // 2), 3, levels)
    return x - 1, y - 1, z - levels // 2


def _digits[Indices: (Array, np.ndarray)](
    index: Indices, width: int, height: int
) -> tuple[Indices, Indices, Indices]:
    """Unravels an index. `divmod` would compile five times the code, to deal with signs."""
    unsigned: Any = index.astype(np.uint32)
    x, column = ((unsigned // size).astype(np.int32) for size in (width * height, height))
    return x, column - x * width, index - column * height


def benchmark(num_drones: int) -> Scenario:
    """The published scenario: pairs of drones cross a 10 × 10 level in opposite directions."""
    return from_mapping(
        {
            "grid_size": BENCHMARK_GRID,
            "start_positions": BENCHMARK_STARTS[:num_drones],
            "goal_positions": BENCHMARK_GOALS[:num_drones],
            "obstacle_cells": ((5, 3, 2), (5, 7, 2)),
            "change_altitude": False,
            "step_cost": -1,
            "collision_penalty": -50,
            "goal_reward": 100,
            "discount_factor": 0.98,
            "max_num_steps": 100,
            "alpha": 0.5,
        }
    )


def from_file(path: str | os.PathLike[str]) -> Scenario:
    """Reads and checks a YAML file."""
    mapping = read_mapping(path)
    try:
        return from_mapping(mapping)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def from_mapping(mapping: Mapping[str, Any]) -> Scenario:
    """Checks the keys of a scenario file, or raises `InputError` with the key and the reason."""
    checks.known_keys("scenario key", mapping, REQUIRED + OPTIONAL)
    if missing := [name for name in REQUIRED if mapping.get(name) is None]:
        raise InputError(f"the scenario gives no {', '.join(missing)}")
    if mapping.get("seed") is not None:  # Checked, then unused: all noise comes from keys.
        checks.integer("seed", mapping["seed"], high=math.inf)

    grid_size = _triple("grid_size", mapping["grid_size"], 1, (MAX_SIDE,) * 3)
    if math.prod(grid_size) > MAX_CELLS:
        raise InputError(f"grid_size {list(grid_size)} has more than {MAX_CELLS:,} cells")
    starts, goals, obstacles = (
        _positions(name, mapping.get(name), grid_size)
        for name in ("start_positions", "goal_positions", "obstacle_cells")
    )
    change_altitude = checks.flag("change_altitude", mapping["change_altitude"])
    blocked = np.zeros(grid_size, bool)
    blocked[tuple(np.array(obstacles, int).reshape(-1, 3).T)] = True
    allowed = checks.flag("allow_unreachable", mapping.get("allow_unreachable") or False)
    check_team(starts, goals, blocked, change_altitude, reachable=not allowed)
    return build(grid_size, len(starts), change_altitude, mapping, blocked, starts, goals)


def build(
    grid_size: Position,
    num_drones: int,
    change_altitude: bool,
    numbers: Mapping[str, Any],
    blocked: np.ndarray | None = None,
    starts: Sequence[Position] | None = None,
    goals: Sequence[Position] | None = None,
) -> Scenario:
    """Checks the `numbers`. Leave out what each episode is to draw."""

    def flatten(positions: Sequence[Position] | None) -> Any:
        return positions and np.int32(
            np.ravel_multi_index(tuple(np.transpose(positions)), grid_size)
        )

    leaves = checked_numbers(numbers) | {
        "start_cells": flatten(starts),
        "goal_cells": flatten(goals),
        "clearance": None if blocked is None else clearance(blocked),
    }
    # Put, not converted by `jnp`, which would compile for each: `make` is part of every start.
    return Scenario(
        grid_size=grid_size,
        num_drones=num_drones,
        change_altitude=change_altitude,
        **jax.device_put(leaves),
    )


def checked_numbers(numbers: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `Scenario.numbers`."""
    reals = {name: checks.number(name, numbers[name], -MAX_REWARD, MAX_REWARD) for name in REWARDS}
    reals["discount_factor"] = checks.number("discount_factor", numbers["discount_factor"], 0, 1)
    reals["alpha"] = checks.positive("alpha", numbers["alpha"])
    steps = checks.integer("max_num_steps", numbers["max_num_steps"], 1, MAX_STEPS)
    return {"max_num_steps": np.int32(steps)} | {n: np.float32(x) for n, x in reals.items()}


def _as_list(value: Any) -> list[Any] | None:
    """The items of a list, tuple or array; None for anything else."""
    items = value.tolist() if isinstance(value, np.ndarray | Array) else value
    return list(items) if isinstance(items, list | tuple) else None


def _triple(name: str, value: Any, low: int, highs: Position) -> Position:
    items = _as_list(value)
    if items is None or len(items) != 3:
        raise InputError(f"{name} must be three numbers, [x, y, z], not {value!r}")
    return tuple(
        checks.integer(f"{axis} of {name}", item, low, high)
        for axis, item, high in zip("xyz", items, highs, strict=True)
    )


def _positions(name: str, value: Any, grid_size: Position) -> list[Position]:
    items = [] if value is None else _as_list(value)
    if items is None:
        raise InputError(f"{name} must be a list of cells, [[x, y, z], ...], not {value!r}")
    last = tuple(side - 1 for side in grid_size)
    return [_triple(f"{name}[{index}]", item, 0, last) for index, item in enumerate(items)]


def check_team(
    starts: Sequence[Position],
    goals: Sequence[Position],
    blocked: np.ndarray,
    change_altitude: bool,
    names: tuple[str, str] = ("start_positions", "goal_positions"),
    reachable: bool = True,
) -> None:
    if not 1 <= len(starts) <= MAX_DRONES:
        raise InputError(f"start_positions must list 1 to {MAX_DRONES} cells, not {len(starts)}")
    if len(goals) != len(starts):
        raise InputError(
            f"start_positions lists {len(starts)} cells and goal_positions {len(goals)}; "
            "each drone needs one of each"
        )
    for name, cells in zip(names, (starts, goals), strict=True):
        for index, cell in enumerate(cells):
            if blocked[cell]:
                raise InputError(f"{name}[{index}], {list(cell)}, is inside an obstacle")
            if cell in cells[:index]:
                raise InputError(f"{name} lists {list(cell)} twice; drones cannot share a cell")
    for index, (start, goal) in enumerate(zip(starts, goals, strict=True)):
        if start[2] != goal[2] and not change_altitude:
            raise InputError(
                f"goal_positions[{index}] is on level {goal[2]} and its start on level "
                f"{start[2]}, but change_altitude is false"
            )
    if reachable and (cut_off := _unreachable(starts, goals, blocked, change_altitude)):
        index = cut_off[0]
        raise InputError(
            f"{names[1]}[{index}], {list(goals[index])}, cannot be reached from its start, "
            f"{list(starts[index])}: obstacles wall it off"
        )


def _unreachable(starts: Any, goals: Any, blocked: np.ndarray, change_altitude: bool) -> list[int]:
    """The drones that no moves take to their goals."""
    regions = maps.regions(blocked, moves(change_altitude))
    here, there = (regions[tuple(np.transpose(cells))] for cells in (starts, goals))
    return np.flatnonzero(here != there).tolist()


def clearance(blocked: np.ndarray) -> np.ndarray:
    """float32[x, y, z]: the Euclidean distance to the nearest obstacle."""
    if not blocked.any():  # The original then slips as if one stood at (-1, 0, 0).
        x, y, z = np.indices(blocked.shape)
        return np.asarray(np.sqrt((x + 1) ** 2 + y**2 + z**2), np.float32)
    from scipy import ndimage  # Slow to import.

    return np.asarray(ndimage.distance_transform_edt(~blocked), np.float32)
