"""Proximal policy optimisation (Schulman et al., 2017).

Each update collects a rollout, estimates its advantages, and descends a clipped loss on them.
"""

import functools

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import GOES_ON, Env
from jaxswarm.learners import shards
from jaxswarm.learners.categorical import log_prob_and_entropy
from jaxswarm.learners.learner import Learner, LearnerState, linear
from jaxswarm.learners.reward_scale import RewardScale
from jaxswarm.learners.rollout import Rollout
from jaxswarm.learners.stats import Stats, masked_mean, stat
from jaxswarm.networks.policy import NetworkPolicy, has_memory
from jaxswarm.options import option, optional
from jaxswarm.registry import register


class PPOState(LearnerState):
    reward_scale: RewardScale


class Batch(struct.PyTreeNode):
    """A rollout with what is learned from it, float32[time, env, stream] each."""

    rollout: Rollout
    log_prob: Array  # of the actions, when they were taken
    advantage: Array  # normalised
    value_target: Array


@register
class PPO(Learner):
    """PPO with shared weights: IPPO where each agent decides, or MAPPO with a central critic.

    Under one controller, the ratio is that of the joint action. A subclass can replace
    `advantages`, `value_targets`, `policy_loss`, `value_loss` or `loss`.
    """

    name = "ppo"

    num_epochs: int = option(2, "passes over each rollout", checks.integer, 1, 1000)
    num_minibatches: int = option(8, "per pass", checks.integer, 1, 2**16)
    minibatch_by: str = option(
        "world", "world (faster; a GRU needs it) or step", checks.choice, ("world", "step")
    )
    gae_lambda: float = option(0.95, "lambda of GAE", checks.number, 0, 1, traced=True)
    clip: float = option(0.2, "of the probability ratio", checks.positive, traced=True)
    final_clip: float | None = option(
        None, "where it falls to; none: constant", optional(checks.positive), traced=True
    )
    clip_value: bool = option(False, "clip the value's change by as much", checks.flag)
    value_weight: float = option(0.5, "of the squared value error", checks.number, 0, traced=True)
    entropy_weight: float = option(0.01, "of the entropy bonus", checks.number, 0, traced=True)
    final_entropy_weight: float | None = option(
        None, "where it falls to; none: constant", optional(checks.number), 0, traced=True
    )
    normalise_reward: bool = option(True, "divide rewards by the returns' spread", checks.flag)

    def init(self, seed: Array | int, env: Env) -> PPOState:
        scale = RewardScale.init(self.num_envs, env.num_streams)
        return PPOState(**vars(super().init(seed, env)), reward_scale=scale)

    def update(self, state: PPOState) -> tuple[PPOState, Stats]:
        collect_key, fit_key = jax.random.split(state.key)
        state, rollout, stats = self.collect(collect_key, state)
        state, batch = self.prepare(state, rollout)
        loss = functools.partial(self.loss, progress=self.progress(state))
        sizes = self.num_epochs, self.num_minibatches, self.minibatch_by == "step"
        state, losses = self.fit(fit_key, state, batch, loss, *sizes)
        return state, stats | losses | {"learner/reward": stat(rollout.reward, rollout.valued)}

    def prepare(self, state: PPOState, rollout: Rollout) -> tuple[PPOState, Batch]:
        """Scales the rewards, and computes the targets."""
        env = state.policy.env
        if self.normalise_reward:
            discount = self.gamma(env) * (rollout.stream == GOES_ON)
            scale = state.reward_scale.update(rollout.reward, rollout.valued, discount)
            state = state.replace(reward_scale=scale)
            rollout = rollout.replace(reward=rollout.reward / scale.spread)
        advantage = self.advantages(rollout, self.next_outputs(state)[1], self.gamma(env))
        return state, Batch(
            rollout,
            log_prob=_log_prob_and_entropy(env, rollout.scores, rollout)[0],
            advantage=normalised(advantage, rollout.acted),
            value_target=self.value_targets(rollout, advantage),
        )

    def advantages(self, rollout: Rollout, last_value: Array, gamma: Array) -> Array:
        """float32[time, env, stream]: GAE. `last_value`, [env, stream], follows the last step."""
        return rollout.advantages(rollout.value, last_value, gamma, self.gae_lambda)

    def value_targets(self, rollout: Rollout, advantage: Array) -> Array:
        """float32[time, env, stream]: the λ-returns."""
        return rollout.value + advantage

    def loss(
        self, policy: NetworkPolicy, batch: Batch, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The loss of a minibatch, and the figures to log."""
        rollout, clip = batch.rollout, linear(self.clip, self.final_clip, progress)
        logits, value = rollout.outputs(policy)
        log_prob, entropy = _log_prob_and_entropy(policy.env, logits, rollout)
        log_ratio = jnp.where(rollout.acted, log_prob - batch.log_prob, 0)
        ratio = jnp.exp(log_ratio)
        parts = {
            "policy_loss": masked_mean(
                self.policy_loss(ratio, batch.advantage, clip), rollout.acted
            ),
            "value_loss": masked_mean(self.value_loss(value, batch, clip), rollout.valued),
            "entropy": masked_mean(entropy, rollout.acted),
            "kl": masked_mean(ratio - 1 - log_ratio, rollout.acted),
        }
        bonus = linear(self.entropy_weight, self.final_entropy_weight, progress) * parts["entropy"]
        return parts["policy_loss"] + self.value_weight * parts["value_loss"] - bonus, parts

    def policy_loss(self, ratio: Array, advantage: Array, clip: Array) -> Array:
        """float32[time, env, stream]: the clipped surrogate, from new over old probabilities."""
        return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)

    def value_loss(self, value: Array, batch: Batch, clip: Array) -> Array:
        """float32[time, env, stream]: the squared error of the new `value`."""
        if self.clip_value:
            value = jnp.clip(value, batch.rollout.value - clip, batch.rollout.value + clip)
        return (value - batch.value_target) ** 2

    def check(self, env: Env) -> None:
        if self.network.trait("joint_actions"):
            raise checks.InputError("network.joint_actions is for DQN only")
        super().check(env)
        if self.minibatch_by == "step":
            if has_memory(jax.eval_shape(NetworkPolicy(env, None, self.network).init)):
                raise checks.InputError(
                    "a network with memory, as with gru_width, needs minibatch_by world"
                )
            if self.steps_per_update < self.num_minibatches:
                raise checks.InputError("num_minibatches is above num_envs × rollout_steps")


def normalised(advantage: Array, acted: Array) -> Array:
    """With mean 0 and spread 1 over the decisions of the whole batch, on all devices.

    A small minibatch has no such statistics of its own. A lone decision is left as it is.
    """
    total, count = shards.total(stat(advantage, acted))
    centred = advantage - total / jnp.maximum(count, 1)
    variance = shards.total(stat(centred**2, acted))[0] / jnp.maximum(count, 1)
    return jnp.where(count > 1, centred / (jnp.sqrt(variance) + 1e-8), advantage)


def _log_prob_and_entropy(env: Env, logits: Array, rollout: Rollout) -> tuple[Array, Array]:
    """Per stream: a controller's action is the joint one of the agents that acted."""
    log_prob, entropy = log_prob_and_entropy(logits, rollout.action_mask, rollout.action)
    if not env.centralised:
        return log_prob, entropy
    acted = rollout.agent_acted
    return log_prob.sum(-1, keepdims=True, where=acted), entropy.sum(-1, keepdims=True, where=acted)
