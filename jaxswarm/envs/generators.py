"""Maps that are drawn on the device, anew for each episode."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError

SCATTERED, ROOMS, MAZE, MIXED = NAMES = ("scattered", "rooms", "maze", "mixed")
USERS = {"density": (SCATTERED, MIXED), "grid_size": NAMES}  # of each setting
# Each map draws from these: cells from one wall to the next, and cells across a door.
ROOM_PITCH, MAZE_PITCH, DOOR_WIDTH = (4, 8), (3, 5), (1, 2)
EXTRA_DOORS = 0.6  # the share of the walls between rooms that get a door which no route needs


def named(source: Any) -> str | None:
    """The generator that a `map` setting names, if any. A name wins over a file of that name."""
    return source if isinstance(source, str) and source in NAMES else None


def unused(name: str | None) -> list[str]:
    """The settings that the generator `name`, or a fixed map, has no use for."""
    return [setting for setting, users in USERS.items() if name not in users]


def refuse_unused(name: str | None, **settings: Any) -> None:
    for setting in unused(name):
        if not checks.is_none(settings[setting]):
            users = " or ".join(USERS[setting])
            raise InputError(f"{setting} applies only where map is {users}; here set it to none")


def obstacles(key: Array, name: str, shape: tuple[int, ...], density: Array) -> Array:
    """bool[*shape]: true at an obstacle. Walls reach through all levels of a third axis."""
    scatter_key, wall_key = jax.random.split(key)
    draws = jax.random.uniform(scatter_key, (1 + math.prod(shape),))
    kind = (3 * draws[0]).astype(int) if name == MIXED else NAMES.index(name)
    walled = walls(wall_key, shape[:2], is_maze=kind == NAMES.index(MAZE))
    walled = jnp.expand_dims(walled, range(2, len(shape)))
    return jnp.where(kind == NAMES.index(SCATTERED), draws[1:].reshape(shape) < density, walled)


def walls(key: Array, shape: tuple[int, ...], is_maze: Array | bool) -> Array:
    """bool[row, column]: a lattice of rooms, with the doors that join them all.

    A maze has no more doors than that, and each is as wide as its wall. The corners stay free.
    """
    most = tuple(max((side + 1) // MAZE_PITCH[0], 1) for side in shape)  # rooms along each axis
    depth = 2 * max(most).bit_length() + 1  # The few chambers that are left then stay open.
    # Flat, since a draw with many axes takes seconds to compile.
    draws = jax.random.uniform(key, ((depth + 3) * 2 * math.prod(most),)).reshape(-1, 2, *most)
    divisions, (sizes, extra, place) = draws[:depth], draws[depth:]

    spans = jnp.array([jnp.where(is_maze, *np.array([MAZE_PITCH, ROOM_PITCH])), DOOR_WIDTH])
    pitch, width = spans[:, 0] + (sizes[:, 0, 0] * (spans[:, 1] + 1 - spans[:, 0])).astype(int)
    pitch = jnp.minimum(pitch, max((max(shape) + 1) // 2, MAZE_PITCH[0]))  # A small grid too.
    width = jnp.where(is_maze, max(shape), width)
    counts = jnp.maximum((np.array(shape) + 1) // pitch, 1)  # The last rooms take what is left.
    has_door = _spanning_tree(divisions, counts) | (extra < EXTRA_DOORS * (1 - is_maze))
    first = jnp.where(has_door, (place * jnp.maximum(pitch - width, 0)).astype(int), max(shape))

    lines = [jnp.arange(side) for side in shape]
    room = [
        jnp.minimum(line // pitch, count - 1) for line, count in zip(lines, counts, strict=True)
    ]
    within = jnp.ix_(*(line - pitch * own for line, own in zip(lines, room, strict=True)))
    room, first = list(jnp.ix_(*room)), first[:, room[0]][:, :, room[1]]
    on_wall = [(within[axis] == pitch - 1) & (room[axis] < counts[axis] - 1) for axis in (0, 1)]
    along = jnp.stack(jnp.broadcast_arrays(*within[::-1])) - first
    shut = (along < 0) | (along >= width)
    return on_wall[0] & (shut[0] | on_wall[1]) | on_wall[1] & shut[1]


def _spanning_tree(draws: Array, counts: Array) -> Array:
    """bool[axis, row, column]: whether each of `counts` rooms is joined to the next on that axis.

    By recursive division: a wall with one door halves each chamber, all chambers at once.
    `draws` are uniform, float32[division, 2, row, column].
    """
    place = np.indices(draws.shape[2:])

    def divide(chambers: tuple[Array, Array], draws: Array) -> tuple[tuple[Array, Array], Array]:
        low, high = chambers  # int32[axis, row, column]; of the chamber that each room is in
        draw, extent = draws[:, low[0], low[1]], high - low
        # Across the longer side. The same draw breaks a tie and places the door.
        across = jnp.stack([tall := extent[0] + draw[0] > extent[1] + 0.5, ~tall]) & (extent > 1)
        door = low + (2 * draw[0] % 1 * extent).astype(int)
        cut = low + 1 + (draw[1] * (extent - 1)).astype(int)
        shut = across & (place == cut - 1) & (place != door)[::-1]
        low = jnp.where(across & (place >= cut), cut, low)
        return (low, jnp.where(across & (place < cut), cut, high)), shut

    whole = jnp.zeros_like(place), jnp.broadcast_to(counts[:, None, None], place.shape)
    return ~jax.lax.scan(divide, whole, draws)[1].any(0)
