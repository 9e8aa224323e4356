"""Where the sources measured: each point is the keywords of `make`."""

from typing import Any

from jaxswarm.evaluation.table import Point, distinct

REFERENCE: Point = {
    "num_drones": 3,
    "vision_radius": 3,
    "comm_range": 5,
    "density": 0.2,
    "max_rounds": 200,
    "fault_prob": 0,
    "auto_nav": False,
}
SYMBOLS = {
    "num_drones": "N",
    "vision_radius": "v",
    "comm_range": "c",
    "density": "ρ",
    "max_rounds": "T",
    "fault_prob": "f",
}
AXIS_VALUES: dict[str, tuple[float, ...]] = {
    "num_drones": (1, 2, 3, 4, 5, 6),
    "vision_radius": (1, 2, 3, 4, 5, 6, 7, 8),
    "comm_range": (0, 2, 4, 6, 8, 10, 12, 14, 16),
    "density": (0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4),
    "max_rounds": (50, 100, 150, 200, 300),
    "fault_prob": (0, 0.001, 0.002, 0.003, 0.005, 0.01),
}


def search(**changes: Any) -> Point:
    return REFERENCE | changes


# A sweep's name -> its points. Each moves one setting; "auto_nav" moves the fault rate.
SWEEPS = {axis: [search(**{axis: x}) for x in values] for axis, values in AXIS_VALUES.items()}
SWEEPS["auto_nav"] = [point | {"auto_nav": True} for point in SWEEPS["fault_prob"]]
# The two settings of a grid -> its points, the first setting moving fastest.
GRIDS = {
    ("comm_range", "num_drones"): [
        search(comm_range=c, num_drones=n) for n in (1, 2, 3, 4) for c in (2, 5, 8, 12)
    ],
    ("density", "vision_radius"): [
        search(density=d, vision_radius=v) for v in (1, 2, 4, 6) for d in (0.1, 0.2, 0.3, 0.4)
    ],
}
SEARCH_HEADLINES = [
    REFERENCE,
    search(num_drones=1),
    search(density=0.3),
    search(fault_prob=0.003),
    search(fault_prob=0.01),
]
# No setting: episodes pooled over the fault rates, which are then split by the drones lost.
POOLED: Point = {"fault_prob": "pooled"}

POINTS: dict[str, list[Point]] = {
    "search": distinct(
        point for group in ([REFERENCE], *SWEEPS.values(), *GRIDS.values()) for point in group
    ),
    "navigation": [{"num_drones": team} for team in (1, 2, 3, 4)],
    "defense": [{"observation": mode} for mode in ("published", "noisy")],
    "recharge": [
        {"num_chargers": n, "num_clients": m} for n, m in ((1, 1), (2, 4), (4, 12), (8, 32))
    ],
}


def label(task: str, place: Point) -> str:
    """A short name, such as "N = 1"; in `search`, of what differs from the reference point."""
    if task == "defense":
        return f"{place['observation']} mode"
    if task == "recharge":
        return f"{place['num_chargers']} × {place['num_clients']}"
    if task == "navigation":
        return f"N = {place['num_drones']}"
    if "drones_lost" in place:
        return f"{REFERENCE['num_drones'] - place['drones_lost']} surviving"
    parts = [f"{SYMBOLS[n]} = {place[n]}" for n in SYMBOLS if place[n] != REFERENCE[n]]
    return ", ".join(parts + ["auto-nav"] * place["auto_nav"]) or "reference"
