"""The one network of both learners: PPO reads logits and a value, DQN advantages and a value."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Features
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.convnext import ConvNeXtBody
from jaxswarm.networks.layers import dense, stack
from jaxswarm.networks.pointer import Pointer
from jaxswarm.networks.sets import SetBody, Steering


class Network(nn.Module):
    """Serves one world, or many along leading axes. All agents share its parameters."""

    config: NetworkConfig
    num_agents: int
    num_actions: int
    centralised: bool

    @nn.compact
    def __call__(
        self, memory: Array, features: Features, world: Array | None = None, training: bool = False
    ) -> tuple[Array, Array, Array | None]:
        """The new memory [row, gru_width], the scores [agent, action] and the value [stream].

        There is one stream for a controller, else one per agent. A central critic reads `world`,
        the global state, and gives no value without it. Joint scores are [1, joint action].
        """
        config, embeddings = self.config, None
        _check_features(config, features)
        if config.body == "dense":
            hidden = features.vector
        elif config.body == "sets":
            hidden, embeddings = SetBody(config)(features)
        else:
            hidden = ConvNeXtBody(config)(features, training)
        hidden = stack(config, hidden, config.shared_widths)
        if config.gru_width:
            cell = nn.GRUCell(
                config.gru_width,
                recurrent_kernel_init=nn.linear.default_kernel_init,
                dtype=config.dtype,
            )
            memory = cell(memory, hidden)[0].astype(jnp.float32)
            hidden = jnp.concatenate([hidden, memory], -1)
        scores = self._scores(hidden, embeddings, features).astype(jnp.float32)

        if config.central_critic:
            if world is None:
                return memory, scores, None
            world = jnp.repeat(world[..., None, :], hidden.shape[-2], -2)
            hidden = jnp.concatenate([hidden, world], -1)
        value = dense(config, stack(config, hidden, config.value_widths), 1).astype(jnp.float32)
        value = value[..., 0]
        return memory, scores, value.mean(-1, keepdims=True) if self.centralised else value

    def _scores(self, hidden: Array, embeddings: Array | None, features: Features) -> Array:
        config, (*worlds, num_rows, _) = self.config, hidden.shape
        if config.joint_actions:
            hidden = stack(config, hidden.reshape(*worlds, 1, -1), config.policy_widths)
            return dense(config, hidden, self.num_actions**self.num_agents, gain=0.01)
        hidden = stack(config, hidden, config.policy_widths)
        if embeddings is not None and features.pairs is not None:
            scores = Pointer(config, self.num_actions)(hidden, embeddings, features)
        else:
            per_row = self.num_agents // num_rows * self.num_actions
            scores = dense(config, hidden, per_row, gain=0.01).reshape(*worlds, self.num_agents, -1)
        if embeddings is not None and features.bearings is not None:
            scores += Steering(config)(hidden, embeddings, features)
        if features.action_order is None:
            return scores
        # A sum in place of a gather, whose gradient would be a slow scatter.
        picks = features.action_order[..., None] == jnp.arange(self.num_actions)
        return jnp.where(picks, scores[..., None, :], 0).sum(-1)


def _check_features(config: NetworkConfig, features: Features) -> None:
    """Refuses a body that would go without its input, or pass over the encoder's main output."""
    if features.planes is not None:
        fitting = ["convnext", "convnext_small"]
    else:
        fitting = ["dense"] if features.entities is None else ["sets"]
    if config.body not in fitting:
        raise InputError(
            f"network.body {config.body!r} cannot read the {config.encoder!r} encoder; "
            f"use {' or '.join(fitting)}"
        )
