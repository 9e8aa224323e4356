"""The sources' own figures, as rows of the table of results. Each task's page names its source."""

from collections.abc import Iterator

import numpy as np

from eval.reproduction.points import GRIDS, POOLED, REFERENCE, SWEEPS
from jaxswarm.evaluation.intervals import Estimate, Z, wilson
from jaxswarm.evaluation.table import Point, Row

DQN, GRID, MAPS = "published DQN", "published DQN (grid)", "published maps"
PPO, CLASSIC, RANDOM = "published PPO", "published classic", "published random"
OFFLINE, ONLINE, MCTS = "published PPO-offline", "published PPO-online", "published MCTS"

# Four drones on `navigation` have no known optimum. This is the mean of 200,000 episodes that
# were greedy in a sum of the exact values of each drone and each pair. It is not recomputed.
BEST_KNOWN = 267.2

# Success in percent, SPL and time to find, at each point of a sweep.
_SWEEPS = {
    "num_drones": (
        (79.0, 95.0, 97.6, 97.6, 98.8, 99.0),
        (0.452, 0.620, 0.715, 0.753, 0.800, 0.812),
        (78.3, 64.7, 53.9, 47.8, 43.7, 42.4),
    ),
    "vision_radius": (
        (80.2, 95.8, 97.6, 96.6, 96.8, 96.6, 96.4, 95.6),
        (0.428, 0.632, 0.715, 0.765, 0.797, 0.812, 0.795, 0.789),
        (80.3, 61.8, 53.9, 45.7, 43.7, 41.2, 44.1, 43.8),
    ),
    "comm_range": (
        (95.6, 96.8, 97.2, 97.4, 97.8, 97.8, 98.0, 98.2, 98.8),
        (0.635, 0.664, 0.694, 0.725, 0.720, 0.744, 0.743, 0.753, 0.752),
        (61.6, 59.7, 54.4, 52.1, 52.9, 49.3, 50.1, 49.1, 49.3),
    ),
    "density": (
        (99.2, 99.0, 98.6, 97.6, 94.2, 83.6, 80.0, 86.0),
        (0.787, 0.770, 0.735, 0.715, 0.671, 0.621, 0.651, 0.775),
        (45.7, 46.2, 51.3, 53.9, 54.9, 53.7, 38.0, 17.6),
    ),
    "max_rounds": (
        (55.4, 85.0, 93.2, 97.6, 98.8),
        (0.497, 0.678, 0.704, 0.715, 0.718),
        (26.7, 41.4, 48.3, 53.9, 55.8),
    ),
    "fault_prob": (
        (97.6, 96.0, 93.6, 91.0, 85.4, 72.6),
        (0.715, 0.695, 0.682, 0.666, 0.631, 0.536),
        (53.9, 54.6, 53.6, 53.2, 51.5, 50.0),
    ),
    "auto_nav": (
        (98.8, 97.6, 95.4, 93.2, 87.4, 74.2),
        (0.733, 0.715, 0.703, 0.686, 0.651, 0.554),
        (52.6, 53.5, 52.8, 52.8, 50.8, 49.0),
    ),
}
_AT_REFERENCE = {
    "coverage": 0.534,
    "episode_return": 149.2,
    "collisions": 4.43,
    "revisits": 3.37,
    "overlap": 0.198,
}
_DRONES_LOST = (0, 0.16, 0.30, 0.48, 0.78, 1.37)  # over the fault rates
_SUCCESS_BY_LOST = (98.7, 92.5, 65.9)
_GRID_SUCCESS = {
    ("comm_range", "num_drones"): (
        (77.7, 77.0, 75.0, 75.7),
        (91.7, 95.7, 93.0, 94.7),
        (96.3, 97.3, 97.7, 98.7),
        (97.3, 97.7, 98.3, 99.7),
    ),
    ("density", "vision_radius"): (
        (82.7, 80.0, 69.3, 86.7),
        (97.3, 95.7, 80.3, 87.0),
        (100, 96.7, 79.0, 79.0),
        (100, 96.7, 76.3, 78.0),
    ),
}
_MAPS = {  # over the densities
    "free": (1, 0.901, 0.851, 0.801, 0.751, 0.701, 0.652, 0.602),
    "reachable": (1, 0.996, 0.987, 0.962, 0.883, 0.748, 0.534, 0.229),
    "shortest_path": (31.1, 30.5, 31.6, 31.2, 30.3, 30.4, 26.1, 15.1),
}

# For each team: success in percent, return and steps; and the episodes that those two average.
_ALL, _SUCCESSES = ("discounted_return", "length"), ("return_if_success", "length_if_success")
_NAVIGATION = {
    OFFLINE: (
        ((100, 72.6, 10.7), (90, 124.3, 11.7), (90, 159.5, 17.8), (70, 147.9, 19.7)),
        _ALL,
    ),
    ONLINE: (
        ((66.7, 62.7, 14.9), (63.3, 91.8, 25.8), (26.7, 111.2, 33.6), (20, 74.0, 55.7)),
        _SUCCESSES,
    ),
    DQN: (((100, 67.4, 12.9),), _ALL),
    MCTS: (
        ((93.3, 65.3, 13.8), (83.3, 38.8, 44.7), (73.3, 123.5, 30.2), (50, 128.7, 36.5)),
        _SUCCESSES,
    ),
}
# From the source's report: MCTS over all episodes. The return, its 95% margin, and the steps.
_MCTS_ALL = ((57.6, 10.6, 14.1), (19.0, 24.0, 48.1), (71.1, 36.3, 28.7), (16.6, 46.1, 34.1))

# The mean and the standard deviation of damage, tracking and utilization.
_DEFENSE = {
    PPO: ((41.30, 12.89), (0.6559, 0.0597), (0.6279, 0.0390)),
    CLASSIC: ((50.34, 13.01), (0.5287, 0.0590), (0.5435, 0.0416)),
    RANDOM: ((88.34, 8.19), (0.0617, 0.0086), (0.1804, 0.0218)),
}


def rows() -> list[Row]:
    return [*_search_sweeps(), *_search_rest(), *_navigation(), *_defense()]


def _search_sweeps() -> Iterator[Row]:
    def figures(point: Point, success: float, spl: float, time: float) -> dict[str, Estimate]:
        means = {"spl": spl, "time_to_find": time} | (_AT_REFERENCE if point == REFERENCE else {})
        if point in SWEEPS["fault_prob"]:
            means["drones_lost"] = _DRONES_LOST[SWEEPS["fault_prob"].index(point)]
        return {"success": _share(success, 500)} | {n: _mean(x, 500) for n, x in means.items()}

    for sweep, columns in _SWEEPS.items():
        for point, *values in zip(SWEEPS[sweep], *columns, strict=True):
            if point != REFERENCE or sweep == "num_drones":  # Five sweeps pass through it.
                yield Row("search", point, DQN, 500, figures(point, *values))


def _search_rest() -> Iterator[Row]:
    for axes, lines in _GRID_SUCCESS.items():
        for point, success in zip(GRIDS[axes], np.ravel(lines), strict=True):
            yield Row("search", point, GRID, 300, {"success": _share(success, 300)})
    for lost, success in enumerate(_SUCCESS_BY_LOST):  # The source gives no counts.
        figures = {"success": _mean(success / 100, 0)}
        yield Row("search", POOLED, DQN, 0, figures, among={"drones_lost": lost})
    for index, point in enumerate(SWEEPS["density"]):
        figures = {name: _mean(values[index], 500) for name, values in _MAPS.items()}
        yield Row("search", point, MAPS, 500, figures)


def _navigation() -> Iterator[Row]:
    for method, (teams, names) in _NAVIGATION.items():
        for team, (success, *means) in enumerate(teams, 1):
            figures = {"success": _share(success, 30)}
            figures |= {name: _mean(x, 30) for name, x in zip(names, means, strict=True)}
            if method == MCTS:
                mean, margin, steps = _MCTS_ALL[team - 1]
                figures |= {
                    "discounted_return": _mean(mean, 30, margin),
                    "length": _mean(steps, 30),
                }
            yield Row("navigation", {"num_drones": team}, method, 30, figures)


def _defense() -> Iterator[Row]:
    for policy, columns in _DEFENSE.items():
        pairs = zip(("damage", "tracking", "utilization"), columns, strict=True)
        figures = {name: _mean(mean, 500, Z * sd / 500**0.5) for name, (mean, sd) in pairs}
        yield Row("defense", {"observation": "published"}, policy, 500, figures)


def _share(percent: float, count: int) -> Estimate:
    return wilson(np.arange(count) < round(percent / 100 * count))


def _mean(mean: float, count: int, margin: float | None = None) -> Estimate:
    if margin is None:
        return Estimate(mean, None, None, count)
    return Estimate(mean, mean - margin, mean + margin, count)
