"""Many worlds that keep their states between calls, and start anew on their own."""

from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.error import ResetNeeded
from jax import Array

from jaxswarm.adapters import packing
from jaxswarm.adapters.single import Carry, frame, new_key, split
from jaxswarm.adapters.view import View, task_action
from jaxswarm.envs.autoreset import AutoReset, Worlds, replace_where, select, take
from jaxswarm.flags import usual_flags


class Batch:
    """Each call is one compiled function, and returns records, [env].

    With `same_step`, a world that finishes shows its next start at once, and its last
    observation as `final`. Otherwise it shows its last, and spends the next step on the start.
    """

    def __init__(
        self, view: View, num_envs: int, same_step: bool, max_steps: int | None, renders: bool
    ) -> None:
        self.view, self.num_envs, self.same_step = view, num_envs, same_step
        self.max_steps, self.renders = max_steps, renders
        shown, outcome = view.shapes()
        final = {"final": shown} if same_step else {}
        self._start_layout = packing.layout(shown)
        self._layout = packing.layout({"shown": shown, "outcome": outcome} | final)
        self._carry: Carry | None = None
        self._waiting: Array | None = None

    @usual_flags
    def reset(self, generator: np.random.Generator) -> np.ndarray:
        """The records of `View.observe`."""
        carry, packed = _reset(self.view, new_key(generator), self.num_envs)
        self._carry = carry.replace(
            steps=None if self.max_steps is None else np.zeros(self.num_envs, np.int32),
            showing=carry.worlds.state if self.renders else None,
        )
        self._waiting = jnp.zeros(self.num_envs, bool)
        return packing.unpack(packed, self._start_layout)

    @usual_flags
    def step(self, action: np.ndarray) -> np.ndarray:
        """The records of `shown`, `outcome` and `final`. `action` is int32[env, agent]."""
        carry = self._started()
        if self.same_step:
            self._carry, packed = _same_step(self.view, carry, action, self.max_steps)
        else:
            self._carry, self._waiting, packed = _next_step(
                self.view, carry, self._waiting, action, self.max_steps
            )
        return packing.unpack(packed, self._layout)

    def frames(self) -> tuple[np.ndarray, ...]:
        """A picture of each world, as its observation shows it."""
        states = jax.device_get(self._started().showing)
        return tuple(
            frame(self.view.env, [jax.tree.map(itemgetter(world), states)])
            for world in range(self.num_envs)
        )

    def _started(self) -> Carry:
        if self._carry is None:
            raise ResetNeeded("there is no episode yet: call reset() first")
        return self._carry


@jax.jit(static_argnums=2)
def _reset(view: View, key: Array, num_envs: int) -> tuple[Carry, Array]:
    key, reset_key = split(key)
    worlds = AutoReset(view.env, num_envs).reset(reset_key)
    shown, meanings = jax.vmap(view.observe)(worlds)
    return Carry(key, worlds, meanings), jax.vmap(packing.pack)(shown)


@jax.jit
def _same_step(view: View, carry: Carry, action: Array, limit: Any) -> tuple[Carry, Array]:
    carry, stepped, outcome = _advance(view, carry, action, limit)
    carry, shown = _show(view, carry, carry.worlds)

    def last_shown(rows: Array) -> dict[str, Any]:
        return jax.vmap(view.observe)(take(rows, stepped))[0]

    # Encoding can cost more than the step, so only the worlds that finished are encoded twice.
    done = outcome["terminated"] | outcome["truncated"]
    final = replace_where(done, last_shown, jax.tree.map(jnp.zeros_like, shown))
    return carry, jax.vmap(packing.pack)({"shown": shown, "outcome": outcome, "final": final})


@jax.jit
def _next_step(
    view: View, before: Carry, waiting: Array, action: Array, limit: Any
) -> tuple[Carry, Array, Array]:
    """The `waiting` worlds, bool[env], hold a start that they have yet to show, and stand still."""
    carry, stepped, outcome = _advance(view, before, action, limit)
    still = before.worlds, before.worlds, before.steps, jax.tree.map(jnp.zeros_like, outcome)
    moved = carry.worlds, stepped, carry.steps, outcome
    worlds, stepped, steps, outcome = select(waiting, still, moved)
    carry, shown = _show(view, carry.replace(worlds=worlds, steps=steps), stepped)
    packed = jax.vmap(packing.pack)({"shown": shown, "outcome": outcome})
    return carry, outcome["terminated"] | outcome["truncated"], packed


def _advance(
    view: View, carry: Carry, action: Array, limit: Any
) -> tuple[Carry, Worlds, dict[str, Any]]:
    """The carry with the worlds to act in next, the worlds as they were left, and the outcomes."""
    key, step_key = split(carry.key)
    action, steps, cut = task_action(carry.meanings, action), carry.steps, None
    if steps is not None:
        steps += 1
        cut = steps >= limit
    simulator = AutoReset(view.env, len(action))
    worlds, stepped, ts = simulator.step(step_key, carry.worlds, action, cut)
    steps = None if steps is None else jnp.where(ts.done, 0, steps)
    outcome = jax.vmap(view.outcome)(carry.worlds, ts)
    return carry.replace(key=key, worlds=worlds, steps=steps), stepped, outcome


def _show(view: View, carry: Carry, worlds: Worlds) -> tuple[Carry, dict[str, Any]]:
    shown, meanings = jax.vmap(view.observe)(worlds)
    showing = None if carry.showing is None else worlds.state
    return carry.replace(meanings=meanings, showing=showing), shown
