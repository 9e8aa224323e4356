"""Online PPO: a policy that starts each episode untrained, and trains before each decision."""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import AutoReset
from jaxswarm.envs.contract import Env, Policy, TimeStep
from jaxswarm.flags import usual_flags
from jaxswarm.learners.learner import LearnerState
from jaxswarm.learners.ppo import PPO, PPOState
from jaxswarm.networks.policy import NetworkPolicy, has_memory
from jaxswarm.options import derived

DEFAULT_STEPS = 50_000  # per decision, for a task with no recipe named "online"


class _FromHere(Env):
    """As much of a task as a rollout needs, with every episode starting from one state."""

    metrics: ClassVar = {}

    task: Env
    start: tuple[Any, TimeStep]

    @property
    def num_streams(self) -> int:
        return self.task.num_streams

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        return self.start

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        return self.task.step(key, state, action)


class _LocalPPO(PPO):
    task: Any = derived(None, traced=True)  # a `_FromHere`

    def simulator(self, state: LearnerState) -> AutoReset:
        return AutoReset(self.task, self.num_envs)


class OnlinePPO(Policy):
    """Trains for the learner's `total_steps` from the current state, then acts greedily.

    The weights carry over from one decision to the next, within the episode.
    """

    episodes_at_once: ClassVar[int] = 1

    env: Env
    learner: PPO

    def view(self, state: Any, ts: TimeStep) -> tuple[Any, TimeStep]:
        return state, ts

    @usual_flags
    def init(self, key: Array) -> tuple[PPOState, Array]:
        """The learner's state, and the number of decisions made."""
        return self.learner.init(jax.random.bits(key, dtype=jnp.uint32), self.env), jnp.int32(0)

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        state, decisions = memory
        # Later decisions only refine what the first has learned, so their steps are smaller.
        calmer = self.learner.replace(
            learning_rate=self.learner.learning_rate / jnp.sqrt(1 + decisions),
            episode_steps=1,  # The end may be one step away, and a start is only a copy.
        )
        learner = _LocalPPO(**vars(calmer), task=_FromHere(self.env, obs))
        # A new seed and a new count: schedules run once for each decision.
        state = state.replace(
            seed=jax.random.bits(key, dtype=jnp.uint32),
            num_updates=jnp.int32(0),
            worlds=learner.simulator(state).reset(jax.random.key(0)),
        )
        state = jax.lax.fori_loop(
            0, learner.total_updates, lambda _, s: learner.update(s)[0], state
        )
        scores, _ = state.policy.outputs(state.policy.encode(obs[1].obs))
        return (state, decisions + 1), state.policy.best(scores, action_mask)


def online_ppo(env: Env, options: Mapping[str, Any]) -> OnlinePPO:
    """`options` are PPO's; `total_steps` counts the simulated steps before each decision."""
    if "online" in PPO.recipes(env):
        learner = PPO.for_task(env, options, "online")
    else:
        learner = PPO.for_task(env, {"total_steps": DEFAULT_STEPS, **options})
    if has_memory(jax.eval_shape(NetworkPolicy(env, None, learner.network).init)):
        raise InputError("online_ppo needs a network without a GRU or other memory")
    return OnlinePPO(env, learner)
