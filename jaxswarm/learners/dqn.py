"""Dueling Double DQN (Mnih et al., 2015; van Hasselt et al., 2016; Wang et al., 2016).

Each update acts into the replay, and then descends on n-step targets that it samples from there.
"""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import select
from jaxswarm.envs.contract import Env
from jaxswarm.envs.sampling import pick_allowed
from jaxswarm.learners.forecast import Forecast
from jaxswarm.learners.learner import Learner, LearnerState, linear
from jaxswarm.learners.replay import Replay, Row, Transition
from jaxswarm.learners.stats import Stats, masked_mean, stat
from jaxswarm.networks import joint
from jaxswarm.networks.policy import NetworkPolicy, has_memory
from jaxswarm.options import option
from jaxswarm.registry import register


class DQNState(LearnerState):
    target_params: Any
    since_sync: Array  # int32[]; gradient steps since the target network last moved
    replay: Replay
    forecast: Forecast


@register
class DQN(Learner):
    """DQN with shared weights: IQL where each agent decides, and VDN under one controller.

    A subclass can replace `explore`, `q_value`, `target`, `td_loss` or `loss`.
    """

    name = "dqn"
    ADAM_OPTIONS: ClassVar = (*Learner.ADAM_OPTIONS, "warmup_share", "warmup_from")
    SHARED_OUT: ClassVar = ("num_envs", "batch_size", "replay_size", "learning_starts")

    num_envs: int = 64
    rollout_steps: int = 8
    gradient_steps: int = option(2, "per update", checks.integer, 1, 2**16)
    batch_size: int = option(256, "steps, each with its whole team", checks.integer, 1, 2**20)
    replay_size: int = option(200_000, "transitions, one per stream", checks.integer, 1, 2**31 - 1)
    replay_features: bool = option(False, "store features, not observations", checks.flag)
    learning_starts: int = option(5000, "steps before learning", checks.integer, 0, 1e15)
    n_step: int = option(3, "steps in a return", checks.integer, 1, 100)
    double: bool = option(True, "the online network picks the target's action", checks.flag)
    dueling: bool = option(True, "Q = value + advantage - its mean", checks.flag)
    huber_delta: float = option(1.0, "where the loss turns linear", checks.positive, traced=True)
    target_period: int = option(1, "gradient steps between target updates", checks.integer, 1)
    target_rate: float = option(0.02, "of each; 1: a hard copy", checks.positive, 1, traced=True)
    epsilon: float = option(1.0, "exploration at the start", checks.number, 0, 1, traced=True)
    final_epsilon: float = option(0.02, "and at the end", checks.number, 0, 1, traced=True)
    epsilon_share: float = option(
        0.2, "of the run that epsilon falls over", checks.positive, 1, traced=True
    )
    epsilon_decay: str = option(
        "linear", "linear or exponential", checks.choice, ("linear", "exponential")
    )
    warmup_share: float = option(
        0.02, "of the run, before cosine decay", checks.number, 0, 1, traced=True
    )
    warmup_from: float = option(
        0.2, "share of the rate to start at", checks.number, 0, 1, traced=True
    )

    def init(self, seed: Array | int, env: Env) -> DQNState:
        state = super().init(seed, env)
        obs = state.worlds.obs
        stored = jax.vmap(state.policy.encode)(obs) if self.replay_features else obs
        return DQNState(
            **vars(state),
            target_params=state.policy.params,
            since_sync=jnp.int32(0),
            replay=Replay.empty(Row.idle(env, state.worlds, stored), self._lane_length(env)),
            forecast=Forecast.blank(self.num_envs, env.num_streams),
        )

    def update(self, state: DQNState) -> tuple[DQNState, Stats]:
        env, keys = state.policy.env, jax.random.split(state.key, 2 + self.gradient_steps)
        state, rollout, stats = self.collect(keys[0], state)
        q = self.q_value(env, (rollout.scores, rollout.value), rollout.action)
        forecast, outcomes = state.forecast.follow(rollout, q, self.gamma(env))
        state = state.replace(replay=state.replay.add(Row.of(rollout)), forecast=forecast)

        # Early steps are taken and thrown away: to skip them would mean asking the host.
        ready, before = state.num_updates >= self._first_learning_update, state
        places = state.replay.sample(keys[1], (self.gradient_steps, self.batch_size))
        state, figures = jax.lax.scan(self.gradient_step, state, (places, keys[2:]))
        state = select(ready, state, before)
        stats |= {f"learner/{name}": stat(values, ready) for name, values in figures.items()}
        epsilon = stat(self.exploration(self.progress(state)))
        return state, stats | outcomes | {"learner/epsilon": epsilon}

    def explore(self, state: DQNState, draws: Array, scores: Array, action_mask: Array) -> Array:
        """ε-greedy, for each agent on its own."""
        greedy = jax.vmap(state.policy.best)(scores, action_mask)
        wild = pick_allowed(draws[0], action_mask)
        return jnp.where(draws[1] < self.exploration(self.progress(state)), wild, greedy)

    def gradient_step(self, state: DQNState, inputs: tuple[Any, Array]) -> tuple[DQNState, Any]:
        """Learns from some places of the replay, and moves the target network."""
        ((lanes, ages), key), online = inputs, state.policy
        batch = state.replay.windows(lanes, ages, self.n_step, self.gamma(online.env))
        batch = batch if self.replay_features else batch.encoded(online.encode)
        target = online.replace(params=state.target_params)
        targets = jax.vmap(self.target, (None, None, 0))(online, target, batch)
        loss = functools.partial(self.loss, targets=targets, key=key)
        state, figures = self.descend(state, loss, batch.row)

        since_sync = (state.since_sync + 1) % self.target_period
        pull = jnp.where(since_sync == 0, self.target_rate, 0)
        target_params = optax.incremental_update(state.policy.params, state.target_params, pull)
        return state.replace(target_params=target_params, since_sync=since_sync), figures

    def q_value(self, env: Env, outputs: tuple[Array, Array], action: Array) -> Array:
        """float32[..., stream]: the Q-value of `action`, from the network's scores and values.

        A controller's is the team's value plus each agent's advantage, so its best joint
        action is each agent's best.
        """
        scores, value = outputs
        if self.network.trait("joint_actions"):
            action = joint.encode(action, env.num_actions)
        if self.dueling:
            scores -= scores.mean(-1, keepdims=True)
        chosen = jnp.where(action[..., None] == jnp.arange(scores.shape[-1]), scores, 0)
        chosen = chosen.sum((-2, -1))[..., None] if env.centralised else chosen.sum(-1)
        return value + chosen if self.dueling else chosen

    def target(self, online: NetworkPolicy, target: NetworkPolicy, transition: Transition) -> Array:
        """float32[stream]: one n-step return, and the value of the best allowed action after it."""
        outputs = target.outputs(transition.next_obs)
        scores = online.outputs(transition.next_obs)[0] if self.double else outputs[0]
        best = online.best(scores, transition.next_action_mask)
        rest = self.q_value(online.env, outputs, best)
        return transition.n_step_return + transition.weight * rest

    def loss(
        self, policy: NetworkPolicy, rows: Row, targets: Array, key: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The loss of a batch of rows that hold features, and the figures to log."""
        error = self.q_value(policy.env, policy.outputs(rows.obs, key), rows.action) - targets
        figures = {"td_error": masked_mean(jnp.abs(error), rows.is_step)}
        return masked_mean(self.td_loss(error), rows.is_step), figures

    def td_loss(self, error: Array) -> Array:
        """float32[row, stream]: Huber's loss of each TD error."""
        return optax.huber_loss(error, delta=self.huber_delta)

    def exploration(self, progress: Array) -> Array:
        """float32[]: ε."""
        fallen = jnp.minimum(progress / self.epsilon_share, 1)
        if self.epsilon_decay == "exponential":
            return self.epsilon ** (1 - fallen) * self.final_epsilon**fallen
        return linear(self.epsilon, self.final_epsilon, fallen)

    def rate(self, progress: Array) -> Array:
        """float32[]: the learning rate, which warms up linearly and then falls along a cosine."""
        warming = linear(self.warmup_from, 1, progress / jnp.maximum(self.warmup_share, 1e-9))
        decay = (progress - self.warmup_share) / jnp.maximum(1 - self.warmup_share, 1e-9)
        falling = linear(
            self.learning_rate, self.final_learning_rate, jnp.sin(decay * jnp.pi / 2) ** 2
        )
        return jnp.where(progress < self.warmup_share, self.learning_rate * warming, falling)

    def keeps_features(self, env: Env) -> bool:
        return self.replay_features

    def check(self, env: Env) -> None:
        memory = jax.eval_shape(NetworkPolicy(env, None, self.network).init)
        if has_memory(memory) or self.network.trait("central_critic"):
            raise checks.InputError(
                "memory, as with gru_width, and a central critic are for PPO only"
            )
        joint_actions = self.network.trait("joint_actions")
        if joint_actions and not env.centralised:
            raise checks.InputError(
                f"network.joint_actions needs one controller; {env.name} has none"
            )
        if joint_actions and env.num_actions**env.num_agents > joint.MAX_JOINT_ACTIONS:
            raise checks.InputError(
                f"network.joint_actions serves at most {joint.MAX_JOINT_ACTIONS:,} joint actions, "
                f"not {env.num_actions}^{env.num_agents}; the default has a head per agent"
            )
        if self._lane_length(env) < self.n_step + 2:
            raise checks.InputError("replay_size must hold n_step + 2 steps of each of num_envs")
        if self._first_learning_update >= self.total_updates:
            raise checks.InputError(
                f"total_steps must be above learning_starts ({self.learning_starts:,}) "
                "and 2 × num_envs, or nothing is learned"
            )
        if self.epsilon_decay == "exponential" and not self.final_epsilon:
            raise checks.InputError("an exponential epsilon_decay needs a final_epsilon above 0")
        super().check(env)

    @property
    def _first_learning_update(self) -> int:
        """A row can be drawn only once another follows it, hence two steps in every world."""
        return (max(self.learning_starts, 2 * self.num_envs) - 1) // self.steps_per_update

    def _lane_length(self, env: Env) -> int:
        return self.replay_size // (self.num_envs * env.num_streams)
