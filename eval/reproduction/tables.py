"""Each task's Markdown tables, by the names that its text in `text/` uses."""

from collections.abc import Callable, Sequence

from eval.reproduction import findings, markdown, published
from eval.reproduction.markdown import UNITS, code, figure
from eval.reproduction.measuring import MAPS, OURS, SCRIPTS
from eval.reproduction.planners import EPISODES as PLANNER_EPISODES
from eval.reproduction.points import GRIDS, POINTS, POOLED, REFERENCE, SWEEPS, SYMBOLS, label
from jaxswarm.evaluation.table import Point, Row, Table, distinct

NAVIGATION_METHODS = (
    *(OURS, published.OFFLINE, "online_ppo", published.ONLINE, "dqn", published.DQN),
    *("mcts", published.MCTS, "hybrid", "optimal", "paths", "heuristic"),
)


def mean(row: Row | None, metric: str) -> str:
    return figure(metric, row.metrics.get(metric)) if row else ""


def lead(row: Row | None, metric: str) -> str:
    """Our policy minus the row's; bold where the row's wins."""
    text = figure(metric, findings.lead(row, metric), signed=True) if row else ""
    return f"**{text}**" if row and findings.wins(row, metric) else text


def name(table: Table, row: Row) -> str:
    if row.policy.startswith("published"):
        return f"*P{row.policy[1:]}*"
    stored = row.policy in PLANNER_EPISODES and table.about[row.task]["planners"]["stored"]
    return f"`{row.policy}`" + " †" * stored


def _by_policy(
    table: Table,
    task: str,
    points: Sequence[Point],
    policies: Sequence[str],
    metrics: Sequence[str],
) -> str:
    """A line for each policy at each point, with the paired difference in the first metric."""
    first, *others = metrics
    lines = []
    for point in points:
        for index, row in enumerate(filter(None, (table.find(task, point, p) for p in policies))):
            start = ["" if index else label(task, point), name(table, row), f"{row.episodes:,}"]
            lines.append(
                [*start, mean(row, first), lead(row, first), *(mean(row, m) for m in others)]
            )
    titles = [UNITS[metric].title for metric in metrics]
    header = ["Point", "Policy", "Episodes", titles[0], f"`{OURS}` minus it", *titles[1:]]
    return markdown.table(header, lines)


def _by_point(table: Table, points: dict[str, Point], source: str, metric: str) -> str:
    """A line for each point of `search`, with the source, our policy and the best script."""
    script, lines = SCRIPTS["search"][0], []
    for title, point in points.items():
        rows = [table.find("search", point, policy) for policy in (source, OURS, script)]
        count = f"{rows[-1].episodes:,}" if rows[-1] else ""
        lines.append([title, *(mean(row, metric) for row in rows), lead(rows[-1], metric), count])
    header = [UNITS[metric].title, "Published", f"`{OURS}`", f"`{script}`"]
    return markdown.table([*header, "Difference", "Script's episodes"], lines)


def _titled(points: Sequence[Point], *axes: str) -> dict[str, Point]:
    def title(point: Point) -> str:
        parts = [f"{SYMBOLS[axis]} = {point[axis]}" for axis in axes]
        return ", ".join(parts + ["auto-nav"] * point["auto_nav"])

    return {title(point): point for point in points}


def _survivors(table: Table) -> str:
    policies, lines = (OURS, SCRIPTS["search"][0]), []
    for lost in range(REFERENCE["num_drones"]):
        place = POOLED | {"drones_lost": lost}
        line = [label("search", place), mean(table.find("search", place, published.DQN), "success")]
        for row in (table.find("search", place, policy) for policy in policies):
            line += [mean(row, "success"), f"{row.episodes if row else 0:,}"]
        lines.append(line)
    header = [title for policy in policies for title in (f"`{policy}`", "Episodes")]
    return markdown.table([UNITS["success"].title, "Published", *header], lines)


def _maps(table: Table) -> str:
    metrics = "free", "reachable", "shortest_path"
    header = [title for metric in metrics for title in (UNITS[metric].title, "Published")]
    lines = [
        [title]
        + [mean(table.find("search", point, p), m) for m in metrics for p in (MAPS, published.MAPS)]
        for title, point in _titled(SWEEPS["density"], "density").items()
    ]
    return markdown.table(["Density", *header], lines)


def search(table: Table) -> dict[str, str]:
    swept: dict[str, Point] = {}
    for sweep, points in SWEEPS.items():
        swept |= _titled(points, sweep if sweep in SYMBOLS else "fault_prob")
    policies = published.DQN, OURS, *SCRIPTS["search"]
    scores, rest = (
        ("spl", "success", "time_to_find"),
        ("coverage", "collisions", "revisits", "overlap"),
    )
    grids = (_titled(points, *axes[::-1]) for axes, points in GRIDS.items())
    faults = _titled(SWEEPS["fault_prob"], "fault_prob")
    return {metric: _by_point(table, swept, published.DQN, metric) for metric in scores} | {
        "reference": _by_policy(table, "search", [REFERENCE], policies, scores),
        "habits": _by_policy(table, "search", [REFERENCE], policies, ("episode_return", *rest)),
        "grids": "\n\n".join(_by_point(table, grid, published.GRID, "success") for grid in grids),
        "drones_lost": _by_point(table, faults, published.DQN, "drones_lost"),
        "survivors": _survivors(table),
        "maps": _maps(table),
    }


def navigation(table: Table) -> dict[str, str]:
    origin, lines = table.about["navigation"]["planners"], []
    for point in POINTS["navigation"]:
        team, ours = str(point["num_drones"]), table.row("navigation", point, OURS)
        best = origin["optima"].get(team, published.BEST_KNOWN)
        found = ours.metrics["discounted_return"]
        shares = (100 * (x or 0) / best for x in (found.mean, found.low, found.high))
        share = "{:.1f}% [{:.1f}, {:.1f}]".format(*shares)
        kind = f"{best:.3f}, exact" if team in origin["optima"] else f"{best}, best known"
        lines.append([label("navigation", point), kind, mean(ours, "discounted_return"), share])

    def budget(method: str) -> str:
        counts = [each[method] for each in origin["budgets"].values()]
        return " to ".join(distinct([f"{min(counts):,}", f"{max(counts):,}"]))

    metrics = "discounted_return", "success", "length", "return_if_success", "length_if_success"
    made = "Rows marked † are stored in the package. They were made by"
    if not origin["stored"]:
        made = "The rows of `optimal`, `dqn` and the planners were computed anew, by"
    return {
        "optimum": markdown.table(["Point", "Optimum", f"`{OURS}`", "Share of it"], lines),
        "methods": _by_policy(
            table, "navigation", POINTS["navigation"], NAVIGATION_METHODS, metrics
        ),
        "stored": f"{made} {code(origin['command'])}, with {software(origin['versions'])}.",
    } | {method: budget(method) for method in ("online_ppo", "mcts", "hybrid")}


def defense(table: Table) -> dict[str, str]:
    policies = [OURS, published.PPO, "assignment"]
    policies += ["classic", published.CLASSIC, "random", published.RANDOM]
    metrics = "damage", "tracking", "utilization"
    return {"scores": _by_policy(table, "defense", POINTS["defense"], policies, metrics)}


def recharge(table: Table) -> dict[str, str]:
    policies = OURS, *SCRIPTS["recharge"]
    metrics = "client_survival", "task_return", "delivered", "cycles", "idle_fraction"
    return {"scores": _by_policy(table, "recharge", POINTS["recharge"], policies, metrics)}


def software(versions: dict[str, str]) -> str:
    found = (
        f"{title} {versions[title.lower()]}" for title in ("Python", "jaxswarm", "JAX", "Flax")
    )
    return f"{', '.join(found)}, on {code(versions['devices'][0])}"


TABLES: dict[str, Callable[[Table], dict[str, str]]] = {
    "search": search,
    "navigation": navigation,
    "defense": defense,
    "recharge": recharge,
}
