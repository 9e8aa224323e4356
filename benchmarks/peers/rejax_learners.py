"""rejax's PPO and DQN on our tasks."""
# mypy: disable-error-code=import-not-found

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import rejax
from gymnax.environments import spaces
from jax import Array
from rejax.buffers import ReplayBuffer
from rejax.networks import DiscretePolicy

from benchmarks.harness import Row
from benchmarks.peers.task import WIDTHS, FlatTask, Layers
from jaxswarm.networks import joint


@dataclasses.dataclass(frozen=True)
class Gymnax:
    """The spaces that rejax asks a gymnax task for. The team has one joint action."""

    task: FlatTask
    default_params = None

    def __deepcopy__(self, memo: Any) -> "Gymnax":
        return self

    def action_space(self, params: None) -> Any:
        return spaces.Discrete(self.task.env.num_actions**self.task.env.num_agents)

    def observation_space(self, params: None) -> Any:
        return spaces.Box(-np.inf, np.inf, (self.task.width,))


class Batched:
    """Replaces rejax's `vmap` over single worlds, which would draw a start in every step."""

    env: Gymnax

    def vmap_reset(self, keys: Array, params: None) -> Any:
        return self.env.task.reset(keys[0])

    def vmap_step(self, keys: Array, worlds: Any, action: Array, params: None) -> Any:
        task = self.env.task
        decode = jax.vmap(joint.decode, (0, None, None))
        each = decode(action[:, None], task.env.num_agents, task.env.num_actions)
        return *task.step(keys[0], worlds, each), {}


class PPO(Batched, rejax.PPO):
    pass


class DQN(Batched, rejax.DQN):
    pass


class QuickReplay(ReplayBuffer):
    """Samples with replacement, as we do. rejax's own ranks the whole buffer for each batch."""

    def sample(self, num: int, rng: Array) -> Any:
        rows = jax.random.randint(rng, (num,), 0, self.num_entries)
        return jax.tree.map(lambda x: x[rows], self.data)


class SharedActor(DiscretePolicy):
    """One network for each drone's row, as in ours. A joint action's logit is the drones' sum."""

    num_agents: int

    def _action_dist(self, obs: Array) -> Any:
        rows = obs.reshape(len(obs) * self.num_agents, -1)
        logits = self.action_logits(self.features(rows)).reshape(len(obs), self.num_agents, -1)
        every = jnp.arange(self.action_dim**self.num_agents)[:, None]
        moves = jax.vmap(joint.decode, (0, None, None))(every, self.num_agents, self.action_dim)
        picks = jax.nn.one_hot(moves, self.action_dim)
        return distrax.Categorical(logits=jnp.einsum("bda,jda->bj", logits, picks))


class Training:
    """rejax's own iterations in one compiled loop, without its evaluations."""

    def __init__(
        self, algorithm: Any, seed: int, adapt: Callable[[Any], Any] = lambda x: x
    ) -> None:
        self.algorithm = algorithm
        # Without weak types, which would make the second call compile again.
        start = jax.jit(lambda key: jax.tree.map(_strong, adapt(algorithm.init_state(key))))
        self.state = start(jax.random.key(seed))
        self(0)

    def __call__(self, num_updates: int) -> None:
        self.state = jax.block_until_ready(
            _iterate(self.algorithm, self.state, np.int32(num_updates))
        )

    def actor(self) -> Layers:
        return _actor(self.algorithm, self.state)


@functools.partial(jax.jit, donate_argnames="state")
def _iterate(algorithm: Any, state: Any, count: Array) -> Any:
    return jax.lax.fori_loop(0, count, lambda _, state: algorithm.train_iteration(state), state)


def _strong(x: Any) -> Array:
    return jnp.asarray(x, jnp.asarray(x).dtype)


def ppo(task: FlatTask, seed: int, options: Row) -> Training:
    """`options` have our names."""
    return Training(_ppo(task, options), seed)


def whole_run(
    task: FlatTask, options: Row, period: int, count: int
) -> Callable[[int], list[Layers]]:
    """For tuning: a compiled function from a seed to `count` actors, `period` steps apart.

    It is rejax's own `train`, in which rates and weights can change without a compilation.
    """
    algorithm = _ppo(task, options).replace(
        total_timesteps=period * count, eval_freq=period, skip_initial_evaluation=True
    )
    _train.lower(algorithm, jax.random.key(0)).compile()

    def run(seed: int) -> list[Layers]:
        actors = jax.device_get(_train(algorithm, jax.random.key(seed)))
        return [jax.tree.map(lambda x, i=i: x[i], actors) for i in range(count)]

    return run


@jax.jit
def _train(algorithm: Any, key: Array) -> Layers:
    return algorithm.train(key)[1]


def _actor(algorithm: Any, state: Any, key: Array | None = None) -> Layers:
    params = state.actor_ts.params["params"]
    layers = [*params["features"].values(), params["action_logits"]]
    return [(layer["kernel"], layer["bias"]) for layer in layers]


def _ppo(task: FlatTask, options: Row) -> Any:
    gamma = float(task.learner.gamma(task.env))
    algorithm = PPO.create(
        env=Gymnax(task),
        agent_kwargs={"hidden_layer_sizes": WIDTHS, "activation": "relu"},
        num_envs=options["num_envs"],
        num_steps=options["rollout_steps"],
        num_epochs=options["num_epochs"],
        num_minibatches=options["num_envs"] * options["rollout_steps"] // options["minibatch_size"],
        learning_rate=options["learning_rate"],
        max_grad_norm=options["max_grad_norm"],
        gae_lambda=options["gae_lambda"],
        ent_coef=options["entropy_weight"],
        normalize_rewards=options["normalise_reward"],
        gamma=gamma,
        reward_normalization_discount=gamma,
    ).replace(eval_callback=_actor)
    if not options.get("shared_actor"):
        return algorithm
    actor = SharedActor(task.env.num_actions, WIDTHS, jax.nn.relu, task.env.num_agents)
    return algorithm.replace(actor=actor)


def dqn(task: FlatTask, learner: Any, quick_replay: bool) -> Training:
    algorithm = DQN.create(
        env=Gymnax(task),
        agent="DuelingQNetwork",
        agent_kwargs={"activation": "relu"},
        num_envs=learner.num_envs,
        num_epochs=learner.gradient_steps,
        batch_size=learner.batch_size,
        buffer_size=learner.replay_size,
        fill_buffer=learner.learning_starts,
        total_timesteps=learner.total_steps,
        learning_rate=learner.learning_rate,
        max_grad_norm=learner.max_grad_norm,
        gamma=float(learner.gamma(task.env)),
        polyak=1 - learner.target_rate,
        eps_start=learner.epsilon,
        eps_end=learner.final_epsilon,
        exploration_fraction=learner.epsilon_share,
    )

    def adapt(state: Any) -> Any:
        ring = state.replay_buffer
        quick = QuickReplay(ring.size, ring.data, ring.index, ring.full)
        return state.replace(replay_buffer=quick) if quick_replay else state

    return Training(algorithm, 0, adapt)
