"""Zones, tracks and assignments from above, and below them the priority of each drone."""

from typing import TYPE_CHECKING

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from jaxswarm.colours import BLACK, BLUE, GREEN, ORANGE, SKY, VERMILION
from jaxswarm.envs import sketching
from jaxswarm.envs.contract import DrawStep, Episode
from jaxswarm.envs.defense import advice, rules
from jaxswarm.envs.sketching import GREY, marker, plot

if TYPE_CHECKING:
    from jaxswarm.envs.defense.env import Defense

TRACK_STEPS = 12  # How far back a track is drawn.
TRACK = {"color": SKY, "linewidth": 1}
EFFECTOR = marker("^", BLACK, 8, zorder=4)
LOCKED = {"color": ORANGE, "linewidth": 1.5}
TURNING = LOCKED | {"linestyle": ":"}
STOPPED = marker("x", GREY, 4)
ARRIVED = marker("D", VERMILION, 4)
LEGEND = {
    "drone, by priority": marker("o", BLUE, 5),
    "track": TRACK,
    "stopped": STOPPED,
    "arrived": ARRIVED,
    "locked on": LOCKED,
    "turning": TURNING,
    "effector": EFFECTOR,
    "zone, with value": marker("o", GREEN, 10, alpha=0.25),
}

_priorities = jax.jit(advice.priorities)


def draw(env: "Defense", figure: SubFigure, episode: Episode) -> DrawStep:
    tracks = np.array([state.tracks.position[:2].T for state in episode.states])
    sites = np.asarray(env.effectors)[:, :2]
    ranks = advice.ranks(episode.policy)
    places = figure.add_gridspec(1 + ranks, height_ratios=(7, 1)[: 1 + ranks])
    field = _field(figure.add_subplot(places[0]), env)
    plot(field, sites, EFFECTOR)
    bars = _bars(figure.add_subplot(places[1]), env.num_slots) if ranks else None
    sketching.legend(figure, LEGEND)

    def draw_step(time: int) -> None:
        state = episode.states[time]
        here, active, effectors = tracks[time], state.status == rules.ACTIVE, state.effectors
        sketching.lines(field, tracks[max(time - TRACK_STEPS, 0) : time + 1, active], TRACK)
        # A stopped drone's last detection stays put, while its filtered track drifts for a while.
        plot(field, state.tracks.detections[-1][:2].T[state.status == rules.STOPPED], STOPPED)
        plot(field, state.swarm.paths.goal[:2].T[state.status == rules.ARRIVED], ARRIVED)
        pairs = np.stack([sites, here[effectors.target]])
        engaged = (effectors.target != rules.NO_TARGET) & active[effectors.target]
        sketching.lines(field, pairs[:, engaged & effectors.locked], LOCKED)
        sketching.lines(field, pairs[:, engaged & ~effectors.locked], TURNING)
        shares = np.zeros(env.num_slots)
        if bars:
            ts, memory = episode.steps[time], episode.memories[time]
            shares = np.asarray(_priorities(episode.policy, memory, ts.obs, ts.action_mask))
            bars.stairs(shares, np.arange(env.num_slots + 1) - 0.5, fill=True, color=BLUE)
        x, y = here[active].T
        field.scatter(x, y, s=12 + 250 * shares[active], c=BLUE, linewidths=0, zorder=3)

    return draw_step


def _field(axes: Axes, env: "Defense") -> Axes:
    for x, y, radius, value in np.asarray(env.zones):
        axes.add_patch(Circle((x, y), radius, color=GREEN, alpha=0.25, linewidth=0))
        axes.text(x, y, f"{value:g}", ha="center", va="center", fontsize="small")
    for box in (env.start_box, env.via_box, env.stray_box):
        axes.update_datalim(np.asarray(box)[:2].T)
    axes.margins(0.03)
    axes.set(aspect="equal", xticks=(), yticks=(), ylabel="from above")
    return axes


def _bars(axes: Axes, num_slots: int) -> Axes:
    axes.set(xlim=(-0.5, num_slots - 0.5), ylim=(0, 1), xlabel="drone", ylabel="priority")
    # A square-root scale, since most of the shares are small.
    axes.set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
    axes.set_yticks([0, 0.25, 1], ["0", "0.25", "1"])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    return axes
