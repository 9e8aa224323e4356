"""How JAX and its compiler are set up for the many small operations of these tasks on a CPU."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

NUM_DEVICES = 2  # Fixed, so that a seed draws the same worlds on any number of cores.
# This pass cuts a sum into tiles of 32 × 32, and LLVM may spend seconds on unrolling each.
TILING_PASS = "tree_reduction_rewriter"
LOOP_PASSES = (
    "while-loop-invariant-code-motion",
    "while-loop-constant-sinking",
    "simplify-while-loops",
)
OPTIMISER_HINTS = ("alias_scope", "noalias")


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def split() -> None:
    """Makes two devices of the CPU, unless JAX has started or has been told a number.

    Cores that each have their own worlds are faster than cores that share every small operation.
    """
    told = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not told and jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", NUM_DEVICES)


def num_cores() -> int:
    """Those that this process may use: a scheduler often grants a few of a large machine's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def once(value: Array) -> Array:
    """`value`, a finite float, computed once for all its readers.

    On a CPU, XLA copies cheap arithmetic into every loop that reads its result, however long the
    chain, but never a division. Without this one by 1, `defense` steps a quarter more slowly.
    """
    return jax.lax.platform_dependent(value, cpu=lambda x: x / (0 * x + 1), default=lambda x: x)


def columns(values: Sequence[Array]) -> Array:
    """float32[..., column] from finite arrays of one shape.

    XLA does not vectorise `jnp.stack` on a CPU: with it, `defense` takes two fifths longer to step.
    """

    def chosen(*values: Array) -> Array:
        found, places = jnp.float32(0), jnp.arange(len(values))
        for place, value in enumerate(values):
            found = jnp.where(places == place, once(value)[..., None], found)
        return found

    return jax.lax.platform_dependent(
        *(value.astype(jnp.float32) for value in values),
        cpu=chosen,
        default=lambda *values: jnp.stack(values, -1),
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def repeat_row(row: Array, count: int) -> Array:
    """[count, width] from [width], with a gradient that a CPU computes as a product.

    XLA's sum down the rows is slow there: with it, PPO on `recharge` takes a quarter longer.
    """
    return jnp.broadcast_to(row, (count, len(row)))


@repeat_row.defjvp
def _repeat_row_jvp(count: int, rows: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    return repeat_row(*rows, count), jax.lax.platform_dependent(
        *changes,
        cpu=lambda change: jnp.ones((count, 1), change.dtype) @ change[None],
        default=lambda change: jnp.broadcast_to(change, (count, len(change))),
    )


def one_by_one(function: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """`function`, which under `vmap` a CPU runs for one world after another.

    A long loop then stays in cache, and no world waits for the slowest. Planning the routes of
    `navigation` takes half as long.
    """
    in_turn = jax.custom_batching.sequential_vmap(function)
    return lambda value: jax.lax.platform_dependent(value, cpu=in_turn, default=function)


def row_major(value: Array) -> Array:
    """`value`, kept in C order on a CPU.

    Given two axes of length 1, XLA may swap them, and copy a whole replay to swap them back.
    """
    if value.shape.count(1) < 2 or jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value
    layout = Layout(tuple(range(value.ndim)))
    return jax.lax.platform_dependent(
        value, cpu=lambda x: with_layout_constraint(x, layout), default=lambda x: x
    )


def stepping_options(num_devices: int, skipped: Sequence[str] = ()) -> dict[str, Any]:
    """For `jax.jit`'s `compiler_options`, on that many local devices and without those passes."""
    if num_devices >= num_cores():  # No core is left to share an operation with.
        skipped = [*skipped, "cpu-parallel-task-assigner"]
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if skipped:
        options["xla_disable_hlo_passes"] = ",".join(skipped)
    return options


def training_options(num_devices: int, optimise: bool, tile: bool = False) -> dict[str, Any]:
    """The same for a program with a network. Without `optimise` it compiles in half the time.

    To `tile` sums pays only where they run over whole maps.
    """
    skipped = [*([] if tile else [TILING_PASS]), *([] if optimise else LOOP_PASSES)]
    options = stepping_options(num_devices, skipped)
    if not optimise:
        options["xla_backend_optimization_level"] = 0
        options |= {f"xla_llvm_enable_{hint}_metadata": False for hint in OPTIMISER_HINTS}
    return options
