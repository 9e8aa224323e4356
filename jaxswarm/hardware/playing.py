"""The fastest loop over a batch of worlds: on every device, and on a CPU in blocks."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec
from jax.tree_util import Partial

from jaxswarm import checks, cpu
from jaxswarm.hardware import devices
from jaxswarm.learners import shards
from jaxswarm.nodes import num_bytes

BLOCK_BYTES = 5 * 2**20  # With what a step computes from them, about what a core's caches hold.
STRIDE = 32  # Steps that an accelerator takes before it asks the host whether to go on.


def play[Tree](
    step: Callable[[Array, Tree], Tree], key: Array, carry: Tree, num_steps: int
) -> Tree:
    """`carry` after `num_steps` calls of `carry = step(key, carry)`, each with a new key.

    Every leaf of `carry` starts with the env axis. `step` gets any number of its rows, so it must
    treat each on its own. The arrays of `carry` are used up. A `jax.tree_util.Partial` may hold
    arrays, such as weights, that change without a new compilation.
    """
    count = np.int32(checks.integer("num_steps", num_steps, 0, 2**31 - 1))
    checks.random_key(key)
    shared = step if isinstance(step, Partial) else Partial(step), key
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((shared, carry))):
        raise checks.InputError("play compiles its own loop: call it outside jit, vmap and scan")
    compiled, split = program(carry)
    seen = set(map(id, jax.tree.leaves(shared)))

    def own(leaf: Any) -> Array:
        """An array that is given twice can be used up only once."""
        repeated = id(leaf) in seen
        seen.add(id(leaf))
        return jax.device_put(jnp.copy(leaf) if repeated else leaf, split)

    whole = NamedSharding(split.mesh, Spec())
    return compiled(*jax.device_put(shared, whole), jax.tree.map(own, carry), count)


def program(carry: Any) -> tuple[Any, NamedSharding]:
    """The jitted function behind `play`, and where it keeps `carry`."""
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(carry)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise checks.InputError(
            f"every array of carry must have one row for each world, not {sorted(lengths)}"
        )
    ((num_envs,),) = lengths
    return _program(devices.dividing(jax.local_devices(), num_envs))


@functools.cache
def _program(mesh: Mesh) -> tuple[Any, NamedSharding]:
    whole, split, on_cpu = Spec(), Spec(shards.AXIS), mesh.devices.flat[0].platform == "cpu"
    sharded = jax.shard_map(
        _in_blocks if on_cpu else _in_strides,
        mesh=mesh,
        in_specs=(whole, whole, split, whole),
        out_specs=split,
        check_vma=False,
    )
    options = cpu.stepping_options(mesh.size) if on_cpu else {}
    return jax.jit(sharded, donate_argnums=2, compiler_options=options), NamedSharding(mesh, split)


def _steps(step: Partial, key: Array, carry: Any, first: Array | int, count: Array | int) -> Any:
    return jax.lax.fori_loop(
        0, count, lambda time, carry: step(jax.random.fold_in(key, first + time), carry), carry
    )


def _in_strides(step: Partial, key: Array, carry: Any, num_steps: Array) -> Any:
    key, (strides, rest) = shards.own(key), jnp.divmod(num_steps, STRIDE)
    carry = jax.lax.fori_loop(
        0, strides, lambda index, carry: _steps(step, key, carry, index * STRIDE, STRIDE), carry
    )
    return _steps(step, key, carry, num_steps - rest, rest)


def _in_blocks(step: Partial, key: Array, carry: Any, num_steps: Array) -> Any:
    key, num_envs = shards.own(key), len(jax.tree.leaves(carry)[0])
    size = _block_size(num_envs, num_bytes(carry))
    if size == num_envs:
        return _steps(step, key, carry, 0, num_steps)

    def next_block(index: Array, carry: Any) -> Any:
        block = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, index * size, size), carry)
        block = _steps(step, jax.random.fold_in(key, index), block, 0, num_steps)
        put = functools.partial(
            jax.lax.dynamic_update_slice_in_dim, start_index=index * size, axis=0
        )
        return jax.tree.map(put, carry, block)

    return jax.lax.fori_loop(0, num_envs // size, next_block, carry)


def _block_size(num_envs: int, total_bytes: int) -> int:
    """The largest equal part that fits `BLOCK_BYTES`; all, if each would be far smaller."""
    least = max(1, -(-total_bytes // BLOCK_BYTES))
    return next((num_envs // n for n in range(least, 8 * least) if num_envs % n == 0), num_envs)
