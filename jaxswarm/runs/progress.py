"""The progress bar of a run."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

PLAIN_LINE_SECONDS = 10  # A log file gets a line this often, in place of a bar.


class ProgressBar:
    """Shows the speed, the time left and the task's headline metric."""

    def __init__(self, steps: int, total_steps: int, metric: str, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, emoji=False)
        columns = (
            BarColumn(20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self.bar = Progress(*columns, console=self.console, disable=not self.console.is_terminal)
        self.task = self.bar.add_task("compiling", total=total_steps, completed=steps)
        self.total_steps, self.metric, self.score = total_steps, metric, "-"
        self.first: tuple[float, int] | None = None
        self.printed = 0.0

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.bar.stop()

    def update(self, steps: int, score: float | None) -> None:
        now = time.monotonic()
        if score is not None:
            self.score = f"{score:.3f}"
        text = f"{steps:,} steps, {self.metric} {self.score}"
        if self.first is None:  # The speed counts from here, past the compilation.
            self.first = now, steps
        else:
            speed = (steps - self.first[1]) / max(now - self.first[0], 1e-9)
            text += f", {speed:,.0f} steps/s, {(self.total_steps - steps) / speed:,.0f} s left"
        self.bar.update(self.task, completed=steps, description=text)
        if self.bar.disable and (
            now - self.printed > PLAIN_LINE_SECONDS or steps == self.total_steps
        ):
            self.printed = now
            self.console.print(
                f"{steps / self.total_steps:4.0%} {text}", markup=False, soft_wrap=True
            )
