"""Our tasks as JaxMARL environments, and JaxMARL's as tasks of ours."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike
from jaxmarl.environments import multi_agent_env, spaces
from jaxmarl.environments.multi_agent_env import MultiAgentEnv

from jaxswarm import checks
from jaxswarm.adapters import foreign, pure
from jaxswarm.adapters.view import View
from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import Worlds, select
from jaxswarm.envs.contract import BOOTSTRAPS, FEATURE_BOUND, GOES_ON, Env, Features

ALL, WORLD_STATE = "__all__", "world_state"  # JaxMARL's keys beside the agents'

ByAgent = dict[str, Any]
# The observations, the state, the rewards, the dones, and the info, whose arrays are [agent].
Step = tuple[ByAgent, "State", ByAgent, ByAgent, dict[str, Any]]


def to_jaxmarl(
    env: Env,
    *,
    encoder: Any = None,
    reward_weights: Mapping[str, float] | None = None,
    shaping_discount: float | None = None,
) -> JaxMARLEnv:
    """A task as a JaxMARL `MultiAgentEnv`.

    Args:
        env: The task.
        encoder: One of `env.encoders` by name, or a function. By default the task's first.
        reward_weights: Of "task", "potential" and the task's terms. By default the task's reward.
        shaping_discount: The γ with which "potential" shapes. By default the task's.

    Returns:
        An environment in which each agent has a float32 vector as its observation and a
        `Discrete` action. If the task has a global state, that is `obs["world_state"]`.
    """
    return JaxMARLEnv(
        View.create(
            env,
            per_agent=True,
            encoder=encoder,
            reward_weights=reward_weights,
            shaping_discount=shaping_discount,
        )
    )


def from_jaxmarl(other: MultiAgentEnv) -> Env:
    """A JaxMARL environment with `Discrete` actions as a task in which each agent decides.

    Args:
        other: The environment, without wrappers. Unequal observations are padded with zeros, and
            unequal actions with masked ones.

    Returns:
        A task whose metrics are `episode_return`, the mean over agents, and `length`. It is
        registered as `jaxmarl-NAME`, so this process can resume its runs.
    """
    if not isinstance(other, MultiAgentEnv):
        raise InputError(f"expected a JaxMARL MultiAgentEnv without wrappers, not {other!r:.200}")
    return JaxMARLTask.wrap(other, None, [other.action_space(agent) for agent in other.agents])


@struct.dataclass
class State(multi_agent_env.State):
    world: Worlds  # `world.state` is the task's


class JaxMARLEnv(MultiAgentEnv):
    """See `to_jaxmarl`. An agent is done once its stream of values has ended or bootstraps."""

    def __init__(self, view: View) -> None:
        super().__init__(view.env.num_agents)
        self._view, self.task = view, view.env
        shape = view.shapes()[0]["obs"].shape[1:]
        for agent in self.agents:
            self.observation_spaces[agent] = spaces.Box(-FEATURE_BOUND, FEATURE_BOUND, shape)
            self.action_spaces[agent] = spaces.Discrete(self.task.num_actions)

    @property
    def name(self) -> str:
        return f"jaxswarm-{self.task.name}"

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"agent": list(self.agents)}

    def world_state_size(self) -> int:
        return jax.eval_shape(self.task.global_state, self.task.shapes()[0]).size

    @pure.method
    def reset(self, key: Array) -> tuple[ByAgent, State]:
        state = _first(pure.start(self.task, key))
        return self.get_obs(state), state

    @pure.method
    def step_env(self, key: Array, state: State, actions: ByAgent) -> Step:
        """A step that leaves a finished episode as it is, with its last observations."""
        checks.known_keys("agent", actions, self.agents)
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"there is no action for {', '.join(missing)}")
        # JaxMARL's own trainers give an action an axis of length 1.
        action = jnp.stack([jnp.reshape(actions[agent], ()) for agent in self.agents])
        world, outcome = pure.advance(self._view, key, state.world, action)
        done, stream = outcome["terminated"] | outcome["truncated"], outcome["stream"]
        state = State(done=done, step=state.step + 1, world=world)
        info = {
            "acted": outcome["acted"],
            "truncated": stream == BOOTSTRAPS,
            "metrics": jax.tree.map(self._for_each, outcome["metrics"]),
        }
        rewards = self._by_agent(self._for_each(outcome["reward"]))
        dones = self._by_agent(stream != GOES_ON) | {ALL: done}
        return self.get_obs(state), state, rewards, dones, info

    @pure.method
    def step(
        self, key: Array, state: State, actions: ByAgent, reset_state: State | None = None
    ) -> Step:
        """As JaxMARL's own, but under `vmap` only the worlds that finished pay for a start."""
        step_key, start_key = jax.random.split(key)
        _, state, rewards, dones, info = self.step_env(step_key, state, actions)
        if reset_state is None:
            world = pure.restart(self.task, start_key, state.done, state.world)
            state = _first(world, jnp.where(state.done, 0, state.step))
        else:
            state = select(state.done, reset_state, state)
        return self.get_obs(state), state, rewards, dones, info

    @pure.method
    def get_obs(self, state: State) -> ByAgent:
        obs = self._by_agent(self._view.observe(state.world)[0]["obs"])
        if self.task.defines("global_state"):
            obs[WORLD_STATE] = self.task.global_state(state.world.state)
        return obs

    @pure.method
    def get_avail_actions(self, state: State) -> ByAgent:
        """bool[action] each; true = allowed."""
        return self._by_agent(self._view.observe(state.world)[0]["action_mask"])

    def _for_each(self, value: Array) -> Array:
        """[agent], from each agent's value or from the team's."""
        return jnp.broadcast_to(value, self.num_agents)

    def _by_agent(self, values: Array) -> ByAgent:
        return dict(zip(self.agents, values, strict=True))


def _first(world: Worlds, step: ArrayLike = 0) -> State:
    return State(done=jnp.bool_(False), step=jnp.asarray(step, jnp.int32), world=world)


def _numbered(env: Env, obs: Array) -> Features:
    """Agents share one network, and may have different roles."""
    return Features(jnp.hstack([obs, jnp.eye(env.num_agents)]))


class JaxMARLTask(foreign.Foreign):
    """See `from_jaxmarl`."""

    library: ClassVar[str] = "jaxmarl"
    encoders: ClassVar = {"numbered": _numbered, **Env.encoders}

    def their_reset(self, key: Array) -> foreign.Report:
        obs, state = self.other.reset(key)
        return foreign.Report(state, self._in_order(obs), world=obs.get(WORLD_STATE))

    def their_step(self, key: Array, state: foreign.State, action: Array) -> foreign.Report:
        actions = dict(zip(self.other.agents, action, strict=True))
        obs, new, rewards, dones, _ = self.other.step_env(key, state.theirs, actions)
        return foreign.Report(
            new,
            self._in_order(obs),
            reward=jnp.hstack(self._in_order(rewards)),
            out=jnp.hstack(self._in_order(dones)),
            done=dones[ALL],
            timed_out=state.length + 1 >= getattr(self.other, "max_steps", math.inf),
            world=obs.get(WORLD_STATE),
        )

    def allowed_actions(self, state: foreign.State) -> ArrayLike:
        allowed = super().allowed_actions(state)
        # Hanabi has its own name for them, and most environments have none.
        available = getattr(self.other, "get_legal_moves", self.other.get_avail_actions)
        with contextlib.suppress(NotImplementedError):
            masks = [jnp.ravel(mask) > 0 for mask in self._in_order(available(state.theirs))]
            return foreign.padded(masks, self.num_actions) & allowed
        return allowed

    def _in_order(self, values: Any) -> list[Any]:
        return [values[agent] for agent in self.other.agents]
