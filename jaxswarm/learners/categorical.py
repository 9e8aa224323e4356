"""Masked categorical distributions. The only importer of distrax, which is slow to load."""

import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.sampling import mask_scores


def log_prob_and_entropy(logits: Array, action_mask: Array, action: Array) -> tuple[Array, Array]:
    """Both float32[...], in nats, from logits [..., action]."""
    import distrax  # Only now, so that --help and bad options are answered at once.

    distribution = distrax.Categorical(mask_scores(logits, action_mask))
    # Its own `entropy` normalises a second time, and ends in a sum that is slow on a CPU.
    terms = jnp.exp(distribution.logits) * distribution.logits
    return distribution.log_prob(action), -terms.sum(-1, where=action_mask)
