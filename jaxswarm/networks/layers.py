"""Layers that take their initialisation and precision from the config. Use in compact methods."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxswarm.networks.config import NetworkConfig


def initialisers(config: NetworkConfig, fan_in: int, gain: float = 1.0) -> dict[str, Any]:
    """Keywords for a Flax layer. Uniform draws, which compile faster than orthogonal ones."""
    if config.init == "torch":
        return {"kernel_init": _uniform(fan_in**-0.5), "bias_init": _uniform(fan_in**-0.5)}
    return {"kernel_init": _uniform(gain * (3 / fan_in) ** 0.5), "bias_init": nn.initializers.zeros}


def dense(config: NetworkConfig, x: Array, width: int, gain: float = 1.0) -> Array:
    """A linear layer whose outputs start at `gain` times the size of its inputs."""
    # With one axis of samples, XLA copies much less for the kernel's gradient on a CPU.
    return Dense(config, width, gain)(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


class Dense(nn.Module):
    """The parameters of Flax's own, with gradients that a CPU computes faster."""

    config: NetworkConfig
    width: int
    gain: float

    @nn.compact
    def __call__(self, x: Array) -> Array:
        draw = initialisers(self.config, x.shape[1], self.gain)
        kernel = self.param("kernel", draw["kernel_init"], (x.shape[1], self.width), jnp.float32)
        bias = self.param("bias", draw["bias_init"], (self.width,), jnp.float32)
        return _affine(*(array.astype(self.config.dtype) for array in (x, kernel, bias)))


@jax.custom_jvp
def _affine(x: Array, kernel: Array, bias: Array) -> Array:
    # An accelerator would otherwise round float32 operands to about three digits.
    exact = jax.default_backend() != "cpu" and x.dtype == jnp.float32
    return jnp.matmul(x, kernel, precision="highest" if exact else None) + bias[None]


def _affine_jvp(inputs: tuple[Array, ...], changes: tuple[Any, ...]) -> tuple[Array, Array]:
    """The usual rule, written for the sake of its transpose."""
    (x, kernel, bias), (x_change, kernel_change, bias_change), terms = inputs, changes, []
    if not isinstance(kernel_change, SymbolicZero):
        if kernel.shape[0] > kernel.shape[1]:  # So that the narrower operand is transposed.
            kernel_change = jax.lax.optimization_barrier(kernel_change.T).T
        terms.append(x @ kernel_change)
    if not isinstance(bias_change, SymbolicZero):  # A product, since a sum of rows is slow.
        ones = jax.lax.optimization_barrier(jnp.ones((len(x), 1), x.dtype))
        terms.append(ones @ bias_change[None])
    if not isinstance(x_change, SymbolicZero):
        terms.append(x_change @ kernel)
    return _affine(x, kernel, bias), sum(terms[1:], terms[0])


_affine.defjvp(_affine_jvp, symbolic_zeros=True)


def activate(config: NetworkConfig, x: Array) -> Array:
    return getattr(nn, config.activation)(x)


def stack(config: NetworkConfig, x: Array, widths: Sequence[int]) -> Array:
    """Dense layers, each with the activation."""
    for width in widths:
        x = activate(config, dense(config, x, width))
    return x


def _uniform(bound: float) -> Callable[..., Array]:
    def draw(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return draw
