"""Reading users' maps: Moving AI `.map` and `.scen` files, plain text, and arrays.

A map is bool[row, column], true at an obstacle, with row 0 at the top.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxswarm import checks
from jaxswarm.checks import InputError

MAX_SIDE = 256  # cells
MAX_CHARACTERS = 2**20  # of a file
FREE, BLOCKED = ".GS", "#@OTW"  # The letters are Moving AI's.
HEADER = ("type NAME", "height ROWS", "width COLUMNS", "map")
SCEN_COLUMNS = "bucket, map, width, height, start x, start y, goal x, goal y, length"

Line = tuple[int, str]  # its number, from 1, and its text


def read(source: Any) -> np.ndarray:
    """A map from a file's path, from text of several lines, from its rows, or from an array.

    In an array, true or 1 is an obstacle.
    """
    if isinstance(source, str) and "\n" in source:
        source = source.splitlines()
    if isinstance(source, str | os.PathLike):
        with _reading(source) as lines:
            return _checked(_from_lines(lines))
    if isinstance(source, list | tuple) and all(isinstance(row, str) for row in source):
        with _naming("map"):
            return _checked(_from_lines(_numbered(source)))
    with _naming("map"):
        return _checked(_from_array(source))


def as_rows(blocked: np.ndarray) -> list[str]:
    """The plain text that `read` takes."""
    return ["".join(row) for row in np.where(blocked, "#", ".")]


def read_scen(source: Any, shape: tuple[int, ...]) -> list[list[int]]:
    """Each agent's [start x, start y, goal x, goal y], from a `.scen` file or from such rows.

    x is the column and y the row. `shape` is that of the map.
    """
    height, width = shape

    def agent(place: str, values: Any) -> list[int]:
        if np.shape(values) != (4,):
            raise InputError(f"{place} must be [start x, start y, goal x, goal y]")
        names, sides = ("start x", "start y", "goal x", "goal y"), (width, height) * 2
        return [
            checks.integer(f"{name} in {place}", value, 0, side - 1)
            for name, value, side in zip(names, values, sides, strict=True)
        ]

    if not isinstance(source, str | os.PathLike):
        return [agent(f"scen[{n}]", row) for n, row in enumerate(np.array(source, object, ndmin=1))]
    with _reading(source) as lines:
        if not lines or not lines[0][1].lower().startswith("version"):
            raise InputError("a .scen file starts with the line `version 1`")
        agents = []
        for number, text in (line for line in lines[1:] if line[1]):
            if len(words := text.split()) < 9:  # The map's name may hold spaces.
                raise InputError(f"line {number} must have nine columns: {SCEN_COLUMNS}")
            if words[-7:-5] != [str(width), str(height)]:
                raise InputError(
                    f"line {number} is for a map {words[-7]} wide and {words[-6]} high, and this "
                    f"one is {width} wide and {height} high"
                )
            agents.append(agent(f"line {number}", words[-5:-1]))
        return agents


def regions(blocked: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """A number for each cell, shared by those that `moves`, int[move, axis], join; 0 if blocked."""
    from scipy import ndimage  # Slow to import.

    steps = np.zeros((3,) * blocked.ndim, bool)
    steps[tuple(moves.T + 1)] = True
    return ndimage.label(~blocked, steps)[0]


def largest_region(blocked: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Like `blocked`: true in the largest set of free cells that `moves` join."""
    numbers = regions(blocked, moves)
    return numbers == np.bincount(numbers[numbers > 0]).argmax()


def reach(region: np.ndarray, moves: np.ndarray) -> int:
    """A map's size for the length of its episodes: its longer side, or half its longest route."""
    from scipy import sparse
    from scipy.sparse import csgraph

    cells = np.argwhere(region)
    numbers = np.full(np.add(region.shape, 2), -1)
    numbers[tuple(cells.T + 1)] = np.arange(len(cells))
    ends = numbers[tuple(np.moveaxis(cells[:, None] + 1 + moves, -1, 0))]
    links = np.ones((ends >= 0).sum()), (np.nonzero(ends >= 0)[0], ends[ends >= 0])
    graph = sparse.csr_array(links, shape=(len(cells),) * 2)
    # The cell that is farthest from any other is nearly always an end of the longest route.
    end = csgraph.dijkstra(graph, indices=0).argmax()
    return max(*region.shape, int(csgraph.dijkstra(graph, indices=end).max()) // 2)


@contextlib.contextmanager
def _naming(source: Any) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


@contextlib.contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[list[Line]]:
    """A file's lines. What is wrong with them is reported under its name."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than {MAX_CHARACTERS:,} characters")
    with _naming(path):
        yield _numbered(text.splitlines())


def _numbered(lines: Sequence[str]) -> list[Line]:
    """Without the spaces around each, and without the empty ones at both ends."""
    numbered = list(enumerate(map(str.strip, lines), 1))
    filled = [number for number, text in numbered if text]
    return numbered[filled[0] - 1 : filled[-1]] if filled else []


def _from_lines(lines: list[Line]) -> np.ndarray:
    if not lines:
        raise InputError("it is empty")
    width, rule = len(lines[0][1]), "the first row has"
    if re.match(r"type|height|width|map", lines[0][1], re.IGNORECASE):
        (height, width), lines, rule = _header(lines), lines[len(HEADER) :], "the header says"
        if len(lines) != height:
            raise InputError(f"the header says height {height}, but {len(lines)} rows follow")
    for number, text in lines:
        if odd := re.search(f"[^{FREE}{BLOCKED}]", text):
            raise InputError(
                f"line {number}, column {odd.start() + 1}: {odd[0]!r} is neither a free cell "
                f"({' '.join(FREE)}) nor an obstacle ({' '.join(BLOCKED)})"
            )
        if len(text) != width:
            raise InputError(f"line {number} has {len(text)} cells, but {rule} {width}")
    return np.isin([list(text) for _, text in lines], list(BLOCKED))


def _header(lines: list[Line]) -> tuple[int, int]:
    values = []
    for index, form in enumerate(HEADER):
        number, text = lines[min(index, len(lines) - 1)]
        words = text.lower().split()
        if words[:1] != form.split()[:1] or len(words) != len(form.split()):
            raise InputError(f"line {number} of the header must be `{form}`, not {text[:40]!r}")
        values.append(words[-1])
    return (
        checks.integer("height", values[1], 1, MAX_SIDE),
        checks.integer("width", values[2], 1, MAX_SIDE),
    )


def _from_array(source: Any) -> np.ndarray:
    try:
        array = np.asarray(source, np.float32)
    except TypeError, ValueError:
        raise InputError("give a path, or rows of equal length of text or of 0 and 1") from None
    if array.ndim != 2:
        raise InputError(f"an array must have rows and columns, not the shape {array.shape}")
    if (odd := array[(array != 0) & (array != 1)]).size:
        raise InputError(f"an array holds 0 for a free cell and 1 for an obstacle, not {odd[0]:g}")
    return array == 1


def _checked(blocked: np.ndarray) -> np.ndarray:
    if max(blocked.shape) > MAX_SIDE:
        rows, columns = blocked.shape
        raise InputError(f"it has {rows} rows of {columns} cells; the limit is {MAX_SIDE} of each")
    if blocked.all():
        raise InputError("it has no free cell")
    return blocked
