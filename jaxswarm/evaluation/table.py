"""The one table of results. Printed tables, JSON, plots and the results page are views of it."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

from jaxswarm.evaluation.intervals import Estimate

Point = dict[str, Any]  # What a row was measured at: an axis's name -> a number or text.


@dataclasses.dataclass(frozen=True)
class Row:
    """One policy at one point."""

    task: str
    point: Point
    policy: str
    episodes: int
    metrics: dict[str, Estimate]
    against: str | None = None  # `differences` are this policy minus that one, paired
    differences: dict[str, Estimate] = dataclasses.field(default_factory=dict)
    among: Point = dataclasses.field(default_factory=dict)  # Only episodes with this outcome.
    values: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # By episode, if kept.
    seed: int | None = None  # of the training, where the policy is one of a run's several

    @property
    def place(self) -> Point:
        return self.point | self.among


@dataclasses.dataclass(frozen=True)
class Table:
    about: dict[str, Any]  # How the rows were made, in plain values.
    rows: list[Row]

    def find(self, task: str, place: Point, policy: str) -> Row | None:
        wanted = task, policy, place
        return next((row for row in self.rows if (row.task, row.policy, row.place) == wanted), None)

    def row(self, task: str, place: Point, policy: str) -> Row:
        if found := self.find(task, place, policy):
            return found
        raise KeyError(f"no row for {policy} on {task} at {describe(place)}")

    def to_json(self) -> str:
        """A line for each row, so that large tables stay easy to search and to compare."""
        rows = (json.dumps(dataclasses.asdict(row), allow_nan=False) for row in self.rows)
        lines = ",\n".join(rows)
        return f'{{"about": {json.dumps(self.about, indent=2)},\n"rows": [\n{lines}\n]}}\n'

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        def row(fields: dict[str, Any]) -> Row:
            estimates: dict[str, Any] = {
                field: {name: Estimate(**each) for name, each in fields[field].items()}
                for field in ("metrics", "differences")
            }
            return Row(**fields | estimates)

        document = json.loads(text)
        return cls(document["about"], [row(fields) for fields in document["rows"]])


def distinct(items: Iterable[Any]) -> list[Any]:
    """Each item once, in order. Points are dictionaries, which no set can hold."""
    found: list[Any] = []
    for item in items:
        if item not in found:
            found.append(item)
    return found


def axis_values(rows: Iterable[Row], axis: str) -> list[Any]:
    """Numbers ascend; text keeps the order of the rows."""
    values = distinct(row.place[axis] for row in rows)
    return values if any(isinstance(value, str) for value in values) else sorted(values)


def describe(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in point.items())
