"""Scores for actions that pick an entity, however many entities there are."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.networks.layers import Style, dense


class Pointer(nn.Module):
    """Each entity's embedding weighs the features of its pairing with each agent."""

    style: Style
    num_actions: int  # Those beyond the entities are scored against the best entity.

    @nn.compact
    def __call__(self, hidden: Array, embeddings: Array, features: Features) -> Array:
        """[..., agent, action]."""
        assert features.pairs is not None and features.entity_mask is not None
        num_entities, width = features.pairs.shape[-2:]
        weights = dense(self.style, embeddings, width + 1, gain=0.1)
        shift = dense(self.style, hidden, width + 1, gain=0.01)
        weights += shift.astype(jnp.float32)[..., None, :]  # Its gradient sums over all entities.
        scores = weights[..., -1] + (weights[..., :-1] * features.pairs).sum(-1)
        spare = self.num_actions - num_entities
        if not spare:
            return scores
        # Whether to pass depends on what would be picked instead, not on the scores' level.
        best = mask_scores(scores, features.entity_mask).argmax(-1, keepdims=True)
        pair = jnp.take_along_axis(features.pairs, best[..., None], -2)[..., 0, :]
        margin = dense(self.style, pair, spare, gain=0.01)
        margin += dense(self.style, hidden, spare, gain=0.01)
        return jnp.concatenate([scores, jnp.take_along_axis(scores, best, -1) + margin], -1)
