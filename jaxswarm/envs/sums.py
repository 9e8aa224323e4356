"""Running sums that do not drift in float32."""

from jax import Array


def add(total: Array, rounding: Array, value: Array) -> tuple[Array, Array]:
    """The new total, and what rounding has left out of it, which the next call puts back.

    This is Kahan's summation. Without it, a million steps of -0.1 come to -100,958.
    """
    value += rounding
    new = total + value
    return new, value - (new - total)
