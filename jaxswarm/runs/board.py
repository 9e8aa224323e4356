"""TensorBoard's files. The only importer of tensorboardX, which is slow to load."""

import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from jaxswarm.runs import files


class Board:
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

    def close(self) -> None:
        with files.writing(self.folder):
            self.writer.close()
