"""The arena from above with its transfers, and below it the batteries over time."""

from typing import TYPE_CHECKING

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from jaxswarm.colours import BLACK, YELLOW, colour
from jaxswarm.envs import sketching
from jaxswarm.envs.contract import DrawStep, Episode
from jaxswarm.envs.sketching import GREY, LIGHT, LOST, marker, plot

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

TRAIL_STEPS = 12  # How far back a charger's path is drawn.
ROUNDING = 1e-6  # A battery that gains less than this was given nothing.
LANE = 0.85  # The height of a full battery, in rows of the chart.
CLIENT = marker("o", colour(0), 11)
CHARGER = marker("^", BLACK, 8, zorder=4.5)
NOW = marker("o", BLACK, 3)
TRAIL = {"color": GREY, "linewidth": 1}
TRANSFER = marker("o", YELLOW, 22, markeredgewidth=0, zorder=1)
LEGEND = {
    "client": CLIENT,
    "charger": CHARGER,
    "transfer": {**TRANSFER, "markersize": 11},
    "base": marker("o", LIGHT, 11),
    "lost": LOST,
}


def draw(env: "Recharge", figure: SubFigure, episode: Episode) -> DrawStep:
    states = jax.tree.map(lambda *leaves: np.array(leaves), *episode.states)  # [time, ...] each
    chargers, clients = states.chargers, states.clients
    gains = np.diff(clients.battery, axis=0, prepend=np.nan) + clients.drain
    served = clients.alive & (gains > ROUNDING)
    batteries = _lanes(states.time, clients.battery)
    stores = _lanes(states.time, chargers.energy / float(env.capacity))

    arena, client_chart, charger_chart = figure.subplots(3, height_ratios=(4, 1.7, 0.85))
    _arena(arena, env)
    _chart(client_chart, env, env.num_clients, "battery of\nclient")
    _chart(charger_chart, env, env.num_chargers, "energy of\ncharger")
    client_chart.tick_params(labelbottom=False)
    charger_chart.set_xlabel("step (each row runs from empty to full)")
    sketching.legend(figure, LEGEND)

    def draw_step(time: int) -> None:
        flown = chargers.position[max(time - TRAIL_STEPS, 0) : time + 1, :, :2]
        here, alive = clients.position[time, :, :2], clients.alive[time]
        plot(arena, here[served[time]], TRANSFER)
        sketching.lines(arena, flown, TRAIL)
        sketching.agents(arena, here, alive, CLIENT)
        plot(arena, flown[-1, chargers.alive[time]], CHARGER)
        plot(arena, np.vstack([here[~alive], flown[-1, ~chargers.alive[time]]]), LOST)

        past = slice(time + 1)
        plot(client_chart, batteries[past][served[past]], TRANSFER, markersize=5)
        sketching.paths(client_chart, batteries[past])
        plot(client_chart, batteries[time], NOW)
        sketching.lines(charger_chart, stores[past], TRAIL | {"color": BLACK})
        plot(charger_chart, stores[time], NOW)

    return draw_step


def _lanes(times: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Points [time, row, xy] that put each column of `shares`, 0 to 1, in a row of its own."""
    heights = np.arange(shares.shape[1]) - 0.5 + LANE * shares
    return np.stack(np.broadcast_arrays(times[:, None], heights), -1)


def _chart(axes: Axes, env: "Recharge", num_rows: int, label: str) -> None:
    axes.set(xlim=(0, int(env.max_steps)), ylim=(-0.6, num_rows - 0.5), ylabel=label)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.hlines(np.arange(num_rows) - 0.5, *axes.get_xlim(), color=LIGHT, linewidth=0.8)


def _arena(axes: Axes, env: "Recharge") -> None:
    edges = np.array([-1.06, 1.06]) * float(env.arena)  # With room for the marks at a wall.
    axes.set(xlim=edges, ylim=edges, xticks=(), yticks=(), aspect="equal", ylabel="from above")
    axes.add_patch(Circle((0, 0), float(env.base_radius), color=LIGHT))
