"""What the table of results says: who wins where, and which published scores we miss."""

from collections.abc import Iterator

from eval.reproduction import published
from eval.reproduction.measuring import OURS, SCRIPTS
from jaxswarm.evaluation.intervals import Estimate
from jaxswarm.evaluation.table import Point, Row, Table

# The metrics that rank policies, the headline first: 1 if more is better, -1 if less.
SCORES = {
    "search": {"success": 1, "spl": 1},
    "navigation": {"discounted_return": 1, "success": 1},
    "defense": {"damage": -1},
    "recharge": {"client_survival": 1, "task_return": 1},
}
# A source's method -> ours of that kind.
COUNTERPARTS = {
    "search": {published.DQN: OURS, published.GRID: OURS},
    "navigation": {
        published.OFFLINE: OURS,
        published.ONLINE: "online_ppo",
        published.DQN: "dqn",
        published.MCTS: "mcts",
    },
    "defense": {published.PPO: OURS},
    "recharge": {},
}


def lead(row: Row, metric: str) -> Estimate | None:
    """Our policy minus the row's, on the episodes that both played."""
    if (found := row.differences.get(metric)) is None:
        return None
    mean, low, high = (None if x is None else -x for x in (found.mean, found.high, found.low))
    return Estimate(mean, low, high, found.count)


def wins(row: Row, metric: str) -> bool:
    """Whether the row's policy beats ours by more than the interval of their difference."""
    found, sign = row.differences.get(metric), SCORES[row.task].get(metric, 0)
    if found is None or found.low is None or found.high is None:
        return False
    return min(sign * found.low, sign * found.high) > 0


def best_script(table: Table, task: str, point: Point, metric: str) -> Row:
    rows = filter(None, (table.find(task, point, name) for name in SCRIPTS[task]))
    return max(rows, key=lambda row: SCORES[task][metric] * (row.metrics[metric].mean or 0))


def beside_published(table: Table, task: str) -> Iterator[tuple[Row, Row, str]]:
    """Each published score that we measured too: the source's row, ours, and the metric."""
    for theirs in table.rows:
        name = COUNTERPARTS[task].get(theirs.policy) if theirs.task == task else None
        if name and (ours := table.find(task, theirs.place, name)):
            yield from (
                (theirs, ours, metric) for metric in SCORES[task] if metric in theirs.metrics
            )


def falls_below(theirs: Row, ours: Row, metric: str) -> bool:
    gap = (ours.metrics[metric].mean or 0) - (theirs.metrics[metric].mean or 0)
    return SCORES[ours.task][metric] * gap < 0


def halves_failures(theirs: Row, ours: Row) -> bool:
    failures = [1 - (row.metrics["success"].mean or 0) for row in (ours, theirs)]
    return 2 * failures[0] <= failures[1] + 1e-9


def overlap(*estimates: Estimate) -> bool:
    """Whether the intervals meet. A figure without one counts as a point."""
    lows = [(each.mean if each.low is None else each.low) or 0 for each in estimates]
    highs = [(each.mean if each.high is None else each.high) or 0 for each in estimates]
    return max(lows) <= min(highs)
