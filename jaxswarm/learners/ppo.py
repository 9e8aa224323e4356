"""Proximal policy optimisation: collect a rollout, estimate advantages, descend in minibatches."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import Worlds
from jaxswarm.envs.contract import ENDS, GOES_ON, Env, Features
from jaxswarm.envs.sampling import mask_scores, pick
from jaxswarm.flags import usual_flags
from jaxswarm.learners import shards
from jaxswarm.learners.categorical import log_prob_and_entropy
from jaxswarm.learners.footprint import Need, Sizes, num_bytes
from jaxswarm.learners.learner import Learner, LearnerState, linear
from jaxswarm.learners.reward_scale import RewardScale
from jaxswarm.learners.rollout import Rollout, forget
from jaxswarm.learners.shards import PerWorld
from jaxswarm.learners.stats import Stats, masked_mean, stat
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import option, optional

# A rollout keeps its features, which saves encoding them twice, unless they are larger than
# this. Then it keeps the compact observations.
MAX_FEATURE_BYTES = 2**30


class PPOState(LearnerState):
    memory: PerWorld[Array]  # float32[env, row, gru_width]
    reward_scale: RewardScale


class Seen(struct.PyTreeNode):
    """What the network read and gave in a step. Every field starts with [env]."""

    inputs: Any  # `Features`, or compact observations
    world: Array | None  # float32[feature]; the global state, for a central critic
    memory: Array  # float32[row, gru_width]; before the step
    logit: Array  # float32[agent, action]
    value: Array  # float32[stream]


class Batch(struct.PyTreeNode):
    """A rollout with what is learned from it, float32[time, env, stream] each."""

    rollout: Rollout
    log_prob: Array
    advantage: Array  # normalised
    value_target: Array

    def of_worlds(self, rows: Array) -> "Batch":
        """`[:, rows]` of every array, as a gather of a matrix's rows, which a CPU does fastest."""
        num_steps, num_envs, _ = self.advantage.shape
        places = (num_envs * jnp.arange(num_steps)[:, None] + rows).ravel().astype(jnp.uint32)

        def pick(array: Array) -> Array:
            matrix = array.reshape(num_steps * num_envs, math.prod(array.shape[2:]))
            picked = matrix.at[places].get(mode="promise_in_bounds")
            return picked.reshape(num_steps, len(rows), *array.shape[2:])

        return jax.tree.map(pick, self)


class PPO(Learner):
    name = "ppo"
    state_class = PPOState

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

    def check(self, env: Env) -> None:
        if self.network.joint_actions:
            raise checks.InputError("network.joint_actions is for DQN only")
        if self.network.gru_width and self.minibatch_by == "step":
            raise checks.InputError("network.gru_width needs minibatch_by world")
        if self.minibatch_by == "step" and self.steps_per_update < self.num_minibatches:
            raise checks.InputError("num_minibatches is above num_envs × rollout_steps")
        super().check(env)

    def needs(self, sizes: Sizes) -> list[Need]:
        steps = self.steps_per_update
        step = (
            sizes.features if self._keeps_features(sizes.features) else sizes.obs
        ) + sizes.records
        count = self._minibatches_in(steps if self.minibatch_by == "step" else self.num_envs)
        minibatch = steps // count * (step + sizes.features + sizes.activations)
        return [
            *super().needs(sizes),
            Need("rollout", "lower --num-envs or --rollout-steps", steps * step),
            Need("minibatch", "raise --num-minibatches, or lower --num-envs", minibatch),
        ]

    @property
    def max_shards(self) -> int:
        """Each device takes an equal part of every minibatch."""
        by_world = self.minibatch_by == "world"
        return self.num_envs // (self._minibatches_in(self.num_envs) if by_world else 1)

    @usual_flags
    def init(self, seed: Array, env: Env) -> PPOState:
        shared = self.shared_state(seed, env)
        memory = shared["policy"].init()
        return PPOState(
            **shared,
            memory=jnp.broadcast_to(memory, (self.own_envs, *memory.shape)),
            reward_scale=RewardScale.init(self.own_envs, env.num_streams),
        )

    @usual_flags
    def update(self, state: PPOState) -> tuple[PPOState, Stats]:
        collect_key, learn_key = jax.random.split(state.key)
        state, rollout, episodes = self.collect(collect_key, state)
        state, batch = self.prepare(state, rollout)
        state, losses = self.learn(learn_key, state, batch)
        return state.replace(num_updates=state.num_updates + 1), episodes | losses

    def collect(self, key: Array, state: PPOState) -> tuple[PPOState, Rollout, Stats]:
        """Plays `rollout_steps` steps in every world."""

        def act(draws: Array, memory: Array, worlds: Worlds) -> tuple[Array, Array, Seen]:
            features, world, (new_memory, logit, value) = _look(state.policy, memory, worlds)
            keeps_features = self._keeps_features(num_bytes(features) // self.own_envs)
            seen = Seen(features if keeps_features else worlds.obs, world, memory, logit, value)
            return new_memory, pick(draws[0], mask_scores(logit, worlds.action_mask)), seen

        worlds, memory, rollout, stats = self.roll_out(key, state, state.memory, act)
        stats["learner/reward"] = stat(rollout.reward, rollout.valued)
        return state.replace(worlds=worlds, memory=memory), rollout, stats

    def prepare(self, state: PPOState, rollout: Rollout) -> tuple[PPOState, Batch]:
        """Scales the rewards and estimates the advantages."""
        env, gamma = state.policy.env, self.gamma(state.policy.env)
        if self.normalise_reward:
            goes_on = rollout.stream == GOES_ON
            scale = state.reward_scale.update(rollout.reward, rollout.valued, gamma * goes_on)
            state = state.replace(reward_scale=scale)
            rollout = rollout.replace(reward=rollout.reward / scale.spread)
        *_, (_, _, last_value) = _look(state.policy, state.memory, state.worlds)
        advantage = advantages(rollout, last_value, gamma, self.gae_lambda)
        log_prob, _ = _log_prob_and_entropy(env, rollout.seen.logit, rollout)
        return state, Batch(
            rollout, log_prob, normalised(advantage, rollout.acted), rollout.seen.value + advantage
        )

    def learn(self, key: Array, state: PPOState, batch: Batch) -> tuple[PPOState, Stats]:
        """Descends the loss for `num_epochs` passes over the batch."""
        progress = self.progress(state)
        rate = linear(self.learning_rate, self.final_learning_rate, progress)
        if self.minibatch_by == "step":
            batch = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[None], batch)
        size = batch.advantage.shape[1]
        count = self._minibatches_in(size)
        order = jnp.arange(size)  # Worlds are independent, so one pass needs no shuffle.
        if self.num_epochs > 1 or self.minibatch_by == "step":
            order = jax.random.permutation(key, jnp.tile(order, (self.num_epochs, 1)), 1, True)

        def step(carry: tuple[Any, Any], rows: Array) -> tuple[tuple[Any, Any], Stats]:
            params, optimiser = carry
            minibatch = batch.of_worlds(rows)
            gradient, report = jax.grad(self.loss, has_aux=True)(
                params, state.policy, minibatch, progress
            )
            return self.descend(params, optimiser, gradient, rate), report

        start = (state.policy.params, state.optimiser)
        (params, optimiser), reports = jax.lax.scan(step, start, order.reshape(-1, size // count))
        state = state.replace(policy=state.policy.replace(params=params), optimiser=optimiser)
        return state, {f"learner/{name}": stat(values) for name, values in reports.items()}

    def loss(
        self, params: Any, policy: NetworkPolicy, batch: Batch, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        rollout, clip = batch.rollout, linear(self.clip, self.final_clip, progress)
        logit, value = replay(policy.replace(params=params), rollout)
        log_prob, entropy = _log_prob_and_entropy(policy.env, logit, rollout)

        log_ratio = jnp.where(rollout.acted, log_prob - batch.log_prob, 0)
        ratio = jnp.exp(log_ratio)
        clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
        gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)

        if self.clip_value:
            value = jnp.clip(value, rollout.seen.value - clip, rollout.seen.value + clip)
        report = {
            "policy_loss": -masked_mean(gain, rollout.acted),
            "value_loss": masked_mean((value - batch.value_target) ** 2, rollout.valued),
            "entropy": masked_mean(entropy, rollout.acted),
            "kl": masked_mean(ratio - 1 - log_ratio, rollout.acted),
        }
        bonus = linear(self.entropy_weight, self.final_entropy_weight, progress) * report["entropy"]
        return report["policy_loss"] + self.value_weight * report["value_loss"] - bonus, report

    def _keeps_features(self, step_bytes: int) -> bool:
        return self.steps_per_update * step_bytes <= MAX_FEATURE_BYTES

    def _minibatches_in(self, size: int) -> int:
        """The nearest count that divides the batch, so that any `num_envs` loses no data."""
        return max(n for n in range(1, min(size, self.num_minibatches) + 1) if size % n == 0)


def advantages(rollout: Rollout, last_value: Array, gamma: Array, gae_lambda: float) -> Array:
    """float32[time, env, stream]: generalised advantage estimates; 0 where there was no step.

    `last_value`, float32[env, stream], is that of the worlds as the rollout left them.
    """
    value = rollout.seen.value
    next_value = jnp.where(
        rollout.stream == ENDS, 0, jnp.concatenate([value[1:], last_value[None]])
    )
    errors = jnp.where(rollout.valued, rollout.reward + gamma * next_value - value, 0)

    def step(later: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        error, stream = inputs
        advantage = error + gamma * gae_lambda * (stream == GOES_ON) * later
        return advantage, advantage

    return jax.lax.scan(step, jnp.zeros_like(errors[0]), (errors, rollout.stream), reverse=True)[1]


def normalised(advantage: Array, acted: Array) -> Array:
    """With mean 0 and spread 1 over the decisions of the whole batch, on all devices.

    A small minibatch has no such statistics of its own. A lone decision is left as it is.
    """
    total, count = shards.total(stat(advantage, acted))
    centred = advantage - total / jnp.maximum(count, 1)
    variance = shards.total(stat(centred**2, acted))[0] / jnp.maximum(count, 1)
    return jnp.where(count > 1, centred / (jnp.sqrt(variance) + 1e-8), advantage)


def replay(policy: NetworkPolicy, rollout: Rollout) -> tuple[Array, Array]:
    """The logits and values that `policy` gives along a rollout."""

    def forward(memory: Array, inputs: Any, world: Array | None) -> tuple[Array, Array, Array]:
        return policy.forward(memory, jax.vmap(policy.encode)(inputs), world)

    seen = rollout.seen
    if not policy.config.gru_width:
        shape = rollout.restarts.shape
        inputs = (seen.memory, seen.inputs, seen.world)
        flat = jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[2:]), inputs)
        return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), forward(*flat)[1:])

    def step(memory: Array, now: Rollout) -> tuple[Array, tuple[Array, Array]]:
        memory, logit, value = forward(memory, now.seen.inputs, now.seen.world)
        return forget(now.restarts, memory), (logit, value)

    return jax.lax.scan(step, seen.memory[0], rollout)[1]


@jax.jit  # So that it is traced once for its two uses.
def _look(
    policy: NetworkPolicy, memory: Array, worlds: Worlds
) -> tuple[Features, Array | None, tuple[Array, Array, Array]]:
    """The features, the global state for a central critic, and the network's outputs."""
    features, central = jax.vmap(policy.encode)(worlds.obs), policy.config.central_critic
    world = jax.vmap(policy.env.global_state)(worlds.state) if central else None
    return features, world, policy.forward(memory, features, world)


def _log_prob_and_entropy(env: Env, logit: Array, rollout: Rollout) -> tuple[Array, Array]:
    """Per stream: a controller's action is the joint one of the agents that acted."""
    log_prob, entropy = log_prob_and_entropy(logit, rollout.action_mask, rollout.action)
    if not env.centralised:
        return log_prob, entropy
    acted = rollout.agent_acted
    return log_prob.sum(-1, keepdims=True, where=acted), entropy.sum(-1, keepdims=True, where=acted)
