"""Where a search takes place, if not among the source's scattered obstacles."""

import itertools
from typing import Any

import jax
import numpy as np
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs import generators, maps
from jaxswarm.envs.contract import static
from jaxswarm.envs.search import bitplanes


class Site(struct.PyTreeNode):
    """A generator, or a fixed map. That fills the top left of a square of obstacles."""

    shape: tuple[int, ...] = static()  # rows and columns
    reach: int = static()  # moves; see `maps.reach`
    generator: str | None = static(default=None)
    free: Array | None = None  # plane
    spawns: Array | None = None  # int32[corner, 2], or one for all corners
    target: Array | None = None  # int32[2]; None: each episode draws it

    @classmethod
    def of_map(cls, source: Any, spawn: Any, target: Any) -> Site:
        blocked = maps.read(source)
        spawn, target = _cell("spawn", spawn, blocked), _cell("target", target, blocked)
        region = maps.largest_region(blocked, bitplanes.MOVES)
        if anchor := spawn or target:
            numbers = maps.regions(blocked, bitplanes.MOVES)
            region = numbers == numbers[anchor]
        if region.sum() < 2:
            raise InputError("the team could not move: it needs two free cells side by side")
        if target and (not region[target] or target == spawn):
            problem = "is" if target == spawn else "is walled off from"
            raise InputError(f"the target {list(target)} {problem} the spawn {list(spawn or ())}")

        cells = np.argwhere(region)
        cells = cells[(cells != (target or -1)).any(-1)]
        corners = np.array(list(itertools.product(*((0, side - 1) for side in blocked.shape))))
        spawns = cells[np.abs(cells - corners[:, None]).sum(-1).argmin(-1)]
        size = max(blocked.shape)
        free = np.pad(~blocked, [(0, size - side) for side in blocked.shape])
        return cls(
            blocked.shape,
            # Rounded up, so that maps of one shape mostly share their compiled programs.
            reach=-(-maps.reach(region, bitplanes.MOVES) // 32) * 32,
            free=jax.jit(bitplanes.pack)(free),
            spawns=jax.device_put(np.int32([spawn] if spawn else spawns)),
            target=jax.device_put(np.int32(target)) if target else None,
        )

    def draw(self, key: Array, corner: Array, density: Array) -> tuple[Array, Array]:
        """The plane of free cells, and the spawn for a `corner`, int32[2] of 0 and 1."""
        if self.generator:
            size = self.shape[0]
            blocked = generators.obstacles(key, self.generator, self.shape, density)
            spawn = corner * (size - 1)
            exits = bitplanes.spread(bitplanes.box(size, spawn)) & bitplanes.whole(size)
            return bitplanes.pack(~blocked) | exits, spawn
        assert self.free is not None and self.spawns is not None
        return self.free, self.spawns[(2 * corner[0] + corner[1]) % len(self.spawns)]

    def outside(self) -> Array:
        """The plane of the square's cells that are not on the map."""
        return bitplanes.whole(max(self.shape)) & ~bitplanes.rectangle(self.shape)

    def settings(self) -> dict[str, Any]:
        if self.generator:
            return {"map": self.generator}
        rows, columns = self.shape
        free = np.asarray(jax.jit(bitplanes.unpack)(self.free))[:rows, :columns]
        spawns = np.asarray(self.spawns).tolist()
        return {
            "map": maps.as_rows(~free),
            "spawn": spawns[0] if len(spawns) == 1 else None,
            "target": None if self.target is None else self.target.tolist(),
        }


def _cell(name: str, value: Any, blocked: np.ndarray) -> tuple[int, ...] | None:
    if checks.is_none(value):
        return None
    if len(entries := checks.items(name, value, r"\d,\d{3}")) != 2:
        raise InputError(f"{name} must be a cell, [row, column], not {value!r}")
    places = zip(("row", "column"), entries, blocked.shape, strict=True)
    cell = tuple(checks.integer(f"{axis} of {name}", x, 0, side - 1) for axis, x, side in places)
    if blocked[cell]:
        raise InputError(f"the {name} {list(cell)} is inside an obstacle")
    return cell
