"""A body for sets of entities: its output depends on neither their order nor their number."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.networks.layers import Style, dense, stack


class SetBody(nn.Module):
    style: Style
    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, features: Features) -> tuple[Array, Array]:
        """A summary, [..., row, width], and each entity's embedding, [..., row, entity, width]."""
        assert features.entities is not None and features.entity_mask is not None
        present = features.entity_mask[..., None]
        embeddings = stack(self.style, features.entities, self.widths) * present
        mean = embeddings.sum(-2) / jnp.maximum(present.sum(-2), 1)
        mean = jnp.broadcast_to(mean, (*features.vector.shape[:-1], mean.shape[-1]))
        return jnp.concatenate([features.vector, mean], -1), embeddings


class Steering(nn.Module):
    """Attends to entities, and favours the moves that head for those it attends to."""

    style: Style

    @nn.compact
    def __call__(self, hidden: Array, embeddings: Array, features: Features) -> Array:
        """What to add to the scores, [..., agent, action]."""
        assert features.bearings is not None and features.entity_mask is not None
        query = dense(self.style, hidden, embeddings.shape[-1], gain=0.3)
        interest = (query[..., None, :] * embeddings).sum(-1)
        interest += dense(self.style, embeddings, 1)[..., 0]
        attention = nn.softmax(mask_scores(interest, features.entity_mask))
        gain = 1 + dense(self.style, hidden, 1, gain=0.1)
        return gain * (attention[..., None] * features.bearings).sum(-2)
