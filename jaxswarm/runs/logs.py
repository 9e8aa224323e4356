"""A run's curves, as JSON Lines and for TensorBoard."""

import importlib
import json
from pathlib import Path
from typing import Any

from jaxswarm.runs import files

Record = dict[str, Any]  # seed, steps, seconds, and a number or None for each statistic
OWN_FIELDS = ("seed", "steps", "seconds")
LOG_FILES = {"train": "metrics.jsonl", "evaluation": "evaluations.jsonl"}


class Logs:
    """Opening drops whatever was logged after `steps`, as a resumed run will log it again.

    It writes TensorBoard's files anew from the rest.
    """

    def __init__(self, folder: Path, seeds: range, steps: int) -> None:
        from jaxswarm.runs.board import Board

        self.folder = folder
        kept = {kind: [r for r in read(folder, kind) if r["steps"] <= steps] for kind in LOG_FILES}
        for events in folder.glob("tensorboard/seed_*/events.out.tfevents.*"):
            events.unlink()
        self.boards = {s: Board(folder / "tensorboard" / f"seed_{s}") for s in seeds}
        for kind, records in kept.items():
            files.write_text(folder / LOG_FILES[kind], "".join(map(_line, records)))
            for record in records:
                self._show(kind, **record)

    def write(self, kind: str, seed: int, steps: int, seconds: float, values: Record) -> Record:
        record: Record = {"seed": seed, "steps": steps, "seconds": round(seconds, 2), **values}
        path = self.folder / LOG_FILES[kind]
        with files.writing(path), path.open("a", encoding="utf-8") as file:
            file.write(_line(record))
        self._show(kind, **record)
        return record

    def _show(self, kind: str, /, seed: int, steps: int, **values: float | None) -> None:
        named = {name if "/" in name else f"{kind}/{name}": x for name, x in values.items()}
        self.boards[seed].add(steps, {name: x for name, x in named.items() if x is not None})

    def close(self) -> None:
        for board in self.boards.values():
            board.close()


def preload() -> None:
    """Does the slow import that opening `Logs` would."""
    importlib.import_module("jaxswarm.runs.board")


def read(folder: Path, kind: str) -> list[Record]:
    """The records of one of `LOG_FILES`. A last line that a crash cut short is left out."""
    path = folder / LOG_FILES[kind]
    if not path.exists():
        return []
    with files.reading(path):
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def _line(record: Record) -> str:
    return json.dumps(record, allow_nan=False) + "\n"
