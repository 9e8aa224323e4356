"""JAX's global flags, which a user sets for their own code and which ours must not depend on."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import jax

# Each flag's context manager, and JAX's default. Flags that only observe, such as
# `jax_debug_nans` and `jax_disable_jit`, are left to the user.
USUAL: tuple[tuple[Any, Any], ...] = (
    (jax.enable_x64, False),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.default_prng_impl, "threefry2x32"),  # Under `vmap`, "rbg" reads only the first key.
    (jax.threefry_partitionable, True),
)


@contextlib.contextmanager
def usual() -> Iterator[None]:
    """Within it, this thread computes in 32 bits, broadcasts and draws as JAX does by default."""
    with contextlib.ExitStack() as stack:
        for flag, default in USUAL:
            if flag.value != default:
                stack.enter_context(flag(default))
        yield


def usual_flags[F: Callable[..., Any]](function: F) -> F:
    """`function` within `usual`, so that it gives the same results under any flags."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if all(flag.value == default for flag, default in USUAL):
            return function(*args, **keywords)  # An adapter's step is only microseconds long.
        with usual():
            return function(*args, **keywords)

    return cast(F, call)
