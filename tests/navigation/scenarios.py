"""Scenarios that the navigation tests share."""

import pytest
from locations import THIRD_PARTY

import jaxswarm


def benchmark_mapping(num_drones=2, **changes):
    return jaxswarm.make("navigation", num_drones=num_drones).settings()["scenario"] | changes


def custom(starts, goals, obstacles=(), **changes):
    """The benchmark's grid and rewards with another team."""
    cells = {"start_positions": starts, "goal_positions": goals, "obstacle_cells": obstacles}
    return jaxswarm.make("navigation", scenario=benchmark_mapping(**cells, **changes))


def public(name):
    """One of the public scenario files, which the project does not ship."""
    path = THIRD_PARTY / "navigation" / "scenarios" / f"{name}.yaml"
    if not path.exists():
        pytest.skip(f"{path.name} is not here")
    return jaxswarm.make("navigation", scenario=path)
