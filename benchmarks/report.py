"""A part of the suite, and its results as a table, JSON, Markdown and a plot."""

import argparse
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.harness import Bench, Row
from jaxswarm.colours import colour
from jaxswarm.runs import files

COSTS = {"compile_seconds": "Compilation, s", "peak_mb": "Peak MB", "device_peak_mb": "Device MB"}


@dataclasses.dataclass(frozen=True)
class Plot:
    """`value` with its range, a colour for each `series`: against `along`, or as bars."""

    value: str
    series: str
    labels: tuple[str, ...] = ()  # the columns that name a bar
    along: str | None = None


@dataclasses.dataclass(frozen=True)
class Part:
    name: str
    about: str
    measure: Callable[[Bench, argparse.Namespace], Iterator[Row]]
    columns: Mapping[str, str]  # a row's key -> its heading
    plot: Plot
    options: tuple[str, ...] = ()  # those of `command.OPTIONS` that it reads, and "peers"


def figure(value: Any) -> str:
    """Counts in full, and measurements to three digits."""
    if isinstance(value, float):
        value = float(f"{value:.3g}")
        return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def cells(columns: Mapping[str, str], rows: list[Row]) -> list[list[str]]:
    """The headings, then each row's text. Columns that no row fills are left out."""

    def cell(row: Row, key: str) -> str:
        low, high = row.get(f"{key}_range", (0, 0))
        return figure(row.get(key)) + (f" ({figure(low)}–{figure(high)})" if low != high else "")

    keys = [key for key in columns if any(row.get(key) is not None for row in rows)]
    return [[columns[key] for key in keys], *([cell(row, key) for key in keys] for row in rows)]


def markdown(table: list[list[str]]) -> str:
    lines = [f"| {' | '.join(line)} |\n" for line in table]
    return "".join([lines[0], "|---" * len(table[0]) + "|\n", *lines[1:]])


def show(title: str, table: list[list[str]]) -> None:
    shown = Table(*table[0], box=box.SIMPLE_HEAD)
    for line in table[1:]:
        shown.add_row(*map(Text, line))
    Console(width=200).print(Text(title), shown)


def caption(machine: Row) -> str:
    devices = ", ".join(sorted(set(machine["devices"])))
    return (
        f"{machine['processor']}, cores: {machine['cores']}; JAX {machine['jax']} on {devices}; "
        f"Python {machine['python']}. Medians, with the range in brackets."
    )


def save(part: Part, document: Row, folder: Path) -> None:
    """Writes NAME.json, NAME.md and NAME.png."""
    rows, text = document["results"], json.dumps(document, indent=2, allow_nan=False)
    files.write_text(folder / f"{part.name}.json", text + "\n")
    heading = f"{part.about}\n\n{caption(document['versions'])}\n\n"
    files.write_text(folder / f"{part.name}.md", heading + markdown(cells(part.columns, rows)))
    with files.atomic(folder / f"{part.name}.png") as file:
        draw(part, rows).savefig(file, format="png", dpi=110)


def draw(part: Part, rows: list[Row]) -> Any:
    from matplotlib.figure import Figure  # Slow to import.

    plot = part.plot
    rows = [row for row in rows if row.get(plot.value)]
    height = 5 if plot.along else 1.8 + 0.3 * len(rows)
    picture = Figure(figsize=(9, height), layout="constrained")
    axes = picture.subplots()
    for index, name in enumerate(dict.fromkeys(row[plot.series] for row in rows)):
        places = [place for place, row in enumerate(rows) if row[plot.series] == name]
        values = [rows[place][plot.value] for place in places]
        ranges = (rows[p].get(f"{plot.value}_range", [rows[p][plot.value]] * 2) for p in places)
        low, high = zip(*ranges, strict=True)
        errors = [
            [b - a for a, b in zip(*pair, strict=True)] for pair in ((low, values), (values, high))
        ]
        style: Row = {"color": colour(index), "label": name}
        if plot.along:
            marker = "osD^vP*Xph"[index % 10]
            axes.errorbar(
                [rows[p][plot.along] for p in places], values, errors, marker=marker, **style
            )
        else:
            bars = axes.barh(places, values, xerr=errors, **style)
            axes.bar_label(bars, [figure(value) for value in values], padding=4)
    if plot.along:
        axes.set(xscale="log", xlabel=part.columns[plot.along])
        axes.set(yscale="log", ylabel=part.columns[plot.value])
    else:
        labels = [", ".join(figure(row[key]) for key in plot.labels if row[key]) for row in rows]
        axes.set_yticks(range(len(rows)), labels)
        axes.invert_yaxis()
        axes.set_xlabel(part.columns[plot.value])
        axes.margins(x=0.15)
        axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(part.about, fontsize="medium", wrap=True)
    if rows:
        picture.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return picture
