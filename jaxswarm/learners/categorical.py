"""Masked categorical distributions. The only importer of distrax, which is slow to load."""

import distrax
from jax import Array

from jaxswarm.envs.sampling import mask_scores


def log_prob_and_entropy(logits: Array, action_mask: Array, action: Array) -> tuple[Array, Array]:
    """Both float32[...], in nats, from logits [..., action]."""
    distribution = distrax.Categorical(mask_scores(logits, action_mask))
    return distribution.log_prob(action), distribution.entropy()
