"""Many worlds that keep their states between calls, and start anew on their own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.error import ResetNeeded
from jax import Array

from jaxswarm.adapters import packing
from jaxswarm.adapters.single import Carry, new_key, split
from jaxswarm.adapters.view import View, task_action
from jaxswarm.envs.autoreset import AutoReset, Worlds, replace_where, select, take


class Batch:
    """Each call is one compiled function, and returns records, [env].

    With `same_step`, a world that finishes shows its next start at once, and its last
    observation as `final`. Otherwise it shows its last, and spends the next step on the start.
    """

    def __init__(self, view: View, num_envs: int, same_step: bool) -> None:
        self.view, self.num_envs, self.same_step = view, num_envs, same_step
        shown, outcome = view.shapes()
        final = {"final": shown} if same_step else {}
        self._start_layout = packing.layout(shown)
        self._layout = packing.layout({"shown": shown, "outcome": outcome} | final)
        self._carry: Carry | None = None
        self._waiting: Array | None = None

    def reset(self, generator: np.random.Generator) -> np.ndarray:
        """The records of `View.observe`."""
        self._carry, packed = _reset(self.view, new_key(generator), self.num_envs)
        self._waiting = jnp.zeros(self.num_envs, bool)
        return packing.unpack(packed, self._start_layout)

    def step(self, action: np.ndarray) -> np.ndarray:
        """The records of `shown`, `outcome` and `final`. `action` is int32[env, agent]."""
        if self._carry is None:
            raise ResetNeeded("there is no episode yet: call reset() first")
        if self.same_step:
            self._carry, packed = _same_step(self.view, self._carry, action)
        else:
            self._carry, self._waiting, packed = _next_step(
                self.view, self._carry, self._waiting, action
            )
        return packing.unpack(packed, self._layout)


@jax.jit(static_argnums=2)
def _reset(view: View, key: Array, num_envs: int) -> tuple[Carry, Array]:
    key, reset_key = split(key)
    worlds = AutoReset(view.env, num_envs).reset(reset_key)
    shown, meanings = jax.vmap(view.observe)(worlds)
    return Carry(key, worlds, meanings), jax.vmap(packing.pack)(shown)


@jax.jit
def _same_step(view: View, carry: Carry, action: Array) -> tuple[Carry, Array]:
    key, worlds, stepped, outcome = _advance(view, carry, action)
    shown, meanings = jax.vmap(view.observe)(worlds)

    def last_shown(rows: Array) -> dict[str, Any]:
        return jax.vmap(view.observe)(take(rows, stepped))[0]

    # Encoding can cost more than the step, so only the worlds that finished are encoded twice.
    done = outcome["terminated"] | outcome["truncated"]
    final = replace_where(done, last_shown, jax.tree.map(jnp.zeros_like, shown))
    packed = jax.vmap(packing.pack)({"shown": shown, "outcome": outcome, "final": final})
    return Carry(key, worlds, meanings), packed


@jax.jit
def _next_step(
    view: View, carry: Carry, waiting: Array, action: Array
) -> tuple[Carry, Array, Array]:
    """The `waiting` worlds, bool[env], hold a start that they have yet to show, and stand still."""
    key, worlds, stepped, outcome = _advance(view, carry, action)
    worlds, stepped = select(waiting, (carry.worlds, carry.worlds), (worlds, stepped))
    outcome = select(waiting, jax.tree.map(jnp.zeros_like, outcome), outcome)
    shown, meanings = jax.vmap(view.observe)(stepped)
    packed = jax.vmap(packing.pack)({"shown": shown, "outcome": outcome})
    return Carry(key, worlds, meanings), outcome["terminated"] | outcome["truncated"], packed


def _advance(
    view: View, carry: Carry, action: Array
) -> tuple[Array, Worlds, Worlds, dict[str, Any]]:
    """The next key, the two kinds of worlds that `AutoReset.step` gives, and the outcomes."""
    key, step_key = split(carry.key)
    action = task_action(carry.meanings, action)
    worlds, stepped, ts = AutoReset(view.env, len(action)).step(step_key, carry.worlds, action)
    return key, worlds, stepped, jax.vmap(view.outcome)(carry.worlds, ts)
