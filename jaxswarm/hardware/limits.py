"""How much memory this process may use."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """Bytes of one accelerator, or those of this host that this process may use."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    return host_limit()


def host_limit() -> int:
    return min(psutil.virtual_memory().total, *_cgroup_limits(), _slurm_limit() or sys.maxsize)


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's control groups and of all above them, in versions 1 and 2."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # Not mounted here, or no limit.
                yield int((CGROUP_ROOT / controllers / level / name).read_text())


def _slurm_limit() -> int:
    """The bytes that a job asked for on this node, or 0. Not every cluster sets a cgroup."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) * 2**20
