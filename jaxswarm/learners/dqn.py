"""Dueling Double DQN: act into the replay, then descend on n-step targets drawn from it."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import Worlds, serve_where, take
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON, Env, TimeStep
from jaxswarm.envs.sampling import as_uniform, pick_allowed
from jaxswarm.learners import shards
from jaxswarm.learners.footprint import Need, Sizes
from jaxswarm.learners.learner import (
    MAX_ENVS,
    Learner,
    LearnerState,
    Stats,
    episode_stats,
    linear,
    masked_mean,
    stat,
    streams,
)
from jaxswarm.learners.replay import Replay, Row, Transition
from jaxswarm.learners.shards import PerWorld
from jaxswarm.networks import joint
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import option

MAX_REPLAY_GROWTH = 8  # on an accelerator: every checkpoint holds the whole replay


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
        0.2, "of the run that ε falls over", checks.positive, 1, traced=True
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
            Need("batch", "lower --batch-size", batch),
        ]

    def widened(self, factor: int) -> dict[str, Any]:
        """Precision stays: bfloat16 keeps three digits, too few to tell Q-values apart."""
        return super().widened(factor) | {
            "batch_size": self.batch_size * factor,
            "learning_starts": self.learning_starts * factor,
            "replay_size": self.replay_size * min(factor, MAX_REPLAY_GROWTH),
        }

    @property
    def max_shards(self) -> int:
        return math.gcd(self.num_envs, self.batch_size)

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

    def update(self, state: DQNState) -> tuple[DQNState, Stats]:
        # One split for all, since on a CPU each costs as much as a small layer.
        keys = jax.random.split(state.key, 1 + self.rollout_steps + self.gradient_steps)
        state, episodes = self.collect(keys[: -self.gradient_steps], state)
        state, losses = self.learn(keys[-self.gradient_steps :], state)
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

    def collect(self, keys: Array, state: DQNState) -> tuple[DQNState, Stats]:
        """Plays `rollout_steps` steps in every world, each agent exploring on its own.

        The first of `keys` is for exploration, and the others are one for each step.
        """
        policy, env, simulator = state.policy, state.policy.env, self.simulator(state)
        epsilon = self.exploration(self.progress(state))

        draws = jax.random.bits(
            keys[0], (self.rollout_steps, 2, *state.worlds.potential.shape), jnp.uint32
        )

        def step(carry: tuple[Worlds, Replay, Forecast], inputs: tuple[Array, Array]) -> Any:
            (worlds, replay, forecast), (step_key, (coin, draw)) = carry, inputs
            obs = self._stored(policy, worlds.obs)
            outputs = jax.vmap(policy.evaluate)(obs)
            greedy = jax.vmap(policy.best)(outputs[0], worlds.action_mask)
            explores = as_uniform(coin) < epsilon
            action = jnp.where(explores, pick_allowed(draw, worlds.action_mask), greedy)
            next_worlds, stepped, ts = simulator.step(step_key, worlds, action)
            acted, stream = streams(env, ts)
            row = Row(
                obs=obs,
                action_mask=worlds.action_mask,
                action=action,
                reward=self.learning_reward(env, worlds.potential, ts),
                is_step=acted | (stream == GOES_ON),
                ends=stream == ENDS,
            )
            cut_short = ts.done & (acted & (stream == BOOTSTRAPS)).any(-1)
            add_last = functools.partial(self._add_last, policy, stepped)
            replay = serve_where(cut_short, add_last, replay.add(row))
            q = jax.vmap(self.q_value, (None, 0, 0))(env, outputs, action)
            forecast, report = self._follow(env, forecast, q, row, ts)
            return (next_worlds, replay, forecast), (ts.done, ts.metrics, report)

        carry = (state.worlds, state.replay, state.forecast)
        carry, (done, metrics, reports) = jax.lax.scan(step, carry, (keys[1:], draws))
        worlds, replay, forecast = carry
        stats = episode_stats(env, done, metrics) | {
            "learner/predicted_q": stat(reports.predicted, reports.steps > 0),
            "learner/realised_return": stat(reports.realised, reports.steps > 0),
            "learner/epsilon": stat(epsilon),
        }
        return state.replace(worlds=worlds, replay=replay, forecast=forecast), stats

    def learn(self, keys: Array, state: DQNState) -> tuple[DQNState, Stats]:
        """Takes a gradient step for each of `keys`, once the replay has enough to draw from."""
        policy, rate = state.policy, self.rate(self.progress(state))
        count = jnp.where(state.num_updates >= self._first_learning_update, self.gradient_steps, 0)

        def step(index: Array, carry: tuple[Any, Any, Any, Array, Array]) -> Any:
            params, target_params, optimiser, since_sync, error = carry
            # Each step takes its own key, which JAX's check for reuse cannot tell.
            sample_key, dropout_key = jax.random.split(jax.random.clone(keys)[index])
            batch = state.replay.sample(
                sample_key, self.batch_size // shards.count(), self.n_step, self.gamma(policy.env)
            )
            online, target = policy.replace(params=params), policy.replace(params=target_params)
            targets = jax.vmap(self.target, (None, None, 0))(online, target, batch)
            gradient, td_error = jax.grad(self.loss, has_aux=True)(
                params, policy, batch.row, targets, dropout_key
            )
            params, optimiser = self.descend(params, optimiser, gradient, rate)
            since_sync = (since_sync + 1) % self.target_period
            pull = jnp.where(since_sync == 0, self.target_rate, 0)
            target_params = optax.incremental_update(params, target_params, pull)
            return params, target_params, optimiser, since_sync, error + stat(td_error)

        carry = (
            policy.params,
            state.target_params,
            state.optimiser,
            state.since_sync,
            jnp.zeros(2),
        )
        params, target_params, optimiser, since_sync, error = jax.lax.fori_loop(
            0, count, step, carry
        )
        state = state.replace(
            policy=policy.replace(params=params),
            target_params=target_params,
            optimiser=optimiser,
            since_sync=since_sync,
        )
        return state, {"learner/td_error": error}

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

    def _follow(
        self, env: Env, forecast: Forecast, q: Array, row: Row, ts: TimeStep
    ) -> tuple[Forecast, Forecast]:
        """Adds a step to the forecasts. Returns those still open and those that it closed."""
        paid = jnp.where(row.is_step | row.ends, row.reward, 0)
        forecast = Forecast(
            predicted=jnp.where(forecast.steps == 0, q, forecast.predicted),
            realised=forecast.realised + self.gamma(env) ** forecast.steps * paid,
            steps=forecast.steps + row.is_step,
        )
        closed = streams(env, ts)[1] != GOES_ON
        return jax.tree.map(lambda x: x * ~closed, forecast), jax.tree.map(
            lambda x: x * closed, forecast
        )

    def _add_last(
        self, policy: NetworkPolicy, worlds: Worlds, replay: Replay, lanes: Array
    ) -> Replay:
        """Appends the final observation of the worlds in `lanes`, to bootstrap from."""
        ended = take(lanes, worlds)
        return replay.add(_idle_row(policy.env, ended, self._stored(policy, ended.obs)), lanes)

    def _stored(self, policy: NetworkPolicy, obs: Any) -> Any:
        """What the replay keeps of the worlds' observations."""
        return jax.vmap(policy.encode)(obs) if self.replay_features else obs

    @property
    def _first_learning_update(self) -> int:
        """A row can be drawn only once another follows it, hence two steps in every world."""
        return (max(self.learning_starts, 2 * self.num_envs) - 1) // self.steps_per_update

    def _lane_length(self, env: Env) -> int:
        return self.replay_size // (self.num_envs * env.num_streams)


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
