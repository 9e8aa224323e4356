"""Scripted controllers. `Random` and `Classic` are the source's, which ignore the action mask."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.envs.defense import estimates, rules
from jaxswarm.envs.defense.arrays import norm
from jaxswarm.envs.defense.observations import Obs
from jaxswarm.envs.defense.tracks import variance_sample
from jaxswarm.envs.sampling import MASKED, mask_scores
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.defense.env import Defense


class Scripted(Policy):
    env: "Defense"

    @usual_flags
    def scores(self, memory: Any, obs: Obs) -> tuple[Any, Array]:
        """The memory, and logits float32[effector, action], as a network's policy gives them."""
        logits = jnp.broadcast_to(self.rate(obs), (self.env.num_agents, self.env.num_slots))
        hold = self.env.num_actions - self.env.num_slots
        return memory, jnp.pad(logits, ((0, 0), (0, hold)), constant_values=MASKED)

    def rate(self, obs: Obs) -> Array:
        """float32[drone] or [effector, drone]: higher is more urgent."""
        raise NotImplementedError


class Random(Scripted):
    """Uniform over the whole swarm, active or not."""

    def rate(self, obs: Obs) -> Array:
        return jnp.zeros(self.env.num_slots)

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        return memory, jax.random.randint(key, (self.env.num_agents,), 0, obs.num_drones)


class Classic(Scripted):
    """The benchmark's heuristic: effector j takes the drone of rank j by threat score."""

    def rate(self, obs: Obs) -> Array:
        return -estimates.threat_scores(self.env, obs)[-1]

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        num_effectors = self.env.num_agents
        _, ranking = jax.lax.top_k(self.rate(obs), min(num_effectors, self.env.num_slots))
        return memory, ranking[jnp.arange(num_effectors) % obs.num_drones]


class Assignment(Scripted):
    """Greedy matching on cost, hit rate, urgency and turning time."""

    def rate(self, obs: Obs) -> Array:
        oldest, middle, newest = obs.tracks.detections
        variance = variance_sample(oldest, middle, newest)
        hit_rate = estimates.hit_rate(self.env, obs, variance, obs.time >= 2)
        cost, distance = estimates.cost_and_distance(self.env, obs, newest)
        stride = norm(newest - oldest) / jnp.clip(obs.time, 1, 2)
        steps_left = distance / jnp.maximum(stride, 0.01)
        turning = jnp.maximum(jnp.ceil(estimates.steps_to_lock(self.env, obs)), 1)
        score = cost * jnp.sqrt(hit_rate) / (steps_left + 20) ** 1.6 / (rules.CYCLE + turning - 1)
        score *= jnp.where(rules.assigned(obs.effectors.target, self.env.num_slots), 1.3, 1)
        score *= jnp.where(steps_left < 2 * turning, 0.2, 1)
        return mask_scores(jnp.log(score + 1e-30), obs.active)

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        def match_best(logits: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            effector = logits.max(1).argmax()
            drone = logits[effector].argmax()
            logits -= jnp.log(2) * (jnp.arange(self.env.num_slots) == drone)
            return logits.at[effector].set(-jnp.inf), (effector, drone)

        allowed = action_mask[:, : self.env.num_slots]  # It shows an arrival a step before `obs`.
        logits = mask_scores(self.rate(obs), allowed)
        _, (effectors, drones) = jax.lax.scan(match_best, logits, None, self.env.num_agents)
        action = jnp.zeros_like(drones).at[effectors].set(drones)
        return memory, jnp.where(allowed.any(-1), action, action_mask.argmax(-1))
