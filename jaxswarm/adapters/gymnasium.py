"""Gymnasium environments, in which one controller acts for the whole team.

Importing this module registers the known tasks, as `jaxswarm/Search-v0` and so on.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxswarm import checks
from jaxswarm.adapters import spaces
from jaxswarm.adapters.batch import Batch
from jaxswarm.adapters.single import RENDER_METADATA, Single, render_metadata
from jaxswarm.adapters.view import View
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import TASKS
from jaxswarm.learners.learner import MAX_ENVS
from jaxswarm.options import optional

AUTORESET_MODES = (AutoresetMode.SAME_STEP.value, AutoresetMode.NEXT_STEP.value)


class GymEnv(gymnasium.Env):
    """One world of `task`, which is an `Env` or a name.

    The options are `encoder`, `flatten`, `reward_weights`, `shaping_discount`, and with a name,
    the task's settings.
    """

    metadata = RENDER_METADATA  # `gymnasium.make` reads it from the class.

    def __init__(self, task: Env | str, *, render_mode: str | None = None, **options: Any) -> None:
        self._view = View.create(task, per_agent=False, **options)
        self._world = Single(self._view, render_mode)
        self.render_mode, self.metadata = render_mode, self._world.metadata
        self.task = self._view.env
        self.observation_space = spaces.observation_space(self._view)
        self.action_space = _action_space(self.task)
        arguments = {"task": task, "render_mode": render_mode, **options}
        self.spec = EnvSpec(_id(type(self.task)), f"{__name__}:GymEnv", kwargs=arguments)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._show(self._world.reset(self.np_random))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = spaces.checked_actions(self.task, action, self.action_space.shape or ())
        record = self._world.step(action.reshape(-1))
        outcome = record["outcome"]
        obs, info = self._show(record)
        reward = float(outcome["reward"].sum())
        return obs, reward, bool(outcome["terminated"]), bool(outcome["truncated"]), info

    def render(self) -> Any:
        return self._world.render()

    def action_masks(self) -> np.ndarray:
        """bool[agent × action], as sb3-contrib's `MaskablePPO` asks for it."""
        self._world.running()
        return self._shown["action_mask"].ravel() > 0

    def _show(self, record: np.ndarray) -> tuple[Any, dict[str, Any]]:
        self._shown = shown = record["shown"]
        info = {"action_mask": _mask(self.action_space, shown), **self._world.final_info(record)}
        return spaces.observation(self._view, shown), info


class GymVectorEnv(gymnasium.vector.VectorEnv):
    """`num_envs` worlds in one compiled step. The other arguments are those of `GymEnv`.

    `max_episode_steps` truncates episodes, as Gymnasium's `TimeLimit` does for a single world.
    """

    def __init__(
        self,
        task: Env | str,
        num_envs: int,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        mode = AutoresetMode(checks.choice("autoreset_mode", mode, AUTORESET_MODES))
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        self._view = View.create(task, per_agent=False, **options)
        self.task, self.render_mode = self._view.env, render_mode
        self.metadata = {"autoreset_mode": mode, **render_metadata(self.task, render_mode)}
        limit = None if max_episode_steps == -1 else max_episode_steps  # As in `gymnasium.make`.
        limit = optional(checks.integer)("max_episode_steps", limit, 1)
        same_step = mode is AutoresetMode.SAME_STEP
        self._batch = Batch(self._view, self.num_envs, same_step, limit, bool(render_mode))
        self.single_observation_space = spaces.observation_space(self._view)
        self.single_action_space = _action_space(self.task)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts every world anew. One `seed` serves them all."""
        if options and "reset_mask" in options:
            raise checks.InputError("reset_mask is not supported: worlds start anew on their own")
        super().reset(seed=seed)
        shown = self._batch.reset(self.np_random)
        return spaces.observation(self._view, shown), self._mask_info(shown)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = spaces.checked_actions(self.task, actions, self.action_space.shape or ())
        records = self._batch.step(actions.reshape(self.num_envs, -1))
        shown, outcome = records["shown"], records["outcome"]
        terminated, truncated = outcome["terminated"] > 0, outcome["truncated"] > 0
        info = self._mask_info(shown)
        if (done := terminated | truncated).any():
            info |= self._final_info(records, done)
        reward = outcome["reward"].sum(-1, dtype=np.float64)
        return spaces.observation(self._view, shown), reward, terminated, truncated, info

    def render(self) -> Any:
        """With a `render_mode`, a picture of each world."""
        return self._batch.frames() if self.render_mode else None

    def _mask_info(self, shown: np.ndarray, given: np.ndarray | bool = True) -> dict[str, Any]:
        mask = _mask(self.single_action_space, shown)
        return _entry("action_mask", mask, np.broadcast_to(given, self.num_envs))

    def _final_info(self, records: np.ndarray, done: np.ndarray) -> dict[str, Any]:
        values = records["outcome"]["metrics"]
        metrics: dict[str, Any] = {}
        for name, defined in spaces.defined_metrics(self.task, values).items():
            given = done & defined
            metrics |= _entry(name, np.where(given, values[name], np.float64(0)), given)
        info = _entry("metrics", metrics, done)
        if not self._batch.same_step:
            return info
        (finished,) = done.nonzero()
        last = spaces.observation(self._view, records["final"][finished])
        final_obs = np.full(self.num_envs, None, object)
        for index, world in enumerate(finished):
            final_obs[world] = spaces.row(last, index)
        info |= self._mask_info(records["final"], done)
        return _entry("final_obs", final_obs, done) | _entry("final_info", info, done)


def _action_space(env: Env) -> gymnasium.Space:
    """`Discrete` for a lone agent, since many learners take nothing else."""
    if env.num_agents == 1:
        return gymnasium.spaces.Discrete(env.num_actions)
    return gymnasium.spaces.MultiDiscrete([env.num_actions] * env.num_agents)


def _mask(action_space: gymnasium.Space, shown: np.ndarray) -> np.ndarray:
    """The action mask, with no agent axis where the action has none."""
    mask = spaces.action_mask(shown)
    return mask if action_space.shape else mask[..., 0, :]


def _entry(name: str, value: Any, given: np.ndarray) -> dict[str, Any]:
    """An entry of a vector environment's info, with the flags of the worlds that have it."""
    return {name: value, f"_{name}": given.copy()}


def _id(task: type[Env]) -> str:
    return f"jaxswarm/{task.__name__}-v0"


def register(task: type[Env]) -> None:
    """Lets `gymnasium.make` and `make_vec` find a task that `jaxswarm.register` knows."""
    if TASKS.get(task.name) is not task:  # A subclass would quietly get its parent's rules.
        raise checks.InputError(f"pass {task.__name__} to jaxswarm.register first")
    gymnasium.register(
        _id(task),
        entry_point=f"{__name__}:GymEnv",
        vector_entry_point=f"{__name__}:GymVectorEnv",
        kwargs={"task": task.name},
    )


for _task in TASKS.values():
    register(_task)
