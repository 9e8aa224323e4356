"""The devices at hand: their names, and how many of them a run uses."""

import collections
import contextlib
import functools
import math
import shutil
import subprocess
from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import Mesh

from jaxswarm import checks
from jaxswarm.cpu import on_accelerator
from jaxswarm.learners import minibatches, shards
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.learner import Learner
from jaxswarm.options import Options, option, optional


class Setup(Options):
    """How a run uses the machine."""

    max_devices: int | None = option(
        None, "to use on one host; none: all", optional(checks.integer), 1
    )
    optimise_code: bool = option(True, "false: a CPU compiles sooner, runs slower", checks.flag)


ALL = Setup()


def mesh(learner: Learner, setup: Setup = ALL) -> Mesh:
    """All devices, or on one host as many of them as get equal shares of the work."""
    devices = jax.devices()[: setup.max_devices if jax.process_count() == 1 else None]
    used = dividing(devices, _num_parts(learner))
    if used.size < len(devices) and jax.process_count() > 1:
        raise checks.InputError(
            f"the job's {len(devices)} devices must divide the worlds of a PPO minibatch, "
            "or DQN's num_envs and batch_size"
        )
    return used


def dividing(devices: Sequence[Any], num_parts: int) -> Mesh:
    """As many of `devices` as get equal shares of so many parts."""
    count = max(n for n in range(1, len(devices) + 1) if num_parts % n == 0)
    return Mesh(devices[:count], (shards.AXIS,))


def share(learner: Learner, num_devices: int) -> Learner:
    """The learner as each of so many devices runs it."""
    sizes = {name: getattr(learner, name) // num_devices for name in learner.SHARED_OUT}
    return learner.replace(**sizes, num_shares=num_devices)


@functools.singledispatch
def _num_parts(learner: Learner) -> int:
    """What the number of devices must divide: each takes an equal part of every minibatch."""
    by_world = getattr(learner, "minibatch_by", "world") == "world"
    count = getattr(learner, "num_minibatches", 1) if by_world else 1
    return learner.num_envs // minibatches.count_in(learner.num_envs, count)


@_num_parts.register
def _(learner: DQN) -> int:
    return math.gcd(learner.num_envs, learner.batch_size)


def describe(learner: Learner, setup: Setup) -> str:
    """The devices of a run, and a GPU that it leaves unused."""
    kinds = collections.Counter(device.device_kind for device in mesh(learner, setup).devices.flat)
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
