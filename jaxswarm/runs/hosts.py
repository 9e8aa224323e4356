"""One job over several processes. With a single process, all of this costs nothing."""

import os
import re
import sys
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxswarm import checks
from jaxswarm.checks import InputError

HEARTBEAT_SECONDS = 30  # A process that is silent for this long is lost, and ends the job.
SHUTDOWN_SECONDS = 86_400  # The others wait while the first scores the final policy.
SLURM_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID")


def join(coordinator: str, num_processes: Any, process_id: Any) -> None:
    """Joins a job whose first process listens at `coordinator`, HOST:PORT. Call it before JAX.

    From then on, an exception that nothing catches ends this process at once, and so the job.
    """
    host, _, port = coordinator.rpartition(":")
    if not host:
        raise InputError(f"coordinator must be HOST:PORT, not {coordinator!r}")
    checks.integer("the coordinator's port", port, 1, 65_535)
    count = checks.integer("num_processes", num_processes, 1, 65_536)
    _initialise(
        coordinator,
        num_processes=count,
        process_id=checks.integer("process_id", process_id, 0, count - 1),
        cluster_detection_method="deactivate",
    )


def join_slurm() -> None:
    """Joins the job of the tasks that `srun` started."""
    if missing := [name for name in (*SLURM_VARIABLES, "SLURM_LOCALID") if name not in os.environ]:
        raise InputError(f"--slurm needs a task started by srun, but {missing[0]} is not set")
    # JAX takes the GPU numbered SLURM_LOCALID, but a task that was given its own sees it as 0.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    own_gpu = bool(visible) and "," not in visible
    _initialise(
        slurm_coordinator(),
        cluster_detection_method="slurm",
        local_device_ids=[0] if own_gpu else None,
    )


def slurm_coordinator() -> str:
    """The step's first node, from a list such as `gpu[07-09],big1`, and a port of this job's."""
    nodes = re.sub(r"\[(\d+)[^]]*]", r"\1", os.environ["SLURM_STEP_NODELIST"])
    port = 2**16 - 2**12 + int(os.environ["SLURM_JOB_ID"]) % 2**12
    return f"{nodes.split(',')[0]}:{os.environ.get('JAX_COORDINATOR_PORT', port)}"


def _initialise(coordinator: str, **settings: Any) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        coordinator,
        # It has no authentication, and JAX would have it listen on every interface.
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=SHUTDOWN_SECONDS,
        **settings,
    )
    show = sys.excepthook

    def show_and_leave(*error: Any) -> None:
        show(*error)
        leave(1)

    sys.excepthook = show_and_leave


def several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def leads() -> bool:
    """Whether this is the process that writes and prints."""
    return not several() or jax.process_index() == 0


def highest(numbers: Sequence[int]) -> list[int]:
    """The largest of each number over all processes, so that they all decide alike."""
    if not several():
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()


def check_same(text: str, problem: str) -> None:
    digest = zlib.crc32(text.encode()) >> 1
    most, least = highest([digest, -digest])
    if most != -least:
        raise InputError(problem)


def gather(tree: Any) -> Any:
    """Whole host copies of arrays that lie on all the job's devices. Every process must call it."""

    def whole(array: jax.Array) -> np.ndarray:
        if array.is_fully_addressable or array.is_fully_replicated:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(whole, tree)


def leave(status: int, at_once: bool = False) -> None:
    """Ends a process that failed. A normal exit would wait for the others, as they wait for it."""
    if several() or at_once:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
