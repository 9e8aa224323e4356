"""Maps and scripted baselines against figures measured on the original simulator."""

import jax
import numpy as np
import pytest
from scipy import ndimage

import jaxswarm
from jaxswarm.envs.search import bitplanes, scenario

draw_maps = jax.jit(jax.vmap(scenario.sample, (None, 0)))


def assert_agrees(values, mean, error):
    values = values[~np.isnan(values)]
    assert (
        abs(values.mean() - mean) <= 3.5 * np.hypot(error, values.std() / len(values) ** 0.5) + 1e-4
    )


# density: (mean, standard error) of the free share, its reachable share, the shortest path
MAPS = {
    0.0: [(1, 0), (1, 0), (31.34, 0.29)],
    0.1: [(0.9004, 0.0002), (0.9957, 0.0014), (31.18, 0.29)],
    0.2: [(0.8004, 0.0003), (0.9553, 0.0044), (31.22, 0.31)],
    0.3: [(0.7007, 0.0003), (0.7476, 0.0088), (29.33, 0.43)],
    0.4: [(0.6009, 0.0003), (0.2087, 0.0066), (14.06, 0.41)],
}


@pytest.mark.parametrize("density", MAPS)
def test_maps(density):
    keys = jax.random.split(jax.random.key(0), 2000)
    drawn = jax.device_get(draw_maps(jaxswarm.make("search", density=density), keys))
    free, reachable = np.asarray(bitplanes.unpack(drawn.free)), []
    for cells, spawn, target in zip(free, drawn.spawn, drawn.target, strict=True):
        regions, _ = ndimage.label(cells)
        assert regions[*spawn] == regions[*target] > 0
        assert (spawn != target).any()
        reachable.append((regions == regions[*spawn]).sum() / cells.sum())
    measured = free.mean((1, 2)), np.array(reachable), drawn.shortest_path
    for values, expected in zip(measured, MAPS[density], strict=True):
        assert_agrees(values, *expected)
    corners, counts = np.unique(drawn.spawn, axis=0, return_counts=True)
    assert corners.tolist() == [[0, 0], [0, 31], [31, 0], [31, 31]]
    assert counts.min() > 430


@pytest.mark.slow
# (mean, standard error) of success, SPL, time to find and coverage over 500 episodes
@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("random", {}, [(0.152, 0.016), (0.056, 0.008), (66.4, 7.4), (0.226, 0.004)]),
        ("nearest", {}, [(1, 0.002), (0.760, 0.011), (50.2, 1.5), (0.534, 0.013)]),
        ("frontier", {}, [(1, 0.002), (0.856, 0.009), (40.8, 1.2), (0.544, 0.013)]),
        (
            "frontier",
            {"num_drones": 1},
            [(0.896, 0.014), (0.511, 0.015), (79.7, 2.6), (0.511, 0.013)],
        ),
        ("frontier", {"density": 0.3}, [(1, 0.002), (0.852, 0.008), (41.6, 1.5), (0.472, 0.015)]),
        (
            "frontier",
            {"fault_prob": 0.003},
            [(0.968, 0.008), (0.791, 0.012), (46.9, 1.7), (0.544, 0.013)],
        ),
        (
            "frontier",
            {"fault_prob": 0.01},
            [(0.818, 0.017), (0.644, 0.017), (49.5, 2.0), (0.496, 0.012)],
        ),
    ],
)
def test_baselines(name, settings, expected, optimised):
    env = jaxswarm.make("search", **settings)
    episodes = jaxswarm.evaluate(env, jaxswarm.load_policy(name, env), jax.random.key(0), 384)
    for metric, figures in zip(env.metrics, expected, strict=False):
        assert_agrees(episodes[metric], *figures)
