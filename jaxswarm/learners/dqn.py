"""Dueling Double DQN: act into the replay, then descend on n-step targets drawn from it."""

import math
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import Worlds, select
from jaxswarm.envs.contract import ENDS, GOES_ON, Env, Features
from jaxswarm.envs.sampling import pick_allowed
from jaxswarm.flags import usual_flags
from jaxswarm.learners import shards
from jaxswarm.learners.footprint import Need, Sizes
from jaxswarm.learners.learner import MAX_ENVS, Learner, LearnerState, linear
from jaxswarm.learners.replay import Replay, Row, Transition
from jaxswarm.learners.shards import PerWorld
from jaxswarm.learners.stats import Stats, masked_mean, stat
from jaxswarm.networks import joint
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import option


class Forecast(struct.PyTreeNode):
    """Each stream's first Q-value in the episode, and how it is turning out: [env, stream]."""

    predicted: Array  # float32
    realised: Array  # float32; the discounted return so far
    steps: Array  # int32; taken so far


class DQNState(LearnerState):
    target_params: Any
    replay: PerWorld[Replay]
    forecast: PerWorld[Forecast]
    since_sync: Array  # int32[]; gradient steps since the target network last moved


class DQN(Learner):
    name = "dqn"
    state_class = DQNState

    num_envs: int = option(64, "worlds stepped at once", checks.integer, 1, MAX_ENVS)
    rollout_steps: int = option(8, "steps per world per update", checks.integer, 1, 2**16)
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

    def check(self, env: Env) -> None:
        network = self.network
        if network.gru_width or network.central_critic:
            raise checks.InputError("network.gru_width and network.central_critic are for PPO only")
        if network.joint_actions and not env.centralised:
            raise checks.InputError(
                f"network.joint_actions needs one controller; {env.name} has none"
            )
        if network.joint_actions and env.num_actions**env.num_agents > joint.MAX_JOINT_ACTIONS:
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

    def needs(self, sizes: Sizes) -> list[Need]:
        row = (sizes.features if self.replay_features else sizes.obs) + 10 * sizes.num_streams
        batch = self.batch_size * (2 * (row + sizes.features) + sizes.activations)
        return [
            *super().needs(sizes),
            Need(
                "replay", "lower --replay-size", self.replay_size // sizes.num_streams * row, True
            ),
            Need("rollout", "lower --num-envs or --rollout-steps", self.steps_per_update * row),
            Need("batch", "lower --batch-size", batch),
        ]

    @property
    def max_shards(self) -> int:
        return math.gcd(self.num_envs, self.batch_size)

    @usual_flags
    def init(self, seed: Array, env: Env) -> DQNState:
        shared = self.shared_state(seed, env)
        zeros, worlds = jnp.zeros((self.own_envs, env.num_streams)), shared["worlds"]
        blank = _idle_row(env, worlds, self._stored(shared["policy"], worlds.obs))
        return DQNState(
            **shared,
            target_params=shared["policy"].params,
            replay=Replay.empty(blank, self._lane_length(env)),
            forecast=Forecast(zeros, zeros, zeros.astype(jnp.int32)),
            since_sync=jnp.int32(0),
        )

    @usual_flags
    def update(self, state: DQNState) -> tuple[DQNState, Stats]:
        keys = jax.random.split(state.key, 2 + self.gradient_steps)
        state, episodes = self.collect(keys[0], state)
        state, losses = self.learn(keys[1:], state)
        return state.replace(num_updates=state.num_updates + 1), episodes | losses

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

    def collect(self, key: Array, state: DQNState) -> tuple[DQNState, Stats]:
        """Plays `rollout_steps` steps in every world, each agent exploring on its own."""
        policy, env = state.policy, state.policy.env
        epsilon = self.exploration(self.progress(state))

        def act(draws: Array, memory: None, worlds: Worlds) -> tuple[None, Array, Any]:
            obs = self._stored(policy, worlds.obs)
            outputs = jax.vmap(policy.evaluate)(obs)
            greedy = jax.vmap(policy.best)(outputs[0], worlds.action_mask)
            wild = pick_allowed(draws[0], worlds.action_mask)
            action = jnp.where(draws[1] < epsilon, wild, greedy)
            return memory, action, (obs, jax.vmap(self.q_value, (None, 0, 0))(env, outputs, action))

        worlds, _, rollout, stats = self.roll_out(key, state, None, act)
        obs, q = rollout.seen
        rows = Row(
            obs=obs,
            action_mask=rollout.action_mask,
            action=rollout.action,
            reward=rollout.reward,
            is_step=rollout.acted | (rollout.stream == GOES_ON),
            ends=rollout.stream == ENDS,
        )
        forecast, closed = _follow(state.forecast, q, rows, rollout.stream, self.gamma(env))
        stats |= {
            "learner/predicted_q": stat(closed.predicted, closed.steps > 0),
            "learner/realised_return": stat(closed.realised, closed.steps > 0),
            "learner/epsilon": stat(epsilon),
        }
        return state.replace(worlds=worlds, replay=state.replay.add(rows), forecast=forecast), stats

    def learn(self, keys: Array, state: DQNState) -> tuple[DQNState, Stats]:
        """Takes `gradient_steps` steps, which count once the replay has enough to draw from.

        The first of `keys` draws the batches, and the others are one for each step.
        """
        policy, rate = state.policy, self.rate(self.progress(state))
        size = (self.gradient_steps, self.batch_size // shards.count())

        def step(carry: tuple[Any, Any, Any, Array], inputs: tuple[Any, Array]) -> Any:
            (params, target_params, optimiser, since_sync), ((lanes, ages), key) = carry, inputs
            batch = state.replay.windows(lanes, ages, self.n_step, self.gamma(policy.env))
            batch = _encoded(policy, batch)
            online, target = policy.replace(params=params), policy.replace(params=target_params)
            targets = jax.vmap(self.target, (None, None, 0))(online, target, batch)
            gradient, td_error = jax.grad(self.loss, has_aux=True)(
                params, policy, batch.row, targets, key
            )
            params, optimiser = self.descend(params, optimiser, gradient, rate)
            since_sync = (since_sync + 1) % self.target_period
            pull = jnp.where(since_sync == 0, self.target_rate, 0)
            target_params = optax.incremental_update(params, target_params, pull)
            return (params, target_params, optimiser, since_sync), td_error

        before = policy.params, state.target_params, state.optimiser, state.since_sync
        inputs = state.replay.draw(keys[0], size), keys[1:]
        after, td_errors = jax.lax.scan(step, before, inputs)
        # Early steps are taken and thrown away: to skip them would mean asking the host.
        ready = state.num_updates >= self._first_learning_update
        params, target_params, optimiser, since_sync = select(ready, after, before)
        state = state.replace(
            policy=policy.replace(params=params),
            target_params=target_params,
            optimiser=optimiser,
            since_sync=since_sync,
        )
        return state, {"learner/td_error": stat(td_errors, ready)}

    def q_value(self, env: Env, outputs: tuple[Array, Array], action: Array) -> Array:
        """float32[stream]: the Q-value of `action`, from one world's scores and value.

        A controller's is the team's value plus each agent's advantage, so its best joint
        action is each agent's best.
        """
        scores, value = outputs
        if self.network.joint_actions:
            action = joint.encode(action, env.num_actions)
        if self.dueling:
            scores -= scores.mean(-1, keepdims=True)
        chosen = jnp.where(action[:, None] == jnp.arange(scores.shape[-1]), scores, 0)
        chosen = chosen.sum()[None] if env.centralised else chosen.sum(-1)
        return value + chosen if self.dueling else chosen

    def target(self, online: NetworkPolicy, target: NetworkPolicy, transition: Transition) -> Array:
        """float32[stream]: the n-step return, and the value of the best allowed action after it."""
        outputs = target.evaluate(transition.next_obs)
        scores = online.evaluate(transition.next_obs)[0] if self.double else outputs[0]
        best = online.best(scores, transition.next_action_mask)
        return transition.n_step_return + transition.weight * self.q_value(
            online.env, outputs, best
        )

    def loss(
        self, params: Any, policy: NetworkPolicy, rows: Row, targets: Array, key: Array
    ) -> tuple[Array, Array]:
        """The Huber loss and the mean size of the TD error."""
        features = jax.vmap(policy.encode)(rows.obs)
        outputs = policy.replace(params=params).forward(policy.init(), features, None, key)[1:]
        error = jax.vmap(self.q_value, (None, 0, 0))(policy.env, outputs, rows.action) - targets
        loss = masked_mean(optax.huber_loss(error, delta=self.huber_delta), rows.is_step)
        return loss, masked_mean(jnp.abs(error), rows.is_step)

    def _stored(self, policy: NetworkPolicy, obs: Any) -> Any:
        """What the replay keeps of the worlds' observations."""
        return jax.vmap(policy.encode)(obs) if self.replay_features else obs

    @property
    def _first_learning_update(self) -> int:
        """A row can be drawn only once another follows it, hence two steps in every world."""
        return (max(self.learning_starts, 2 * self.num_envs) - 1) // self.steps_per_update

    def _lane_length(self, env: Env) -> int:
        return self.replay_size // (self.num_envs * env.num_streams)


def _encoded(policy: NetworkPolicy, batch: Transition) -> Transition:
    """With features for both observations, from one pass of the encoder."""
    if isinstance(batch.next_obs, Features):
        return batch
    both = jax.tree.map(lambda *pair: jnp.concatenate(pair), batch.row.obs, batch.next_obs)
    features, size = jax.vmap(policy.encode)(both), len(batch.weight)
    first, second = (jax.tree.map(itemgetter(half), features) for half in np.s_[:size, size:])
    return batch.replace(row=batch.row.replace(obs=first), next_obs=second)


def _follow(
    forecast: Forecast, q: Array, rows: Row, stream: Array, gamma: Array
) -> tuple[Forecast, Forecast]:
    """Adds steps, [time, env, ...]. Returns the forecasts still open, and those each closed."""

    def step(forecast: Forecast, inputs: tuple[Array, ...]) -> tuple[Forecast, Forecast]:
        q, paid, is_step, goes_on = inputs
        forecast = Forecast(
            predicted=jnp.where(forecast.steps == 0, q, forecast.predicted),
            realised=forecast.realised + gamma**forecast.steps * paid,
            steps=forecast.steps + is_step,
        )
        blank = jax.tree.map(jnp.zeros_like, forecast)
        return select(goes_on, (forecast, blank), (blank, forecast))

    paid = jnp.where(rows.is_step | rows.ends, rows.reward, 0)
    return jax.lax.scan(step, forecast, (q, paid, rows.is_step, stream == GOES_ON))


def _idle_row(env: Env, worlds: Worlds, obs: Any) -> Row:
    """Rows that hold an observation and no step."""
    agents, values = worlds.potential.shape, (len(worlds.potential), env.num_streams)
    return Row(
        obs=obs,
        action_mask=worlds.action_mask,
        action=jnp.zeros(agents, jnp.int32),
        reward=jnp.zeros(values),
        is_step=jnp.zeros(values, bool),
        ends=jnp.zeros(values, bool),
    )
