"""Scenarios on maps: their defaults, and the parts of them that each episode draws anew."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs import generators, maps
from jaxswarm.envs.contract import plain, static
from jaxswarm.envs.navigation import routes
from jaxswarm.envs.navigation import scenario as scenarios
from jaxswarm.envs.navigation.scenario import MAX_DRONES, Scenario

DEFAULT_DRONES, DEFAULT_SIDE, DEFAULT_DENSITY = 4, 32, 0.2
MAX_DENSITY = 0.4  # Up to this, nearly all free cells are joined.
MAX_DRAWN_CELLS = 2**16
FREE_SHARE = 0.25  # of a generated map's cells, that its starts and goals may take


class Layouts(struct.PyTreeNode):
    """Where episodes come from. Each gets new starts and goals, unless they are `listed`."""

    region: Array | None  # bool[cell]; where they may lie on a fixed map
    density: Array | None  # float32[2]; low and high
    alpha: Array  # float32[2]
    generator: str | None = static()
    listed: bool = static(default=False)

    def draw(self, key: Array, scenario: Scenario) -> dict[str, Any]:
        """An episode's own fields of `scenario`."""
        if self.listed:
            return {}
        map_key, place_key, span_key = jax.random.split(key, 3)
        shares = jax.random.uniform(span_key, (2,))
        drawn: dict[str, Any] = {
            "alpha": self.alpha[0] * (self.alpha[1] / self.alpha[0]) ** shares[0]
        }
        region = self.region
        if self.generator:
            assert self.density is not None
            density = self.density[0] + shares[1] * (self.density[1] - self.density[0])
            blocked = generators.obstacles(map_key, self.generator, scenario.grid_size, density)
            drawn["clearance"], region = _clearance(blocked), ~blocked.ravel()
        assert region is not None
        order = jax.random.uniform(place_key, region.shape) + region
        starts, goals = jax.lax.top_k(order, 2 * scenario.num_drones)[1].reshape(2, -1)
        drawn["goal_cells"] = goals
        scenario = routes.planned(scenario.replace(**drawn))
        if self.generator:  # The rare drone that scattered obstacles would cut off stays put.
            starts = jnp.where(routes.prospect(scenario, starts) > 0, starts, goals)
        return drawn | {"start_cells": starts, "prospects": scenario.prospects}

    def settings(self, scenario: Scenario) -> dict[str, Any]:
        found: dict[str, Any] = {"num_drones": scenario.num_drones, "map": self.generator}
        found["grid_size"] = list(scenario.grid_size)
        if not self.generator:
            found["map"] = maps.as_rows(np.asarray(scenario.clearance)[..., 0].T == 0)
        if self.listed:
            ends = scenario.listed(scenario.start_cells), scenario.listed(scenario.goal_cells)
            found["scen"] = [start[:2] + goal[:2] for start, goal in zip(*ends, strict=True)]
        found |= scenario.numbers() | {"alpha": plain(self.alpha), "density": plain(self.density)}
        return {
            name: x for name, x in found.items() if name not in generators.unused(self.generator)
        }


def create(
    source: Any, scen: Any, num_drones: Any, grid_size: Any, density: Any, given: Mapping[str, Any]
) -> tuple[Scenario, Layouts]:
    """From the settings of `Navigation.create`, of which `given` holds the rules' numbers."""
    generator = generators.named(source)
    generators.refuse_unused(generator, density=density, grid_size=grid_size)
    count = DEFAULT_DRONES if num_drones is None else num_drones
    count = checks.integer("num_drones", count, 1, MAX_DRONES)
    if generator:
        if scen is not None:
            raise InputError("scen needs a fixed map, not a generator; or set scen to none")
        shape = _shape(DEFAULT_SIDE if grid_size is None else grid_size)
        density = DEFAULT_DENSITY if density is None else density
        density = np.float32(checks.span("density", density, checks.number, 0, MAX_DENSITY))
        blocked, region, room, reach = None, None, FREE_SHARE * math.prod(shape), max(shape)
    else:
        blocked = maps.read(source).T[..., None]  # x is the column.
        shape, moves = blocked.shape, scenarios.moves(change_altitude=False)
        region = maps.largest_region(blocked, moves)
        room, reach = region.sum(), maps.reach(region, moves)

    numbers = _usual_numbers(count, reach) | dict(given)
    alpha = np.float32(checks.span("alpha", numbers["alpha"], checks.number, 1e-30, 1e30))
    numbers["alpha"] = alpha[0]
    if scen is not None:
        assert blocked is not None
        if alpha[0] != alpha[1]:
            raise InputError("with scen, routes are planned once, so alpha must be one value")
        agents = maps.read_scen(scen, shape[1::-1])[:count]
        if len(agents) < count:
            raise InputError(
                f"scen lists {len(agents)} agents, and num_drones is {count}. A run keeps only "
                "those that it used; for more, name the file again"
            )
        starts, goals = ([(*agent[n : n + 2], 0) for agent in agents] for n in (0, 2))
        scenarios.check_team(starts, goals, blocked, False, ("scen's starts", "scen's goals"))
        scenario = scenarios.build(shape, count, False, numbers, blocked, starts, goals)
        return scenario, Layouts(None, None, jax.device_put(alpha), None, listed=True)
    if 2 * count > room:
        raise InputError(f"this map has room for the starts and goals of {int(room) // 2} drones")
    scenario = scenarios.build(shape, count, shape[2] > 1, numbers, blocked)
    leaves = None if region is None else region.ravel(), density, alpha
    cells, density, alphas = jax.device_put(leaves)
    return scenario, Layouts(cells, density, alphas, generator)


def _usual_numbers(num_drones: int, reach: int) -> dict[str, Any]:
    """The benchmark's for one drone and its side of 10, but for slip, which a door of one cell
    could not bear. Flying for ever costs the team as much as a crash, so giving up never pays."""
    return {
        "discount_factor": round(1 - 1 / (5 * reach), 6),
        "step_cost": float(f"{-10 / (reach * num_drones):.3g}"),
        "collision_penalty": -50,
        "goal_reward": 100,
        "max_num_steps": 10 * reach,
        "alpha": float(f"{0.01 / reach:.1g}"),
    }


def _shape(grid_size: Any) -> tuple[int, ...]:
    entries = checks.items("grid_size", grid_size, r"\d,\d{3}")
    if not 1 <= len(entries) <= 3:
        raise InputError(f"grid_size must be a side, [x, y] or [x, y, z], not {grid_size!r}")
    sides = [checks.integer("grid_size", side, 1, maps.MAX_SIDE) for side in entries]
    shape = (*sides * (2 if len(sides) == 1 else 1), 1)[:3]
    if math.prod(shape) > MAX_DRAWN_CELLS:
        raise InputError(f"a generated grid has at most {MAX_DRAWN_CELLS:,} cells, not {shape}")
    return shape


def _clearance(blocked: Array) -> Array:
    """As `scenario.clearance` finds it on the host. Squared distances add up axis by axis."""
    squares = jnp.where(blocked, 0, jnp.inf)
    for axis, side in enumerate(blocked.shape):
        gaps = (np.arange(side, dtype=np.float32)[:, None] - np.arange(side, dtype=np.float32)) ** 2
        lines = jnp.moveaxis(squares, axis, -1)
        squares = jnp.moveaxis((lines[..., None] + gaps).min(-2), -1, axis)
    empty = scenarios.clearance(np.zeros(blocked.shape, bool))
    return jnp.where(blocked.any(), jnp.sqrt(squares), empty)
