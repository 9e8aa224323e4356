"""Runs of one task beside each other: their curves, and their final results."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.colours import CYCLE, colour
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.report import Report
from jaxswarm.evaluation.seeds import OverSeeds
from jaxswarm.runs import curves, files
from jaxswarm.runs.config import task_of
from jaxswarm.runs.folder import CONFIG_FILE, read_config, read_results
from jaxswarm.viewing.picture import Picture

LINE_STYLES = ("-", "--", ":")  # One for each round of the colours.
# What learners log of their own reward, for a task that reports no return.
LEARNED_RETURNS = ("learner/reward", "learner/realised_return")


@dataclasses.dataclass(frozen=True)
class _Run:
    """As much of a run as can be read without its network, encoder, optimizer or learner."""

    path: Path
    env: Env
    learner: str

    @classmethod
    def open(cls, path: Path) -> _Run:
        with files.reading(path / CONFIG_FILE):
            document = read_config(path)
            return cls(path, task_of(document), document["learner"])


@dataclasses.dataclass(frozen=True)
class Comparison:
    figure: Picture
    reports: list[Report]  # one for each set of episodes that the runs were scored on
    notes: list[str]  # what a reader should know before comparing
    over_seeds: list[OverSeeds]  # for each set, of the runs that have several seeds

    def print(self) -> None:
        for report in self.reports:
            report.print()
        for seeds in self.over_seeds:
            seeds.print()
        for note in self.notes:
            print(f"note: {note}")

    def _repr_png_(self) -> bytes:
        return self.figure._repr_png_()


def compare(*folders: str | os.PathLike[str]) -> Comparison:
    """The curves and the final results of run folders, as they are on disk. Plays no episode."""
    checks.integer("the number of runs", len(folders), 1, len(CYCLE) * len(LINE_STYLES))
    paths = list(dict.fromkeys(Path(folder).resolve() for folder in map(_checked, folders)))
    root = os.path.commonpath([path.parent for path in paths])
    runs = {path.relative_to(root).as_posix(): _Run.open(path) for path in paths}
    (first, env), *others = ((name, run.env) for name, run in runs.items())
    notes, settings = [], env.settings()
    for name, other in others:
        if other.name != env.name:
            raise InputError(
                f"{first} is a run of {env.name} and {name} one of {other.name}; "
                "compare runs of one task"
            )
        if changed := other.changes_from(settings):
            notes.append(f"{name} and {first} differ in the task's {', '.join(changed)}")
    results = {name: read_results(run.path, run.env) for name, run in runs.items()}
    notes += [f"{name} has no final results" for name in runs if results[name] is None]
    groups: dict[str, dict[str, Report]] = {}  # by the episodes that they were scored on
    for name, report in results.items():
        if report:
            episodes = json.dumps([report.env.settings(), report.num_episodes, report.seed])
            groups.setdefault(episodes, {})[name] = report
    reports = [_merged(group) for group in groups.values()]
    over_seeds = [found for found in map(OverSeeds.of, groups.values()) if found.iqm]
    if len(reports) > 1:
        notes.append("runs that were scored on different episodes are in different tables")
    return Comparison(_figure(env, runs), reports, notes, over_seeds)


def _checked(folder: str | os.PathLike[str]) -> str | os.PathLike[str]:
    if not Path(folder, CONFIG_FILE).is_file():
        problem = f"holds no {CONFIG_FILE}" if Path(folder).is_dir() else "is no folder"
        raise InputError(f"{folder} is not a run: it {problem}")
    return folder


def _figure(env: Env, runs: Mapping[str, _Run]) -> Picture:
    histories = [curves.read(run.path) for run in runs.values()]
    logged: set[str] = set()
    for run, history in zip(runs.values(), histories, strict=True):
        if not history["train"]:
            raise InputError(f"{run.path} has logged nothing yet")
        with files.reading(run.path):
            logged |= history["train"][0].keys()
    learned = [] if curves.returns(env) else [name for name in LEARNED_RETURNS if name in logged]
    figure, styles = Picture(dpi=curves.DPI), {}
    panels = curves.panels(figure, env, curves.metrics(env) + learned)
    for index, ((name, run), history) in enumerate(zip(runs.items(), histories, strict=True)):
        style = {"color": colour(index), "linestyle": LINE_STYLES[index // len(CYCLE)]}
        with files.reading(run.path):
            seeds = curves.num_seeds(history)
            for statistic, axes in panels.items():
                curves.plot(axes, history, statistic, **style)
        styles[f"{name} ({run.learner}, {seeds} seed{'s' * (seeds > 1)})"] = style
    curves.legend(figure, histories, styles)
    return figure


def _merged(reports: Mapping[str, Report]) -> Report:
    """A row for each run, and then the scripts."""
    rows = {}
    for name, report in reports.items():
        learner, summary = next(iter(report.results.items()))  # over all seeds, if there are more
        rows[f"{name}: {learner}"] = summary
    for report in reports.values():
        rows |= {name: row for name, row in report.results.items() if name in report.env.baselines}
    return dataclasses.replace(report, results=rows)
