"""The drones' paths to their goals: on a plane if all stay on one level, or else in 3D."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from jaxswarm.colours import colour
from jaxswarm.envs import sketching
from jaxswarm.envs.contract import DrawStep, Episode
from jaxswarm.envs.navigation import rules
from jaxswarm.envs.sketching import DARK, LOST, marker, plot

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation

DRONE = marker("o", colour(0), 12)
START = marker("o", colour(0), 5)
GOAL = marker("s", colour(0), 15, markerfacecolor="none", markeredgewidth=2)
OBSTACLE = marker("s", DARK, 10)
LEGEND = {
    "drone": DRONE,
    "start": START,
    "goal": {**GOAL, "markersize": 10},
    "obstacle": OBSTACLE,
    "collision": LOST,
}


def draw(env: "Navigation", figure: SubFigure, episode: Episode) -> DrawStep:
    scenario = env.scenario_of(episode.states[0])
    cells = [scenario.start_cells, scenario.goal_cells, *(s.cell for s in episode.states)]
    points = np.stack(np.unravel_index(np.array(cells), scenario.grid_size), -1)
    blocked, level = np.asarray(scenario.clearance) == 0, points[0, 0, 2]
    if scenario.change_altitude or (points[..., 2] != level).any():
        axes = _space(figure, blocked)
    else:
        axes, points = _plane(figure, blocked[..., level]), points[..., :2]
    starts, goals, positions = points[0], points[1], points[2:]
    for drone in range(env.num_agents):
        plot(axes, starts[drone], START, color=colour(drone))
        plot(axes, goals[drone], GOAL, color=colour(drone))
    for name, size in zip("xyz", blocked.shape[: points.shape[-1]], strict=False):
        axes.set(**{f"{name}label": f"{name} (cells)", f"{name}lim": (-0.5, size - 0.5)})
        getattr(axes, f"{name}axis").set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    if env.layouts and not scenario.change_altitude:
        axes.invert_yaxis()  # As in a map's file.
    sketching.legend(figure, LEGEND)

    def draw_step(time: int) -> None:
        state = episode.states[time]
        sketching.paths(axes, positions[: time + 1])
        sketching.agents(axes, positions[time], np.ones(env.num_agents, bool), DRONE)
        if state.collided:
            crashed = (state.cell[:, None] == state.cell).sum(0) > 1
            if time:  # Only a bounce keeps a flying drone in its cell.
                before = episode.states[time - 1].cell
                crashed |= ~state.reached & (state.cell == before)
                crashed |= rules.swaps(scenario, before, state.cell, state.cell[:, None])[:, 0]
            plot(axes, positions[time, crashed], LOST)

    return draw_step


def _plane(figure: SubFigure, blocked: np.ndarray) -> Axes:
    axes = figure.add_subplot()
    axes.imshow(blocked.T, cmap=ListedColormap(["white", DARK]), vmin=0, vmax=1, origin="lower")
    return axes


def _space(figure: SubFigure, blocked: np.ndarray) -> Axes:
    axes = figure.add_subplot(projection="3d")
    axes.set_box_aspect(np.maximum(blocked.shape, max(blocked.shape) / 3), zoom=0.85)
    plot(axes, np.argwhere(blocked), OBSTACLE, markersize=120 / max(blocked.shape), alpha=0.6)
    return axes
