"""One world that keeps its state between calls, for the adapters that step a single one."""

from typing import Any

import jax
import numpy as np
from flax import struct
from gymnasium.error import ResetNeeded
from jax import Array

from jaxswarm import checks
from jaxswarm.adapters import packing, spaces
from jaxswarm.adapters.view import View, task_action
from jaxswarm.envs.autoreset import Worlds
from jaxswarm.envs.contract import Env, Episode, TimeStep
from jaxswarm.flags import usual_flags

RENDER_METADATA = {"render_modes": ["rgb_array"], "render_fps": 10}


class Carry(struct.PyTreeNode):
    """What stays on the device between steps."""

    key: Array  # uint32[2]; bare, since a typed key is slower to return
    worlds: Worlds
    meanings: Array | None  # see `View.observe`
    steps: Array | None = None  # int32[env]; of each episode, where a batch limits them
    showing: Any = None  # the states behind a batch's observations, where it renders


def new_key(generator: np.random.Generator) -> np.ndarray:
    """uint32[2]: a bare key. The host's generator is what other libraries know how to seed."""
    return generator.integers(2**32, size=2, dtype=np.uint32)


def split(key: Array) -> tuple[Array, Array]:
    """A bare key to keep, and a typed one to use."""
    kept, used = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"))
    return jax.random.key_data(kept), used


def render_metadata(env: Env, render_mode: str | None) -> dict[str, Any]:
    """Refuses a mode that the task cannot serve."""
    if render_mode is not None:
        checks.choice("render_mode", render_mode, ["rgb_array"])
        if not env.defines("draw"):
            raise checks.InputError(f"{env.name} has no `draw` method to render with")
    return RENDER_METADATA | ({} if env.defines("draw") else {"render_modes": []})


def frame(env: Env, states: list[Any]) -> np.ndarray:
    """uint8[height, width, 3]: the last of an episode's states so far."""
    from jaxswarm.viewing.stage import Stage  # Loads matplotlib.

    (picture,) = Stage(env, {env.name: Episode(states)}).frames(np.array([len(states) - 1]))
    return np.array(picture)


class Single:
    """Each call is one compiled function, and returns the record of `shown` and `outcome`."""

    def __init__(self, view: View, render_mode: str | None) -> None:
        self.view, self.render_mode = view, render_mode
        self.metadata = render_metadata(view.env, render_mode)
        shown, outcome = view.shapes()
        self._layout = packing.layout({"shown": shown, "outcome": outcome})
        self._carry: Carry | None = None
        self._history: list[Any] = []  # The episode's states, kept only to draw them.
        self.over = False

    @property
    def state(self) -> Any:
        """The task's state."""
        return self._started().worlds.state

    @usual_flags
    def reset(self, generator: np.random.Generator) -> np.ndarray:
        self._history = []
        return self._receive(*_reset(self.view, new_key(generator)))

    @usual_flags
    def step(self, action: np.ndarray) -> np.ndarray:
        """`action` is int32[agent], and in range."""
        return self._receive(*_step(self.view, self.running(), action))

    def running(self) -> Carry:
        """Refuses to go on before the first `reset`, and after the end."""
        if self.over:
            raise ResetNeeded("the episode is over: call reset() before step()")
        return self._started()

    def final_info(self, record: np.ndarray) -> dict[str, Any]:
        """The episode's metrics once it is over, less those that are undefined."""
        if not self.over:
            return {}
        metrics = record["outcome"]["metrics"]
        defined = spaces.defined_metrics(self.view.env, metrics)
        return {"metrics": {name: float(metrics[name]) for name in defined if defined[name]}}

    def render(self) -> np.ndarray | None:
        """uint8[height, width, 3]: the episode so far. Nothing without a `render_mode`."""
        if self.render_mode is None:
            return None
        self._started()
        return frame(self.view.env, self._history)

    def _started(self) -> Carry:
        if self._carry is None:
            raise ResetNeeded("there is no episode yet: call reset() first")
        return self._carry

    def _receive(self, carry: Carry, packed: Array) -> np.ndarray:
        record = packing.unpack(packed, self._layout)
        outcome = record["outcome"]
        self._carry, self.over = carry, bool(outcome["terminated"] or outcome["truncated"])
        if self.render_mode is not None:
            self._history.append(self.state)
        return record


@jax.jit
def _reset(view: View, key: Array) -> tuple[Carry, Array]:
    key, reset_key = split(key)
    state, ts = view.env.reset(reset_key)
    return _report(view, key, Worlds.of(state, ts), state, ts)


@jax.jit
def _step(view: View, carry: Carry, action: Array) -> tuple[Carry, Array]:
    key, step_key = split(carry.key)
    state, ts = view.env.step(step_key, carry.worlds.state, task_action(carry.meanings, action))
    return _report(view, key, carry.worlds, state, ts)


def _report(
    view: View, key: Array, before: Worlds, state: Any, ts: TimeStep
) -> tuple[Carry, Array]:
    world = Worlds.of(state, ts)
    shown, meanings = view.observe(world)
    packed = packing.pack({"shown": shown, "outcome": view.outcome(before, ts)})
    # The observation has been shown, and each array that a call returns costs time.
    return Carry(key, world.replace(obs=None, action_mask=None), meanings), packed
