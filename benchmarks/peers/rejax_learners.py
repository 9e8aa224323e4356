"""rejax's PPO and DQN on our tasks."""
# mypy: disable-error-code=import-not-found

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import rejax
from jax import Array
from rejax.buffers import ReplayBuffer

from benchmarks.harness import Row
from benchmarks.peers import WIDTHS, adapter_options
from jaxswarm.adapters.gymnax import to_gymnax
from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner


class QuickReplay(ReplayBuffer):
    """Samples with replacement, as we do. rejax's own ranks the whole buffer for each batch."""

    def sample(self, num: int, rng: Array) -> Any:
        rows = jax.random.randint(rng, (num,), 0, self.num_entries)
        return jax.tree.map(lambda x: x[rows], self.data)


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


@functools.partial(jax.jit, donate_argnames="state")
def _iterate(algorithm: Any, state: Any, count: Array) -> Any:
    return jax.lax.fori_loop(0, count, lambda _, state: algorithm.train_iteration(state), state)


def _strong(x: Any) -> Array:
    return jnp.asarray(x, jnp.asarray(x).dtype)


def ppo(env: Env, learner: Learner, seed: int, options: Row) -> Training:
    """`options` have our names."""
    algorithm = rejax.PPO.create(
        env=to_gymnax(env, **adapter_options(env, learner)),
        agent_kwargs={"hidden_layer_sizes": WIDTHS, "activation": "relu"},
        num_envs=options["num_envs"],
        num_steps=options["rollout_steps"],
        num_epochs=options["num_epochs"],
        num_minibatches=options["num_envs"] * options["rollout_steps"] // options["minibatch_size"],
        learning_rate=options["learning_rate"],
        max_grad_norm=options["max_grad_norm"],
        gae_lambda=options["gae_lambda"],
        ent_coef=options["entropy_weight"],
        gamma=float(learner.gamma(env)),
    )
    return Training(algorithm, seed)


def dqn(env: Env, learner: Any, quick_replay: bool) -> Training:
    algorithm = rejax.DQN.create(
        env=to_gymnax(env, **adapter_options(env, learner)),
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
        gamma=float(learner.gamma(env)),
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
