"""The true map with paths, radio links and wrecks, and beside it what each drone believes."""

import math
from typing import TYPE_CHECKING

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import SubFigure

from jaxswarm.colours import BLACK, VERMILION, colour
from jaxswarm.envs import sketching
from jaxswarm.envs.contract import DrawStep, Episode
from jaxswarm.envs.search import bitplanes
from jaxswarm.envs.sketching import DARK, GREY, LIGHT, LOST, marker, plot

if TYPE_CHECKING:
    from jaxswarm.envs.search.env import Search

DRONE = marker("o", colour(0), 10)
TARGET = marker("*", VERMILION, 15, markeredgecolor=BLACK, markeredgewidth=0.6, zorder=3)
LINK = {"color": BLACK, "linestyle": ":", "linewidth": 1.8}
LEGEND = {
    "drone": DRONE,
    "target": TARGET,
    "radio link": LINK,
    "wreck": LOST,
    "seen": marker("s", "white", markeredgecolor=GREY),
    "unseen": marker("s", LIGHT),
    "obstacle, seen": marker("s", DARK),
    "obstacle, unseen": marker("s", GREY),
}
# uint8[seen, free, rgba]
SHADES = np.reshape(255 * to_rgba_array([GREY, LIGHT, DARK, "white"]), (2, 2, 4)).astype(np.uint8)

_unpack = jax.jit(bitplanes.unpack)


def draw(env: "Search", figure: SubFigure, episode: Episode) -> DrawStep:
    scenario = episode.states[0].scenario
    free, drones = np.asarray(_unpack(scenario.free), int), np.arange(scenario.team_size)
    positions = np.array([state.position[drones, ::-1] for state in episode.states])  # (x, y)
    target = scenario.target[::-1]

    num_columns = math.ceil(math.sqrt(len(drones) / 3))
    halves = figure.add_gridspec(1, 2, width_ratios=(3.5, 1 if num_columns == 1 else 2))
    places = halves[1].subgridspec(math.ceil(len(drones) / num_columns), num_columns)
    world = _map(figure.add_subplot(halves[0]), env.shape, "true map")
    about = {1: "belief of {}", 2: "belief {}"}.get(num_columns, "{}")
    beliefs = [_map(figure.add_subplot(places[i]), env.shape, about.format(i)) for i in drones]
    sketching.legend(figure, LEGEND)

    def draw_step(time: int) -> None:
        state = episode.states[time]
        here, alive = positions[time], state.alive[drones]
        seen = np.asarray(_unpack(state.beliefs.seen), int)[drones]
        world.imshow(SHADES[seen.max(0), free], interpolation="nearest")
        sketching.paths(world, positions[: time + 1])
        in_range = np.abs(here[:, None] - here).sum(-1) <= scenario.comm_range
        links = np.argwhere(np.triu(in_range & alive & alive[:, None], 1))
        sketching.lines(world, here[links.T], LINK)
        plot(world, target, TARGET)
        plot(world, here[~alive], LOST)
        sketching.agents(world, here, alive, DRONE)
        for drone, axes in enumerate(beliefs):
            axes.imshow(SHADES[seen[drone], free | 1 - seen[drone]], interpolation="nearest")
            if seen[drone][tuple(scenario.target)]:
                plot(axes, target, TARGET, markersize=10)
            plot(axes, here[state.beliefs.broken[drone] >> drones & 1 == 1], LOST, markersize=7)
            style = DRONE if alive[drone] else LOST
            plot(axes, here[drone], style, color=colour(drone), markersize=6)

    return draw_step


def _map(axes: Axes, shape: tuple[int, ...], title: str) -> Axes:
    rows, columns = shape  # With half a cell of margin, for the marks in the corners.
    axes.set(xlim=(-1, columns), ylim=(rows, -1), xticks=(), yticks=(), aspect="equal")
    axes.spines[:].set_color(GREY)
    axes.set_title(title, fontsize="small", pad=2)
    return axes
