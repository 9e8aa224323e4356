"""Drawing actions, and the random baseline that tasks share."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Policy

# Finite, so that entropy never meets 0 × -inf and an all-false mask gives a uniform choice.
MASKED = -1e9


def mask_scores(scores: Array, action_mask: Array) -> Array:
    """Logits or Q-values, [..., action], in which no forbidden action can win."""
    return jnp.where(action_mask, scores, MASKED)


def sample(key: Array, logits: Array) -> Array:
    """int32[...] from logits [..., action].

    Inverts the distribution function: one random number per choice where the Gumbel trick
    takes one per action, and random bits are dear on a CPU.
    """
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    cumulative = jnp.cumsum(weights, -1)
    threshold = jax.random.uniform(key, (*logits.shape[:-1], 1)) * cumulative[..., -1:]
    # A parallel sum need not be monotonic in its last bit, so rule out zero weights here too.
    return jnp.argmax((cumulative >= threshold) & (weights > 0), -1).astype(jnp.int32)


def sample_allowed(key: Array, action_mask: Array) -> Array:
    """int32[...]: uniform over the allowed actions, or over all if none is allowed."""
    return sample(key, mask_scores(jnp.zeros(action_mask.shape), action_mask))


class RandomPolicy(Policy):
    """Uniform over each agent's allowed actions."""

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        return memory, sample_allowed(key, action_mask)
