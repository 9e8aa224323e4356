"""The results page. Its prose is in `text/`; every figure and verdict comes from the table."""

import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eval.reproduction import findings, markdown, published, tables
from eval.reproduction.findings import COUNTERPARTS, SCORES
from eval.reproduction.markdown import UNITS, code
from eval.reproduction.measuring import EPISODES, OURS
from eval.reproduction.points import POINTS, REFERENCE, SEARCH_HEADLINES, label
from jaxswarm.evaluation.table import Row, Table, distinct

MARK = "<!-- Written by `python -m eval.reproduce`, from eval/reproduction/text/. -->"


def with_published(measured: Table) -> Table:
    rows = [row for row in published.rows() if row.task in measured.about]
    return Table(measured.about, measured.rows + rows)


def write(table: Table, linked: bool) -> str:
    """The page for the tasks in `table`. Unless `linked`, it names the other pages of the docs
    in place of linking to them."""
    tasks = [task for task in POINTS if task in table.about]
    sections = [
        _fill(task, tables.TABLES[task](table) | {"policies": _policies(table, task)})
        for task in tasks
    ]
    parts = {
        "setup": _setup(table, tasks),
        "headlines": _headlines(table, tasks),
        "wins": "\n".join(line for task in tasks for line in _wins(table, task)) or "Nowhere.",
        "shortfalls": _shortfalls(table, tasks),
    }
    page = "\n".join([MARK, _fill("overview", parts), *sections])
    return page if linked else re.sub(r"\[([^][]+)\]\(([\w/-]+\.md)\S*?\)", r"\1 (`docs/\2`)", page)


def _fill(name: str, parts: dict[str, str]) -> str:
    text = (Path(__file__).parent / "text" / f"{name}.md").read_text(encoding="utf-8")
    return string.Template(text).substitute(parts)


def _setup(table: Table, tasks: list[str]) -> str:
    def setup(task: str) -> str:
        about = table.about[task]
        return (
            f"on {about['date']} with {tables.software(about['versions'])}, {about['cores']} cores"
        )

    lines = [
        f"{_listed([f'`{task}`' for task in tasks if setup(task) == each])}: measured {each}."
        for each in distinct(map(setup, tasks))
    ]
    short = [t for t in tasks if table.row(t, POINTS[t][0], OURS).episodes < EPISODES[t]]
    if short:
        lines.append(f"**A quick look: {_listed(short)} had fewer episodes than a score needs.**")
    return "\n".join(lines)


def _headlines(table: Table, tasks: list[str]) -> str:
    lines = []
    for task in tasks:
        headline, source = next(iter(SCORES[task])), next(iter(COUNTERPARTS[task]), "")
        scores = [(p, headline) for p in (SEARCH_HEADLINES if task == "search" else POINTS[task])]
        if task == "search":
            scores.insert(1, (REFERENCE, "spl"))
        for index, (point, metric) in enumerate(scores):
            script = findings.best_script(table, task, point, metric)
            lines.append(
                [
                    "" if index else f"[`{task}`](#{task})",
                    label(task, point),
                    UNITS[metric].title,
                    tables.mean(table.find(task, point, source), metric),
                    tables.mean(table.row(task, point, OURS), metric),
                    f"{tables.mean(script, metric)} `{script.policy}`",
                    tables.lead(script, metric),
                ]
            )
    header = ["Task", "Point", "Score", "Published", f"`{OURS}`", "Best script", "Difference"]
    return markdown.table(header, lines)


def _wins(table: Table, task: str) -> Iterator[str]:
    rivals = [row for row in table.rows if row.task == task and row.against]
    for metric in SCORES[task]:
        for policy in distinct(row.policy for row in rivals):
            played = [row for row in rivals if row.policy == policy]
            if won := [label(task, row.point) for row in played if findings.wins(row, metric)]:
                yield (
                    f"- `{task}`: `{policy}` has the better `{metric}` at {len(won)} of "
                    f"{len(played)} points: {'; '.join(won)}."
                )


def _shortfalls(table: Table, tasks: list[str]) -> str:
    counts, lines = [], []
    for task in tasks:
        pairs = list(findings.beside_published(table, task))
        below = [pair for pair in pairs if findings.falls_below(*pair)]
        lines += [_shortfall(table, *pair) for pair in below]
        if pairs:
            counts.append(f"- `{task}`: worse in {len(below)} of {len(pairs)} published scores.")
        if task == "search":
            halved = [findings.halves_failures(*pair[:2]) for pair in pairs if pair[2] == "success"]
            counts[-1] += f" Of its {len(halved)} failure rates, we at least halve {sum(halved)}."
    header = ["Task", "Point", "Score", "Source", "Its figure", "Policy", "Ours", "Intervals meet"]
    text = "\n".join(counts) or "Nothing here has a published score."
    return f"{text}\n\n{markdown.table(header, lines)}" if lines else text


def _shortfall(table: Table, theirs: Row, ours: Row, metric: str) -> list[str]:
    meet = findings.overlap(theirs.metrics[metric], ours.metrics[metric])
    return [
        *(f"`{ours.task}`", label(ours.task, ours.place), UNITS[metric].title),
        *(tables.name(table, theirs), tables.mean(theirs, metric)),
        *(tables.name(table, ours), tables.mean(ours, metric)),
        "yes" if meet else "**no**" if theirs.metrics[metric].low else "the source gives none",
    ]


def _policies(table: Table, task: str) -> str:
    """How the shipped policies were made, in the words of their own files."""
    origins: dict[str, dict[str, Any]] = table.about[task]["policies"]
    each, lines = distinct(origins.values()), []
    for origin in each:
        served = [point for point in origins if origins[point] == origin]
        reward = ", ".join(f"{code(term)} × {x:.3g}" for term, x in origin["reward"].items())
        lines.append(
            f"- **{'Every point' if len(each) == 1 else _listed(served)}:** "
            f"{code(origin['learner'])} for {origin['steps']:,} steps, on the encoder "
            f"{code(origin['encoder'])} and the body {code(origin['body'])}, with "
            f"{origin['parameters']:,} parameters.\n"
            f"  It learned from {reward}.\n"
            f"  Seed {origin['seed']}, commit {code(origin['commit'][:12])}, on "
            f"{code(origin['hardware'])}:\n  {code(origin['command'])}"
        )
    return "\n".join(lines)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
