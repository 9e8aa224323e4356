"""Showing that long work goes on: a bar on a terminal, and a line now and then in a log file."""

import threading
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

FIRST_LINE_SECONDS, LINE_SECONDS = 5, 10


class Meter:
    """A context that shows `text`, and how much of `total` is done. Any thread may move it."""

    def __init__(self, text: str, total: int | None = None, shown: bool = True) -> None:
        self.console = Console(stderr=True, quiet=not shown, emoji=False)
        words = TextColumn("{task.description}", markup=False)
        self.bar = Progress(
            *(BarColumn(20), TaskProgressColumn(), words, TimeElapsedColumn()),
            console=self.console,
            transient=True,
            disable=not (shown and self.console.is_terminal),
        )
        self.task, self.over = self.bar.add_task(text, total=total), threading.Event()

    def __enter__(self) -> Self:
        if self.bar.disable:
            threading.Thread(target=self._print_lines, daemon=True).start()
        else:
            self.bar.start()
            self.console.show_cursor()  # A process that is killed would leave it hidden.
        return self

    def __exit__(self, *error: object) -> None:
        self.over.set()
        if not self.bar.disable:
            self.bar.stop()

    def advance(self, count: int) -> None:
        self.bar.advance(self.task, count)

    def print_line(self) -> None:
        (task,) = self.bar.tasks
        share = f"{task.percentage:3.0f}% " if task.total else ""
        line = f"{share}{task.description} ({task.elapsed:,.0f} s)"
        self.console.print(line, markup=False, highlight=False, soft_wrap=True)

    def _print_lines(self) -> None:
        pause = FIRST_LINE_SECONDS
        while not self.over.wait(pause):
            self.print_line()
            pause = LINE_SECONDS


class TrainingMeter(Meter):
    """Also shows the speed, the time left and the task's headline metric."""

    def __init__(self, steps: int, total_steps: int, metric: str, shown: bool) -> None:
        super().__init__("starting", total_steps, shown)
        self.advance(steps)
        self.total_steps, self.metric, self.score = total_steps, metric, "-"
        self.first: tuple[float, int] | None = None

    def update(self, steps: int, score: float | None) -> None:
        now = time.monotonic()
        if score is not None:
            self.score = f"{score:.3f}"
        text, is_first = f"{steps:,} steps, {self.metric} {self.score}", self.first is None
        if self.first is None:  # The speed counts from here, past the compilation.
            self.first = now, steps
        else:
            speed = (steps - self.first[1]) / max(now - self.first[0], 1e-9)
            text += f", {speed:,.0f} steps/s, {(self.total_steps - steps) / speed:,.0f} s left"
        self.bar.update(self.task, completed=steps, description=text)
        if steps == self.total_steps or (is_first and self.bar.disable):
            self.print_line()


def next_count(planned: int, count: int, seconds: float, wanted_seconds: float) -> int:
    """How many turns of a compiled loop take `wanted_seconds`, after `count` of the `planned`
    took `seconds`. Between two calls the host can show progress and answer a signal."""
    scale = wanted_seconds / max(seconds, 1e-3)
    # A call that was cut short is mostly overhead, and no reason to plan a smaller one.
    return max(int(count * scale), planned if scale > 1 else 1)
