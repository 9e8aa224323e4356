"""Fitting a run to the devices at hand: how many it uses, how wide it is, and its memory."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import psutil
from jax.sharding import Mesh

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.learners import shards
from jaxswarm.learners.footprint import Need, Sizes
from jaxswarm.learners.learner import Learner

ACCELERATOR_ENVS = 4096
# What a user's own value of these is measured against, so the recipe must keep its size.
SIZE_OPTIONS = {"num_envs", "batch_size", "replay_size", "learning_starts", "schedule_steps"}
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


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


def fitted(
    recipe: Learner, options: Mapping[str, Any], env: Env, num_runs: int, max_envs: int
) -> Learner:
    """`recipe` under `options`, widened to at most `max_envs` worlds on an accelerator.

    The number of updates stays the recipe's, so a budget of steps that a user sets limits the
    widening, and so does the memory.
    """
    plain = recipe.override(options).checked(env)
    if not on_accelerator() or SIZE_OPTIONS & options.keys():
        return plain
    factor = max_envs // recipe.num_envs
    if "total_steps" in options:
        factor = min(factor, plain.total_steps // recipe.total_steps)
    sizes = Sizes.of(env, plain.network)
    for power in reversed(range(1, factor.bit_length())):
        with contextlib.suppress(InputError):  # As when a large team's replay has too few rows.
            wide = recipe.override(recipe.widened(2**power)).override(options).checked(env)
            if sum(_shares(wide, sizes, num_runs).values()) <= memory_limit() / 2:
                return wide
    return plain


def memory_limit() -> int:
    """Bytes of one accelerator, or of this host."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats["bytes_limit"]
    limit = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # No container, or one without a limit.
        limit = min(limit, int(CONTAINER_LIMIT.read_text()))
    return limit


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
        copies = num_runs
        if num_runs > 1 and not on_accelerator():  # In turn, working on a copy of each.
            copies = num_runs + 1 if need.kept else 1
        result[need] = need.size * copies * sharing / (1 if need.copied else devices.size)
    return result
