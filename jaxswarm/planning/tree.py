"""A search tree as a hash table of states, with statistics for each agent's actions apart.

No node stores a successor. Every simulation draws its steps anew and looks up where it landed,
so each outcome of an action is met as often as it happens.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

EMPTY = 0
GOLDEN = np.uint32(0x9E3779B9)  # Its multiples spread evenly over the 32-bit words.


class Tree(struct.PyTreeNode):
    owner: Array  # uint32[node]; the fingerprint of the state that holds each place
    moments: Array  # float32[node, 3]; visits, and the sums of their surprises and the squares
    actions: Array  # float32[node, agent, action, 2]; visits, and the sum of their surprises

    @classmethod
    def empty(cls, num_nodes: int, num_agents: int, num_actions: int) -> Tree:
        actions = jnp.zeros((num_nodes, num_agents, num_actions, 2))
        return cls(jnp.full(num_nodes, EMPTY, jnp.uint32), jnp.zeros((num_nodes, 3)), actions)

    def place(self, mark: Array) -> Array:
        return (mark % len(self.owner)).astype(jnp.int32)

    def holds(self, mark: Array) -> Array:
        return self.owner[self.place(mark)] == mark

    def estimates(self, mark: Array, prior_visits: Array) -> tuple[Array, Array]:
        """How much better than its guide's word each action has turned out, and the standard
        error of that, float32[agent, action] each. The guide's word counts as `prior_visits`."""
        node = self.place(mark)
        visits, total, squares = self.moments[node]
        mean = total / jnp.maximum(visits, 1)
        variance = jnp.maximum(squares / jnp.maximum(visits, 1) - mean**2, 0)
        tries, sums = jnp.unstack(self.actions[node], axis=-1)
        weight = tries + prior_visits
        return (sums - tries * mean) / weight, jnp.sqrt(variance / weight)

    def record(self, marks: Array, action: Array, surprise: Array, wanted: Array) -> Tree:
        """Adds visits, [visit] each. A new state takes its place unless another already has."""
        nowhere, nodes = len(self.owner), self.place(marks)
        claims = jnp.where(wanted & (self.owner[nodes] == EMPTY), nodes, nowhere)
        tree = self.replace(owner=self.owner.at[claims].max(marks, mode="drop"))
        nodes = jnp.where(wanted & tree.holds(marks), nodes, nowhere)
        powers = jnp.stack([jnp.ones_like(surprise), surprise, surprise**2], -1)
        taken = nodes[:, None], np.arange(action.shape[-1]), action
        return tree.replace(
            moments=tree.moments.at[nodes].add(powers, mode="drop"),
            actions=tree.actions.at[taken].add(powers[:, None, :2], mode="drop"),
        )


def fingerprint(state: Any, depth: Array | int) -> Array:
    """uint32[]: a hash of a state at a depth, never `EMPTY`."""
    total, offset = jnp.uint32(depth), 1
    for leaf in jax.tree.leaves(state):
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            leaf = leaf.astype(jnp.float32).view(jnp.uint32)
        words = leaf.astype(jnp.uint32).ravel()
        salts = np.arange(offset, offset + len(words), dtype=np.uint32) * GOLDEN
        total, offset = total + _scramble(words + salts).sum(), offset + len(words)
    return jnp.maximum(_scramble(total), 1)


def _scramble(word: Array) -> Array:
    """uint32 to uint32, each bit of which depends on all: MurmurHash3's finaliser."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
