"""The published search network: ConvNeXt stages, FiLM, a Transformer and a local trunk.

Scales and biases stay float32: their gradients are sums over whole maps, too long for bfloat16.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.networks.layers import Style, dense, initialisers

MAX_DROP_RATE = 0.1  # Stochastic depth rises to this at the last global block.
MAX_SLICED_KERNEL = 4  # Larger ones would compile for too long as slices.


@dataclasses.dataclass(frozen=True)
class Size:
    width: int  # of the first stage and the local trunk; each later stage doubles it
    depths: tuple[int, ...]  # blocks per stage
    kernel: int  # of depthwise convolutions
    stem_stride: int
    dilations: tuple[int, ...]  # of the local blocks
    num_layers: int  # of the Transformer
    num_heads: int
    global_width: int
    local_width: int
    head_widths: tuple[int, ...]


PUBLISHED = Size(96, (3, 4, 6), 7, 1, (1, 2, 1), 3, 8, 1024, 384, (1536, 768, 384))
SMALL = Size(8, (1, 1), 3, 4, (1,), 1, 2, 32, 64, (64,))


class ConvNeXtBody(nn.Module):
    """Maps are [row, height, width, channel]."""

    style: Style
    size: Size

    @nn.compact
    def __call__(self, features: Features, training: bool) -> Array:
        """[..., row, width]."""
        assert features.planes is not None and features.local_planes is not None
        size, rows = self.size, features.vector.shape[:-1]
        context, planes, local_planes = (
            jax.lax.collapse(x, 0, len(rows))
            for x in (features.vector, features.planes, features.local_planes)
        )
        cells = self._stages(size, planes, context, training)
        overview = self._layer(self._transformer(size, cells, context), size.global_width)
        local = self._local(size, local_planes, overview)
        x = self._norm(jnp.concatenate([overview, local, context], -1))
        for width in size.head_widths:
            x = self._layer(x, width)
        return x.reshape(*rows, -1)

    def _stages(self, size: Size, x: Array, context: Array, training: bool) -> Array:
        rates = iter(np.linspace(0, MAX_DROP_RATE * training, sum(size.depths)).tolist())
        x = self._norm(_conv(self.style, x, size.width, max(3, size.stem_stride), size.stem_stride))
        for stage, depth in enumerate(size.depths):
            if stage:
                x = _conv(self.style, self._norm(x), 2 * x.shape[-1], kernel=2, stride=2)
            for _ in range(depth):
                x = Block(self.style, size.kernel, drop_rate=next(rates))(x)
            x = self._film(x, context)
        return x.reshape(len(x), -1, x.shape[-1])

    def _transformer(self, size: Size, cells: Array, context: Array) -> Array:
        """The class token beside the mean of the cells' tokens, [row, 2 × width]."""
        rows, num_cells, width = cells.shape
        summary = self.param("class_token", nn.initializers.normal(0.02), (1, 1, width))
        places = self.param("places", nn.initializers.normal(0.02), (num_cells, width))
        told = _dense(self.style, context, width)[:, None]
        x = jnp.concatenate([jnp.tile(summary, (rows, 1, 1)), told, cells + places], 1)
        for _ in range(size.num_layers):
            projected = _dense(self.style, self._norm(x), 3 * width)
            heads = projected.reshape(rows, -1, 3, size.num_heads, width // size.num_heads)
            attended = jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2))
            x += _dense(self.style, attended.reshape(x.shape), width)
            x += _dense(self.style, _gelu(_dense(self.style, self._norm(x), 4 * width)), width)
        x = self._norm(x)
        return jnp.concatenate([x[:, 0], x[:, 2:].mean(1)], -1)

    def _local(self, size: Size, x: Array, overview: Array) -> Array:
        x = self._norm(_conv(self.style, x, size.width, kernel=3))
        for dilation in size.dilations:
            x = Block(self.style, size.kernel, dilation)(x)
        x = self._layer(self._film(ResponseNorm()(x), overview), size.width // 2)
        return self._layer(x.reshape(len(x), -1), size.local_width)

    def _layer(self, x: Array, width: int) -> Array:
        return _gelu(self._norm(_dense(self.style, x, width)))

    def _norm(self, x: Array) -> Array:
        return _norm(self.style, x)

    def _film(self, x: Array, condition: Array) -> Array:
        """A scale and a shift per channel, which start as the identity."""
        layer = nn.Dense(2 * x.shape[-1], kernel_init=nn.initializers.zeros)
        scale, shift = jnp.split(layer(condition)[:, None, None], 2, -1)
        return (x * (1 + scale) + shift).astype(x.dtype)


class Block(nn.Module):
    style: Style
    kernel: int
    dilation: int = 1
    drop_rate: float = 0.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        style, width = self.style, x.shape[-1]
        branch = _conv(style, x, width, self.kernel, kernel_dilation=self.dilation, groups=width)
        branch = _gelu(_dense(style, _norm(style, branch), 4 * width))
        branch = _dense(style, ResponseNorm()(branch), width)
        scale = self.param("scale", nn.initializers.constant(1e-6), (width,))
        branch = (branch * scale).astype(x.dtype)
        return x + nn.Dropout(self.drop_rate, broadcast_dims=(1, 2, 3), deterministic=False)(branch)


class ResponseNorm(nn.Module):
    """Global response normalisation: channels compete by their norms over the map."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        gain = self.param("gain", nn.initializers.zeros, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        # The tiny term keeps the gradient finite where a channel is all zero.
        norms = jnp.sqrt(jnp.square(x).sum((1, 2), jnp.float32, keepdims=True) + 1e-12)
        return (x + gain * x * norms / (norms.mean(-1, keepdims=True) + 1e-6) + bias).astype(
            x.dtype
        )


def _conv(
    style: Style,
    x: Array,
    width: int,
    kernel: int,
    stride: int = 1,
    groups: int = 1,
    **options: Any,
) -> Array:
    options |= initialisers(style, kernel**2 * x.shape[-1] // groups)
    if kernel <= MAX_SLICED_KERNEL:
        options["conv_general_dilated"] = _small_conv
    options["promote_dtype"] = lambda x, w, bias, dtype: (x.astype(dtype), w.astype(dtype), bias)
    layer = nn.Conv(
        width, (kernel, kernel), stride, feature_group_count=groups, dtype=style.dtype, **options
    )
    return layer(x).astype(style.dtype)


def _small_conv(x: Array, kernel: Array, *arguments: Any, **options: Any) -> Array:
    def by(convolve: Callable[..., Array]) -> Callable[[Array, Array], Array]:
        return lambda x, kernel: convolve(x, kernel, *arguments, **options).astype(x.dtype)

    return jax.lax.platform_dependent(
        x, kernel, cpu=by(sliced_conv), default=by(jax.lax.conv_general_dilated)
    )


def sliced_conv(
    x: Array, kernel: Array, strides: Any, padding: str, rhs_dilation: Any, **_: Any
) -> Array:
    """A full or depthwise convolution from shifted slices, as `nn.Conv` calls it.

    Inside a loop on a CPU, XLA's own convolution and its gradient are many times slower.
    """
    side, stride, dilation = len(kernel), strides[0], rhs_dilation[0]
    reach = (side - 1) * dilation
    pads = jax.lax.padtype_to_pads(x.shape[1:3], (reach + 1,) * 2, strides, padding)
    x = jnp.pad(x, [(0, 0), *pads, (0, 0)])
    height, width = x.shape[1] - reach, x.shape[2] - reach
    shifted = [
        jax.lax.slice(
            x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, stride, stride, 1)
        )
        for i, j in np.indices((side, side)).reshape(2, -1).T * dilation
    ]
    weights = kernel.reshape(-1, kernel.shape[-1])
    if kernel.shape[2] == x.shape[3]:
        return jnp.concatenate(shifted, -1) @ weights
    pairs = zip(shifted, weights.astype(jnp.float32), strict=True)
    return jnp.asarray(sum(view * weight for view, weight in pairs))


def _dense(style: Style, x: Array, width: int) -> Array:
    """On a GPU, XLA lays maps and heads out in another order of axes. Without the barrier it
    would fuse their reordering into the product, and then fail to find tiles for it."""
    matrix = jax.lax.platform_dependent(
        x.reshape(-1, x.shape[-1]), cuda=jax.lax.optimization_barrier, default=lambda x: x
    )
    return dense(style, matrix, width).reshape(*x.shape[:-1], width)


def _norm(style: Style, x: Array) -> Array:
    return nn.LayerNorm(epsilon=1e-6 if x.ndim == 4 else 1e-5, dtype=style.dtype)(x)


def _gelu(x: Array) -> Array:
    return nn.gelu(x, approximate=False)
