"""The built-in networks. PPO reads logits and a value from them, and DQN advantages and a value."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import Features
from jaxswarm.networks import convnext
from jaxswarm.networks.layers import Style, dense, stack
from jaxswarm.networks.pointer import Pointer
from jaxswarm.networks.sets import SetBody, Steering
from jaxswarm.options import option, sizes
from jaxswarm.registry import register

MAX_WIDTH = 16_384
PRECISIONS = ("float32", "bfloat16", "auto")  # auto: bfloat16 on an accelerator

Widths = tuple[int, ...]


@register(name="dense")
class DenseNetwork(nn.Module):
    """Features → body → shared layers → GRU → a head for scores and a head for the value.

    All agents share its parameters. This body is the features' vector; subclasses have others.
    """

    reads: ClassVar[str] = "vector"

    num_agents: int
    num_actions: int
    entity_widths: Widths = option((32,), "layers on each entity", sizes, MAX_WIDTH)
    shared_widths: Widths = option((), "layers below both heads", sizes, MAX_WIDTH)
    gru_width: int = option(0, "recurrent memory; 0: none", checks.integer, 0, MAX_WIDTH)
    policy_widths: Widths = option((64, 64), "layers of the scores' head", sizes, MAX_WIDTH)
    value_widths: Widths = option((64, 64), "layers of the value's head", sizes, MAX_WIDTH)
    prior_weight: float = option(0.0, "of the encoder's prior, added to scores", checks.number)
    central_critic: bool = option(False, "the value also reads the global state", checks.flag)
    joint_actions: bool = option(False, "one score per joint action (DQN)", checks.flag)
    activation: str = option("relu", "relu or tanh", checks.choice, ("relu", "tanh"))
    initialiser: str = option(  # Flax modules have a method named `init`.
        "scaled", "scaled, or torch: PyTorch's", checks.choice, ("scaled", "torch"), alias="init"
    )
    precision: str = option(
        "float32", f"of layers: {', '.join(PRECISIONS)}", checks.choice, PRECISIONS
    )

    @property
    def style(self) -> Style:
        auto = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        return Style(self.activation, self.initialiser, self.precision.replace("auto", auto))

    def initial_memory(self, features: Any) -> Array:
        """float32[row, gru_width]."""
        rows = len(self._readable(features).vector)
        return jnp.zeros((rows, self.gru_width) if self.gru_width else 0)

    def body(self, features: Features, training: bool) -> tuple[Array, Array | None]:
        """A summary, [..., row, width], and any embeddings, [..., row, entity, width]."""
        return features.vector, None

    @nn.compact
    def __call__(
        self,
        memory: Array,
        features: Any,
        global_state: Array | None = None,
        training: bool = False,
    ) -> tuple[Array, Array, Array | None]:
        """The new memory, the scores [..., agent, action] and the values [..., row].

        A central critic gives no value without `global_state`. Joint scores are
        [..., 1, joint action].
        """
        style, features = self.style, self._readable(features)
        hidden, embeddings = self.body(features, training)
        hidden = stack(style, hidden, self.shared_widths)
        if self.gru_width:
            cell = nn.GRUCell(
                self.gru_width,
                recurrent_kernel_init=nn.linear.default_kernel_init,
                dtype=style.dtype,
            )
            memory = cell(memory, hidden)[0].astype(jnp.float32)
            hidden = jnp.concatenate([hidden, memory], -1)
        scores = self._scores(hidden, embeddings, features)

        if self.central_critic:
            if global_state is None:
                return memory, scores, None
            for_each_row = jnp.repeat(global_state[..., None, :], hidden.shape[-2], -2)
            hidden = jnp.concatenate([hidden, for_each_row], -1)
        return memory, scores, dense(style, stack(style, hidden, self.value_widths), 1)[..., 0]

    def _scores(self, hidden: Array, embeddings: Array | None, features: Features) -> Array:
        style, (*worlds, num_rows, _) = self.style, hidden.shape
        if self.joint_actions:
            hidden = stack(style, hidden.reshape(*worlds, 1, -1), self.policy_widths)
            return dense(style, hidden, self.num_actions**self.num_agents, gain=0.01)
        hidden = stack(style, hidden, self.policy_widths)
        if embeddings is not None and features.pairs is not None:
            scores = Pointer(style, self.num_actions)(hidden, embeddings, features)
        else:
            per_row = self.num_agents // num_rows * self.num_actions
            scores = dense(style, hidden, per_row, gain=0.01).reshape(*worlds, self.num_agents, -1)
        if embeddings is not None and features.bearings is not None:
            scores += Steering(style)(hidden, embeddings, features)
        if self.prior_weight and features.prior is not None:
            scores += self.prior_weight * features.prior
        return scores

    def _readable(self, features: Any) -> Features:
        """Refuses to go without this body's input, or to pass over the encoder's main output."""
        features = Features(features) if isinstance(features, Array) else features
        if not isinstance(features, Features):
            raise checks.InputError(
                "the built-in networks read jaxswarm.Features or one array, and this encoder "
                f"returns a {type(features).__name__}: give a network of your own"
            )
        main, bodies = "vector", "dense"
        if features.planes is not None:
            main, bodies = "planes", "convnext or convnext_small"
        elif features.entities is not None:
            main, bodies = "entities", "sets"
        if self.reads != main:
            raise checks.InputError(
                f"this network.body reads {self.reads}, but the encoder gives {main}; use {bodies}"
            )
        return features


@register(name="sets")
class SetNetwork(DenseNetwork):
    reads: ClassVar[str] = "entities"

    def body(self, features: Features, training: bool) -> tuple[Array, Array]:
        return SetBody(self.style, self.entity_widths)(features)


@register(name="convnext")
class ConvNeXtNetwork(DenseNetwork):
    reads: ClassVar[str] = "planes"
    size: ClassVar[convnext.Size] = convnext.PUBLISHED

    def body(self, features: Features, training: bool) -> tuple[Array, None]:
        return convnext.ConvNeXtBody(self.style, self.size)(features, training), None


@register(name="convnext_small")
class SmallConvNeXtNetwork(ConvNeXtNetwork):
    size: ClassVar[convnext.Size] = convnext.SMALL
