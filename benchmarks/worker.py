"""The other end of `Bench.call`, and what a process can tell about itself."""

import importlib
import importlib.metadata
import json
import platform
import re
import resource
import sys
from pathlib import Path

import jax
import psutil

from benchmarks.harness import Clock, Row
from jaxswarm import cpu
from jaxswarm.runs.folder import versions


def peak_memory() -> Row:
    """The most that this process has held so far, in MB: on the host, and on an accelerator."""
    if sys.platform == "linux":  # There `getrusage` starts from the parent's peak.
        host = int(_entry("/proc/self/status", "VmHWM").split()[0]) * 1024
    else:
        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return {"peak_mb": host / 1e6, "device_peak_mb": device and device / 1e6}


def machine(clock: Clock, packages: list[str]) -> Row:
    """The hardware, and the versions of our dependencies and of `packages`."""
    on_linux = sys.platform == "linux"
    return {
        "processor": (on_linux and _entry("/proc/cpuinfo", "model name")) or platform.machine(),
        "cores": cpu.num_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "load": round(psutil.getloadavg()[0], 2),
        **versions(),
        **{name: importlib.metadata.version(name) for name in packages},
    }


def _entry(path: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""


def main(request: str) -> None:
    target, split, clock, keywords, answer = json.loads(request)
    if split:
        cpu.split()
    module, name = target.split(":")
    function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    Path(answer).write_text(json.dumps(function(Clock(**clock), **keywords)))


if __name__ == "__main__":
    main(sys.argv[1])
