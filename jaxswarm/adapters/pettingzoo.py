"""A PettingZoo parallel environment, in which each agent has its own observation and reward."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pettingzoo
from gymnasium import Space
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding
from jax import Array

from jaxswarm import checks
from jaxswarm.adapters import spaces
from jaxswarm.adapters.single import Single
from jaxswarm.adapters.view import View
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import BOOTSTRAPS, ENDS, GOES_ON, Env

ByAgent = dict[str, Any]


class ParallelEnv(pettingzoo.ParallelEnv):
    """One world of `task`, which is an `Env` or a name.

    The options are `encoder`, `flatten`, `reward_weights`, `shaping_discount`, and with a name,
    the task's settings.

    An agent stays in `agents` for as long as its stream of values goes on, even if it can no
    longer act. It is terminated where that stream ends, and truncated where it bootstraps.
    """

    def __init__(self, task: Env | str, *, render_mode: str | None = None, **options: Any) -> None:
        self._view = view = View.create(task, per_agent=True, **options)
        self._world = Single(view, render_mode)
        self._generator: np.random.Generator | None = None
        self.task = env = view.env
        self.render_mode = render_mode
        self.metadata = {"name": f"jaxswarm_{env.name}_v0", **self._world.metadata}
        self._slots = {f"agent_{slot}": slot for slot in range(env.num_agents)}
        self.possible_agents = list(self._slots)
        self.agents: list[str] = []
        self.observation_spaces = {agent: spaces.observation_space(view) for agent in self._slots}
        self.action_spaces = {agent: Discrete(env.num_actions) for agent in self._slots}
        if env.defines("global_state"):
            state = env.shapes()[0]
            self.state_space = spaces.box(jax.eval_shape(_global_state, env, state).shape)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None or self._generator is None:  # Only now, so that copies differ.
            self._generator = seeding.np_random(seed)[0]
        record = self._world.reset(self._generator)
        self.agents = self._going_on(self.possible_agents, record)  # Not the padded slots.
        return self._show(record)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self._world.running()
        record = self._world.step(self._team_action(actions))
        outcome = record["outcome"]
        obs, infos = self._show(record)
        # Under one controller there is a single stream, whose reward all agents get.
        rewards = outcome["reward"].tolist() * (len(self._slots) // self.task.num_streams)
        streams = self._by_agent(outcome["stream"].tolist())
        result = (
            obs,
            self._by_agent(rewards),
            {agent: stream == ENDS for agent, stream in streams.items()},
            {agent: stream == BOOTSTRAPS for agent, stream in streams.items()},
            infos,
        )
        self.agents = self._going_on(self.agents, record)
        return result

    def render(self) -> np.ndarray | None:
        return self._world.render()

    def state(self) -> np.ndarray:
        """float32[feature]: what a central critic may see in training."""
        return np.array(_global_state(self.task, self._world.state))

    def _team_action(self, actions: Any) -> np.ndarray:
        """int32[agent]. Agents that have left need no action, and any they get is ignored."""
        if not isinstance(actions, Mapping):
            raise InputError(f"actions must be a dict by agent, not {actions!r:.200}")
        checks.known_keys("agent", actions, self._slots)
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"there is no action for {', '.join(missing)}")
        given = [actions[agent] for agent in self.agents]
        team = np.zeros(len(self._slots), np.int32)
        slots = [self._slots[agent] for agent in self.agents]
        team[slots] = spaces.checked_actions(self.task, given, (len(given),))
        return team

    def _show(self, record: np.ndarray) -> tuple[ByAgent, ByAgent]:
        team_obs = spaces.observation(self._view, record["shown"])
        masks, acted = spaces.action_mask(record["shown"]), record["outcome"]["acted"].tolist()
        obs, infos = {}, {}
        for agent in self.agents:
            slot = self._slots[agent]
            obs[agent] = spaces.row(team_obs, slot)
            infos[agent] = {"action_mask": masks[slot], "acted": acted[slot] > 0}
            infos[agent] |= self._world.final_info(record)
        return obs, infos

    def _by_agent(self, values: list[Any]) -> ByAgent:
        return {agent: values[self._slots[agent]] for agent in self.agents}

    def _going_on(self, agents: list[str], record: np.ndarray) -> list[str]:
        streams = record["outcome"]["stream"].tolist()
        return [agent for agent in agents if streams[self._slots[agent]] == GOES_ON]


@jax.jit
def _global_state(env: Env, state: Any) -> Array:
    return env.global_state(state)
