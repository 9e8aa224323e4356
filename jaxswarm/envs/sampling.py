"""Drawing actions, and the random baseline that tasks share."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.flags import usual_flags

# Finite, so that entropy never meets 0 × -inf and an all-false mask gives a uniform choice.
MASKED = -1e9


def mask_scores(scores: Array, action_mask: Array) -> Array:
    """Logits or Q-values, [..., action], in which no forbidden action can win."""
    return jnp.where(action_mask, scores, MASKED)


def pick(draw: Array, logits: Array) -> Array:
    """int32[...] from uniform draws, float32[...], and logits [..., action].

    Inverts the distribution function: one random number per choice, where the Gumbel trick
    takes one per action.
    """
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    cumulative = jnp.cumsum(weights, -1)
    threshold = draw[..., None] * cumulative[..., -1:]
    # A parallel sum need not be monotonic in its last bit, so rule out zero weights here too.
    return jnp.argmax((cumulative >= threshold) & (weights > 0), -1).astype(jnp.int32)


def sample_best(key: Array, scores: Array, action_mask: Array) -> Array:
    """int32[...]: the best allowed action, with a draw among ties."""
    scores = mask_scores(scores, action_mask)
    return sample_allowed(key, scores == scores.max(-1, keepdims=True))


def sample_allowed(key: Array, action_mask: Array) -> Array:
    """int32[...]: uniform over the allowed actions, or over all if none is allowed."""
    return pick_allowed(jax.random.uniform(key, action_mask.shape[:-1]), action_mask)


def pick_allowed(draw: Array, action_mask: Array) -> Array:
    """int32[...]: uniform over the allowed actions, from uniform draws, float32[...], and a mask,
    bool[..., action]."""
    # Counts on the mask's bits, 32 to a word: several times faster than a running sum of flags.
    num_actions = action_mask.shape[-1]
    width, worlds = min(num_actions, 32), action_mask.shape[:-1]
    flags = jnp.pad(action_mask, [*((0, 0) for _ in worlds), (0, -num_actions % width)])
    flags = flags.reshape(*worlds, -1, width).astype(jnp.uint32)
    words = (flags << jnp.arange(width, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)
    count = jax.lax.population_count(words).astype(jnp.int32).sum(-1)
    choices = jnp.where(count > 0, count, num_actions)
    rank = jnp.minimum((draw * choices).astype(jnp.int32), choices - 1)
    return jnp.where(count > 0, nth_bit(words, rank, num_actions), rank)


def nth_bit(words: Array, rank: Array, num_bits: int) -> Array:
    """int32[...]: where set bit `rank`, from 0, is in the first `num_bits` of uint32[..., word]."""
    firsts, place = 32 * jnp.arange(words.shape[-1]), jnp.zeros_like(rank)
    for level in reversed(range((num_bits - 1).bit_length())):  # A bisection.
        widths = (place + 2**level)[..., None] - firsts
        low = (jnp.uint32(1) << jnp.clip(widths, 0, 31).astype(jnp.uint32)) - 1
        below = jax.lax.population_count(jnp.where(widths < 32, words & low, words))
        place += jnp.where(below.astype(jnp.int32).sum(-1) <= rank, 2**level, 0)
    return place


class RandomPolicy(Policy):
    """Uniform over each agent's allowed actions."""

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        return memory, sample_allowed(key, action_mask)
