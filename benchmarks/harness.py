"""How everything is timed, and the fresh processes in which that happens."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
NO_CACHE = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
POLL_SECONDS = 0.02
OURS = "jaxswarm"

Row = dict[str, Any]  # Plain values. NAME_range holds the extremes of the median NAME.
Work = Callable[[int], object]  # Does that many units of work, and returns when they are done.


@dataclasses.dataclass(frozen=True)
class Clock:
    repeats: int = 5
    seconds: float = 0.2  # of each timing, unless one unit of work takes longer

    def rate(self, name: str, work: Work, per_unit: float) -> Row:
        """Things per second, where a unit of compiled `work` does `per_unit` of them."""
        count = self._fitting_count(work, self.seconds)
        began = time.process_time()
        rates = [count * per_unit / seconds_of(work, count) for _ in range(self.repeats)]
        busy = time.process_time() - began
        return spread(name, rates) | {"per_cpu_second": self.repeats * count * per_unit / busy}

    def tenfold(self, work: Work, count: int | None = None, larger: Work | None = None) -> Row:
        """How many times longer ten times the work takes: more units, or as many of `larger`.

        The two alternate, against drift.
        """
        count = count or self._fitting_count(work, self.seconds / 5)
        more = (larger, count) if larger else (work, 10 * count)
        pairs = range(self.repeats if larger else min(self.repeats, 3))
        return spread("tenfold", [seconds_of(*more) / seconds_of(work, count) for _ in pairs])

    @staticmethod
    def _fitting_count(work: Work, seconds: float) -> int:
        count = 1
        while (taken := seconds_of(work, count)) < seconds / 4:
            count *= 4
        return max(1, round(count * seconds / taken))


def seconds_of(function: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def spread(name: str, values: Sequence[float]) -> Row:
    return {name: statistics.median(values), f"{name}_range": [min(values), max(values)]}


@dataclasses.dataclass(frozen=True)
class Bench:
    """What all parts share. Each measurement has its own process, so that it inherits no
    compilation and no memory, and has the accelerator to itself."""

    clock: Clock = Clock()
    peers: Path | None = None  # the Python that has the peers
    keep_cache: bool = False

    def call(
        self,
        target: str,
        *,
        peer: bool = False,
        split: bool = False,
        env: Mapping[str, str] | None = None,
        **keywords: Any,
    ) -> Any:
        """What `benchmarks.MODULE:FUNCTION` returns for this clock and `keywords`.

        With `split`, a CPU is two devices, as it is in the training commands.
        """
        with tempfile.TemporaryDirectory() as folder:
            answer = Path(folder, "answer.json")
            request = json.dumps(
                [target, split, dataclasses.asdict(self.clock), keywords, str(answer)]
            )
            with self.process(["benchmarks.worker", request], peer=peer, env=env) as process:
                process.wait()
            return json.loads(answer.read_text())

    @contextlib.contextmanager
    def process(
        self, module: Sequence[str], *, peer: bool = False, env: Mapping[str, str] | None = None
    ) -> Iterator[psutil.Popen]:
        """Runs `python -m module...`, and ends it on the way out. Its failure is an error."""
        if env is None:
            env = {} if self.keep_cache else NO_CACHE
        command = [str(self.peers if peer else sys.executable), "-m", *module]
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            process = psutil.Popen(
                command,
                cwd=ROOT,
                env={**os.environ, **env},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            try:
                yield process
                status = process.poll()
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
                process.wait()
            if status:
                output.seek(0)
                last_words = "".join(output.readlines()[-12:])
                raise ChildProcessError(f"{' '.join(command)} ended with {status}:\n{last_words}")


def seconds_until(process: psutil.Popen, happened: Callable[[], object]) -> float | None:
    """How long it takes from now for something to happen; None if `process` ends without it."""
    began = time.perf_counter()
    while True:
        ended = process.poll() is not None
        if happened():
            return time.perf_counter() - began
        if ended:
            return None
        time.sleep(POLL_SECONDS)
