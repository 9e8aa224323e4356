"""A run's curves, as JSON Lines and for TensorBoard."""

import json
import time
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from jaxswarm.runs import files

Record = dict[str, Any]  # seed, steps, seconds, and a number or None for each statistic
LOG_FILES = {"train": "metrics.jsonl", "evaluation": "evaluations.jsonl"}


class Logs:
    """Opening drops whatever was logged after `steps`, as a resumed run will log it again.

    It writes TensorBoard's files anew from the rest.
    """

    def __init__(self, folder: Path, seeds: range, steps: int) -> None:
        self.folder = folder
        kept = {kind: [r for r in read(folder, kind) if r["steps"] <= steps] for kind in LOG_FILES}
        for events in folder.glob("tensorboard/seed_*/events.out.tfevents.*"):
            events.unlink()
        self.boards = {s: _Board(folder / "tensorboard" / f"seed_{s}") for s in seeds}
        for kind, records in kept.items():
            files.write_text(folder / LOG_FILES[kind], "".join(map(_line, records)))
            for record in records:
                self._show(kind, **record)

    def write(self, kind: str, seed: int, steps: int, seconds: float, values: Record) -> None:
        record: Record = {"seed": seed, "steps": steps, "seconds": round(seconds, 2), **values}
        path = self.folder / LOG_FILES[kind]
        with files.writing(path), path.open("a", encoding="utf-8") as file:
            file.write(_line(record))
        self._show(kind, **record)

    def _show(self, kind: str, /, seed: int, steps: int, **values: float | None) -> None:
        named = {name if "/" in name else f"{kind}/{name}": x for name, x in values.items()}
        self.boards[seed].add(steps, {name: x for name, x in named.items() if x is not None})

    def close(self) -> None:
        for board in self.boards.values():
            with files.writing(board.folder):
                board.writer.close()


class _Board:
    """One seed's TensorBoard file, written at once: a thread could not report a full disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self.writer = EventsWriter(str(folder.absolute() / "events"))

    def add(self, steps: int, values: dict[str, float]) -> None:
        scalars = [Summary.Value(tag=name, simple_value=x) for name, x in values.items()]
        event = Event(wall_time=time.time(), step=steps, summary=Summary(value=scalars))
        with files.writing(self.folder):
            self.writer.write_event(event)
            self.writer.flush()


def read(folder: Path, kind: str) -> list[Record]:
    """The records of one of `LOG_FILES`. A last line that a crash cut short is left out."""
    path = folder / LOG_FILES[kind]
    if not path.exists():
        return []
    with files.reading(path):
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def _line(record: Record) -> str:
    return json.dumps(record, allow_nan=False) + "\n"
