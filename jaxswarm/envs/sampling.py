"""Drawing actions, and the random baseline that tasks share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.envs.keys import GOLDEN, scramble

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


def sample_best(key: Array, scores: Array, action_mask: Array) -> Array:
    """int32[...]: the best allowed action, with a draw among ties."""
    scores = mask_scores(scores, action_mask)
    return sample_allowed(key, scores == scores.max(-1, keepdims=True))


def sample_allowed(key: Array, action_mask: Array) -> Array:
    """int32[...]: uniform over the allowed actions, or over all if none is allowed."""
    return pick_allowed(jax.random.bits(key, action_mask.shape[:-1], jnp.uint32), action_mask)


def pick_allowed(draw: Array, action_mask: Array) -> Array:
    """`sample_allowed` from random bits, uint32[...]."""
    num_actions = action_mask.shape[-1]
    # Each allowed action gets a ticket, hashed from one draw, and the highest wins. The low bits
    # carry the action, so that one integer maximum does it all: several times faster than `sample`.
    actions = np.arange(num_actions, dtype=np.uint32)
    low = np.uint32(2 ** (num_actions - 1).bit_length() - 1)
    tickets = scramble(draw[..., None] + actions * GOLDEN) >> 1 & ~low | actions
    tickets = jnp.where(action_mask, tickets | np.uint32(2**31), tickets)
    while (size := tickets.shape[-1]) > 32:  # XLA does not vectorise a longer reduction.
        tickets = jnp.maximum(tickets[..., : -(size // 2)], tickets[..., size // 2 :])
    return (tickets.max(-1) & low).astype(jnp.int32)


def as_uniform(word: Array) -> Array:
    """float32 in [0, 1), from random bits in uint32."""
    return (word >> 8).astype(jnp.int32) * 2.0**-24


class RandomPolicy(Policy):
    """Uniform over each agent's allowed actions."""

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        return memory, sample_allowed(key, action_mask)
