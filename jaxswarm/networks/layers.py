"""Layers that take their initialisation and precision from a `Style`. Use in compact methods."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm import cpu


@dataclasses.dataclass(frozen=True)
class Style:
    activation: str = "relu"
    init: str = "scaled"  # or "torch"
    dtype: str = "float32"  # What layers compute in. Weights stay float32, to run on any device.


def initialisers(style: Style, fan_in: int, gain: float = 1.0) -> dict[str, Any]:
    """Keywords for a Flax layer. Uniform draws, which compile faster than orthogonal ones."""
    if style.init == "torch":
        return {"kernel_init": _uniform(fan_in**-0.5), "bias_init": _uniform(fan_in**-0.5)}
    return {"kernel_init": _uniform(gain * (3 / fan_in) ** 0.5), "bias_init": nn.initializers.zeros}


def dense(style: Style, x: Array, width: int, gain: float = 1.0) -> Array:
    """A linear layer whose outputs start at `gain` times the size of its inputs."""
    # With one axis of samples, XLA copies much less for the kernel's gradient on a CPU.
    return Dense(style, width, gain)(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


class Dense(nn.Module):
    """The parameters of Flax's own, in the style's precision."""

    style: Style
    width: int
    gain: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        draw = initialisers(self.style, x.shape[1], self.gain)
        kernel = self.param("kernel", draw["kernel_init"], (x.shape[1], self.width), jnp.float32)
        bias = self.param("bias", draw["bias_init"], (self.width,), jnp.float32)
        dtype = self.style.dtype
        # The bias stays float32: its gradient is a sum over all rows, too long for bfloat16.
        return (x.astype(dtype) @ kernel.astype(dtype) + cpu.repeat_row(bias, len(x))).astype(dtype)


def activate(style: Style, x: Array) -> Array:
    return getattr(nn, style.activation)(x)


def stack(style: Style, x: Array, widths: Sequence[int]) -> Array:
    """Dense layers, each with the activation."""
    for width in widths:
        x = activate(style, dense(style, x, width))
    return x


def _uniform(bound: float) -> Callable[..., Array]:
    def draw(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return draw
