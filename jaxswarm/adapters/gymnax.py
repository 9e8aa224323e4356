"""Our tasks as gymnax environments, and gymnax's as tasks of ours."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from jaxswarm.adapters import foreign, pure
from jaxswarm.adapters.view import View
from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import Worlds
from jaxswarm.envs.contract import FEATURE_BOUND, Env
from jaxswarm.networks import joint

NO_LIMIT = 2**31 - 2  # One more still fits an int32.
# By environment and learner. The others get each learner's defaults.
RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "CartPole-v1": {
        "ppo": {"total_steps": 500_000, "num_envs": 64, "num_epochs": 4},
        "dqn": {
            "total_steps": 250_000,
            "num_envs": 32,
            "rollout_steps": 2,
            "batch_size": 64,
            "n_step": 20,
            "discount": 0.995,  # The cart takes hundreds of steps to drift off its track.
            "reward": {"task": 0.01},  # so that values are of order 1
        },
    }
}

# The observation float32[feature], the state, the reward float32[], done bool[], and the info.
Step = tuple[Array, "State", Array, Array, dict[str, Any]]


def to_gymnax(
    env: Env,
    *,
    encoder: Any = None,
    reward_weights: Mapping[str, float] | None = None,
    shaping_discount: float | None = None,
) -> GymnaxEnv:
    """A task as a gymnax `Environment`, in which one controller acts for the team.

    Args:
        env: The task.
        encoder: One of `env.encoders` by name, or a function. By default the task's first.
        reward_weights: Of "task", "potential" and the task's terms. By default the task's reward.
        shaping_discount: The γ with which "potential" shapes. By default the task's.

    Returns:
        An environment with one float32 vector as its observation and one `Discrete` action, in
        which agent 0 is the lowest digit. A team with too many raises `InputError`.
    """
    return GymnaxEnv(
        View.create(
            env,
            per_agent=False,
            encoder=encoder,
            reward_weights=reward_weights,
            shaping_discount=shaping_discount,
        )
    )


def from_gymnax(other: environment.Environment, params: Any = None) -> Env:
    """A gymnax environment with a `Discrete` action as a task with one agent.

    Args:
        other: The environment, without wrappers.
        params: Its parameters. By default, its `default_params`.

    Returns:
        A task whose metrics are `episode_return` and `length`. It is registered as
        `gymnax-NAME`, so this process can resume its runs.
    """
    if not isinstance(other, environment.Environment):
        raise InputError(f"expected a gymnax Environment without wrappers, not {other!r:.200}")
    params = other.default_params if params is None else params
    if not hasattr(params, "max_steps_in_episode"):
        raise InputError(f"params must be gymnax's EnvParams, not {params!r:.200}")
    return GymnaxTask.wrap(other, params, [other.action_space(params)])


class State(struct.PyTreeNode):
    world: Worlds  # `world.state` is the task's
    time: Array  # int32[]
    done: Array  # bool[]; never after `step`, which starts anew

    @classmethod
    def first(cls, world: Worlds) -> State:
        return cls(world, jnp.int32(0), jnp.bool_(False))


class GymnaxEnv(environment.Environment):
    """See `to_gymnax`. The task ends its own episodes; `max_steps_in_episode` cuts them sooner."""

    def __init__(self, view: View) -> None:
        self._view, self.task = view, view.env
        if self.num_actions > joint.MAX_JOINT_ACTIONS:
            raise InputError(
                f"gymnax gives a team one Discrete action, and {self.task.name} would need "
                f"{self.task.num_actions}^{self.task.num_agents}, which is above "
                f"{joint.MAX_JOINT_ACTIONS:,}; take fewer agents, or to_jaxmarl"
            )
        self.obs_shape = view.shapes()[0]["obs"].shape

    @property
    def name(self) -> str:
        return f"jaxswarm-{self.task.name}"

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=NO_LIMIT)

    @property
    def num_actions(self) -> int:
        return self.task.num_actions**self.task.num_agents

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, self.obs_shape, jnp.float32)

    @pure.method
    def reset_env(self, key: Array, params: Any = None) -> tuple[Array, State]:
        state = State.first(pure.start(self.task, key))
        return self.get_obs(state), state

    @pure.method
    def step_env(self, key: Array, state: State, action: Array, params: Any = None) -> Step:
        """A step that leaves a finished episode as it is, with its last observation."""
        limit = (self.default_params if params is None else params).max_steps_in_episode
        each = joint.decode(jnp.reshape(action, 1), self.task.num_agents, self.task.num_actions)
        world, outcome = pure.advance(self._view, key, state.world, each)
        terminated, time = outcome["terminated"], state.time + 1
        done = terminated | outcome["truncated"] | (time >= limit)
        state = State(world, time, done)
        info = {
            "discount": self.discount(state, params),
            "truncated": done & ~terminated,
            "metrics": outcome["metrics"],
        }
        return self.get_obs(state), state, outcome["reward"].sum(), done, info

    @pure.method
    def step(self, key: Array, state: State, action: Array, params: Any = None) -> Step:
        """As gymnax's own, but under `vmap` only the worlds that finished pay for a start."""
        step_key, start_key = jax.random.split(key)
        _, state, reward, done, info = self.step_env(step_key, state, action, params)
        world = pure.restart(self.task, start_key, done, state.world)
        state = State.first(world).replace(time=jnp.where(done, 0, state.time))
        return self.get_obs(state), state, reward, done, info

    @pure.method
    def get_obs(self, state: State, params: Any = None, key: Any = None) -> Array:
        return self._view.observe(state.world)[0]["obs"]

    @pure.method
    def action_mask(self, state: State) -> Array:
        """bool[joint action]; true = allowed."""
        return joint.mask(self._view.observe(state.world)[0]["action_mask"])[0]

    def is_terminal(self, state: State, params: Any = None) -> Array:
        return state.done


class GymnaxTask(foreign.Foreign):
    """See `from_gymnax`."""

    library: ClassVar[str] = "gymnax"

    def their_reset(self, key: Array) -> foreign.Report:
        obs, state = self.other.reset_env(key, self.their_params)
        return foreign.Report(state, [obs])

    def their_step(self, key: Array, state: foreign.State, action: Array) -> foreign.Report:
        params, same_key = self.their_params, jax.random.clone(key)
        obs, new, reward, done, _ = self.other.step_env(key, state.theirs, action[0], params)
        # gymnax has one flag for both kinds of end. A real one would also come under a later limit.
        later = dataclasses.replace(params, max_steps_in_episode=params.max_steps_in_episode + 1)
        ends = self.other.step_env(same_key, state.theirs, action[0], later)[3]
        return foreign.Report(new, [obs], reward, done=done, timed_out=jnp.logical_not(ends))

    def recipes(self, learner: str) -> dict[str, dict[str, Any]]:
        return {"default": RECIPES.get(self.other.name, {}).get(learner, {})}
