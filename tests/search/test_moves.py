"""The `moves` encoder and the routes beneath it, against plain arrays."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import jaxswarm
from jaxswarm.envs.search import bitplanes, wedges
from jaxswarm.envs.search.bitplanes import MOVES
from jaxswarm.envs.search.moves import moves
from jaxswarm.envs.search.observations import Obs
from jaxswarm.envs.search.routes import HORIZON, Routes

UP, DOWN, LEFT, RIGHT = range(4)
SIZE = 12
# Columns of `pairs`.
TO_NEAREST, REVEALS, TO_TARGET = 0, 8, 12
pack, unpack = jax.jit(bitplanes.pack), jax.jit(bitplanes.unpack)
encode = functools.partial(jax.jit(moves), jaxswarm.make("search", grid_size=SIZE))


def distances(free, cell):
    result, reached = np.full(free.shape, np.inf), np.zeros_like(free)
    reached[tuple(cell)] = free[tuple(cell)]
    for distance in range(HORIZON + 1):
        result[reached & np.isinf(result)] = distance
        reached = ndimage.binary_dilation(reached, mask=free)
    return result


def features(seen, obstacles, position, target=(-1, -1), spawn=(0, 0), number=0, wrecks=()):
    """Those of one drone in a team of three, with a vision radius of 1."""
    broken = np.full((3, 2), -1)
    broken[list(wrecks)] = 0
    cells = {
        "position": position,
        "target": target,
        "spawn": spawn,
        "trail": [spawn] * 4,
        "wrecks": broken,
        "others": np.full((3, 2), -1),
    }
    obs = Obs(
        seen=pack(seen),
        obstacles=pack(obstacles & seen),
        visits=np.zeros((3, 1, SIZE), np.uint32),
        context=np.array([1, 5, 3, number, 3], np.int16),
        **{name: np.array(cell, np.int8) for name, cell in cells.items()},
    )
    encoded = encode(jax.tree.map(lambda leaf: np.asarray(leaf)[None], obs))
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], encoded)


@pytest.mark.parametrize("size", [9, 70])
def test_routes_agree_with_breadth_first_search(size):
    rng = np.random.default_rng(1)
    free, cell = rng.random((size, size)) > 0.25, np.array([2, 3])
    free[:5, :5], free[2, 4] = True, False
    goals = free & (rng.random(free.shape) < 0.1) & (np.arange(size) > size // 2)

    @jax.jit
    def solve(free, goals):
        routes = Routes.from_cell(bitplanes.pack(free), cell)
        planes = routes.starts, routes.farther_than(np.int32(5))
        return *map(bitplanes.unpack, planes), routes.distance(bitplanes.pack(goals))

    starts, far, nearest = solve(free, goals)
    distance = distances(free, cell)
    assert size < 32 or distance[np.isfinite(distance)].max() == HORIZON
    for move, start in zip(MOVES, starts, strict=True):
        shortest = distances(free, cell + move) + 1 == distance
        assert_array_equal(start, shortest & np.isfinite(distance))
    assert_array_equal(far, free & (distance > 5))
    assert nearest == distance[goals].min()
    assert solve(free, np.zeros_like(free))[-1] > HORIZON


def test_wedges_split_the_grid_as_the_shares_do():
    spawn = np.array([0, SIZE - 1])
    planes = jax.jit(jax.vmap(lambda number: wedges.wedge((SIZE, SIZE), spawn, number, 3)))(
        np.arange(3)
    )
    owner = (np.asarray(wedges.shares((SIZE, SIZE), spawn)) * 3).astype(int)
    assert_array_equal(unpack(planes), owner == np.arange(3)[:, None, None])


def test_moves_lead_round_a_wall_and_a_sealed_pocket_counts_for_nothing():
    seen, obstacles = np.ones((SIZE, SIZE), bool), np.zeros((SIZE, SIZE), bool)
    obstacles[6, :-1] = True
    seen[8, 3] = False
    open_cell = features(seen, obstacles, (5, 3))
    assert_array_equal(open_cell.pairs[:, TO_NEAREST], np.arange(4) == RIGHT)
    assert_array_equal(open_cell.entity_mask, np.arange(4) != DOWN)
    known = features(seen, obstacles, (5, 3), target=(7, 3))
    assert_array_equal(known.pairs[:, TO_TARGET] > 0, np.arange(4) == RIGHT)
    assert not known.pairs[:, TO_NEAREST].any()

    obstacles[6, -1] = True
    sealed, finished = (features(each, obstacles, (5, 3)) for each in (seen, seen | True))
    assert_array_equal(sealed.entities, finished.entities)


def test_a_move_reveals_what_comes_into_sight():
    seen, obstacles = np.zeros((SIZE, SIZE), bool), np.zeros((SIZE, SIZE), bool)
    seen[4:7, :7], seen[3, 4] = True, True
    reveals = features(seen, obstacles, (5, 5)).pairs[:, REVEALS] * 3
    assert_allclose(reveals[[UP, DOWN, LEFT, RIGHT]], [2, 3, 0, 3], atol=1e-6)


def test_features_turn_with_the_grid():
    rng = np.random.default_rng(2)
    seen, obstacles = rng.random((2, SIZE, SIZE)) < [[[0.7]], [[0.2]]]
    seen[3:6, 6:9], obstacles[4, 7] = True, False
    plain = features(seen, obstacles, (4, 7))
    mirrored = features(seen[::-1], obstacles[::-1], (SIZE - 5, 7), spawn=(SIZE - 1, 0))
    assert_allclose(mirrored.entities[[DOWN, UP, LEFT, RIGHT]], plain.entities, atol=1e-6)
    assert_allclose(mirrored.vector, plain.vector, atol=1e-6)


def test_known_wrecks_leave_their_wedges_to_the_rest():
    seen, obstacles = np.tri(SIZE, dtype=bool), np.zeros((SIZE, SIZE), bool)
    first, last = (
        features(seen, obstacles, (8, 2), number=number, wrecks={0, 1, 2} - {number})
        for number in (0, 2)
    )
    assert_array_equal(first.entities, last.entities)
    assert (features(seen, obstacles, (8, 2), number=2).pairs != last.pairs).any()
