"""The devices at hand: their names, how many a run uses, and whether it fits their memory."""

import collections
import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import psutil
from jax.sharding import Mesh

from jaxswarm.checks import InputError
from jaxswarm.cpu import on_accelerator
from jaxswarm.envs.contract import Env
from jaxswarm.learners import shards
from jaxswarm.learners.footprint import Need, Sizes
from jaxswarm.learners.learner import Learner

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def mesh(learner: Learner) -> Mesh:
    """All devices, or on one host as many of them as get equal shares of the work."""
    devices = jax.devices()[: learner.max_devices if jax.process_count() == 1 else None]
    used = shards.mesh(devices, learner.max_shards)
    if used.size < len(devices) and jax.process_count() > 1:
        raise InputError(
            f"the job's {len(devices)} devices must divide the worlds of a PPO minibatch, "
            "or DQN's num_envs and batch_size"
        )
    return used


def describe(learner: Learner) -> str:
    """The devices of a run, and a GPU that it leaves unused."""
    kinds = collections.Counter(device.device_kind for device in mesh(learner).devices.flat)
    text = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    if on_accelerator() or not _has_nvidia_gpu():
        return text
    advice = "run make train, or install the cuda12 or cuda13 extra"
    if platforms := jax.config.values["jax_platforms"]:
        advice = f"JAX_PLATFORMS is {platforms}"
    return f"{text} (an NVIDIA GPU is present and unused: {advice})"


def _has_nvidia_gpu() -> bool:
    if not (program := shutil.which("nvidia-smi")):
        return False
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return b"GPU" in subprocess.check_output([program, "-L"], timeout=10)
    return False


def has_room(learner: Learner, env: Env, num_runs: int) -> bool:
    """Whether the runs fit even if they take twice their estimate."""
    needs = _shares(learner, Sizes.of(env, learner.network), num_runs)
    return 2 * sum(needs.values()) <= memory_limit()


def memory_limit() -> int:
    """Bytes of one accelerator, or those of this host that this process may use."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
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


def check_memory(learner: Learner, env: Env, num_runs: int) -> None:
    """Refuses runs that cannot fit together. Compiles nothing."""
    shares, limit = _shares(learner, Sizes.of(env, learner.network), num_runs), memory_limit()
    if (total := sum(shares.values())) > limit:
        need = max(shares, key=shares.__getitem__)
        fewer = f", or train fewer than {num_runs} seeds and settings at once" * (num_runs > 1)
        raise InputError(
            f"this run needs about {total / 2**30:,.1f} GiB of memory, and there are "
            f"{limit / 2**30:,.1f}. The {need.part} would take {shares[need] / 2**30:,.1f}: "
            f"{need.advice}{fewer}"
        )


def _shares(learner: Learner, sizes: Sizes, num_runs: int) -> dict[Need, float]:
    """The bytes of each need that count against `memory_limit`."""
    devices = mesh(learner)
    sharing = 1 if on_accelerator() else len(devices.local_devices)  # CPU devices, one memory
    result = {}
    for need in learner.needs(sizes):
        copies = num_runs if need.kept or on_accelerator() else 1  # A CPU takes runs in turn.
        result[need] = need.size * copies * sharing / (1 if need.copied else devices.size)
    return result
