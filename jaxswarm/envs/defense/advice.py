"""A policy's view of the swarm, as advice to a person who makes the decisions."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.checks import InputError
from jaxswarm.envs.defense.observations import Obs
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.flags import usual_flags


class Adviser(Protocol):
    """A policy that scores its actions: every trained one, and this task's baselines."""

    def scores(self, memory: Any, obs: Any) -> tuple[Any, Array]:
        """The new memory, and logits or Q-values, float32[effector, action]."""


def ranks(policy: Any) -> bool:
    """Whether a policy scores each drone. One with a head for joint actions does not."""
    joint = getattr(getattr(policy, "config", None), "joint_actions", False)
    return hasattr(policy, "scores") and not joint


@usual_flags
def priorities(policy: Adviser, memory: Any, obs: Obs, action_mask: Array) -> Array:
    """float32[drone]: each drone's share of the effectors' attention under `policy`.

    It is the softmax of an effector's scores over the active drones, averaged over effectors.
    The shares sum to 1 while any drone is active; the others have 0. Pass the `memory` that
    `policy.act` is about to get: asking for advice does not advance it. The shares are
    probabilities only for PPO; for other policies, only their order has a meaning.
    """
    if not ranks(policy):
        raise InputError(f"{type(policy).__name__} does not score drones, so it has no priorities")
    drones = slice(len(obs.active))  # Without hold.
    _, scores = policy.scores(memory, obs)
    allowed = action_mask[:, drones]
    shares = jax.nn.softmax(mask_scores(scores[:, drones], allowed))
    return jnp.where(allowed, shares, 0).mean(0)
