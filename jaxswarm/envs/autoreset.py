"""Many worlds at once, each starting anew when its episode ends."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs import keys
from jaxswarm.envs.contract import Env, TimeStep, static

Tree = TypeVar("Tree")


def select(flag: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`where` over pytrees whose leaves start with the axes of `flag`."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(flag.reshape(flag.shape + (1,) * (a.ndim - flag.ndim)), a, b)

    return jax.tree.map(pick, if_true, if_false)


def take(rows: Array, tree: Tree) -> Tree:
    """Those rows of every leaf. A number past the end gives the last row."""
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="clip"), tree)


def serve_where(
    flag: Array, serve: Callable[[Tree, Array], Tree], tree: Tree, share: float = Env.ending_share
) -> Tree:
    """`tree` after `serve(tree, rows)` has seen every row where `flag`, bool[env], is set.

    Under `vmap` a condition pays for both branches in every world. This gathers the flagged
    rows in groups of that `share` instead, so the cost follows their number, and is nothing for
    none. The last group is filled up with `len(flag)`, at which a write is dropped.
    """
    group = min(len(flag), max(4, int(len(flag) * share)))

    def step(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        waiting, tree = carry
        # One kernel on a CPU, where `nonzero` is a dozen. Unsigned rows need no test of their sign.
        flagged, rows = jax.lax.top_k(waiting.astype(jnp.float32), group)
        rows = jnp.where(flagged > 0, rows, len(flag)).astype(jnp.uint32)
        return waiting.at[rows].set(False, mode="drop"), serve(tree, rows)

    return jax.lax.while_loop(lambda carry: carry[0].any(), step, (flag, tree))[1]


def replace_where(
    flag: Array, compute: Callable[[Array], Tree], tree: Tree, share: float = Env.ending_share
) -> Tree:
    """Replaces the rows of `tree` where `flag` is set by `compute(rows)`; see `serve_where`."""

    def serve(tree: Tree, rows: Array) -> Tree:
        fresh = compute(jnp.minimum(rows, len(flag) - 1))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), tree, fresh)

    return serve_where(flag, serve, tree, share)


class Worlds(struct.PyTreeNode):
    """Unfinished episodes, [env, ...], with what their next action and its shaping need."""

    state: Any
    obs: Any
    action_mask: Array  # bool[env, agent, action]
    potential: Array  # float32[env, agent]

    @classmethod
    def of(cls, state: Any, ts: TimeStep) -> "Worlds":
        return cls(state, ts.obs, ts.action_mask, ts.potential)


class AutoReset(struct.PyTreeNode):
    """Steps `num_envs` worlds of a task, and draws a new start for each one that finishes."""

    env: Env
    num_envs: int = static()

    def reset(self, key: Array) -> Worlds:
        return self._starts(keys.converted(key, self.env.light_keys), jnp.arange(self.num_envs))

    def step(self, key: Array, worlds: Worlds, action: Array) -> tuple[Worlds, Worlds, TimeStep]:
        """Applies `action`, int32[env, agent].

        Returns the worlds to act in next, the worlds as the step left them, and the step's
        report. The last two hold the final state and observation of an episode that ended.
        """
        step_key, reset_key = jax.random.split(keys.converted(key, self.env.light_keys))
        step_keys = jax.random.split(step_key, self.num_envs)
        state, ts = jax.vmap(self.env.step)(step_keys, worlds.state, action)
        stepped = Worlds.of(state, ts)
        if self.env.cheap_reset:
            return select(ts.done, self.reset(reset_key), stepped), stepped, ts
        starts = functools.partial(self._starts, reset_key)
        return replace_where(ts.done, starts, stepped, self.env.ending_share), stepped, ts

    def _starts(self, key: Array, rows: Array) -> Worlds:
        return jax.vmap(lambda row: Worlds.of(*self.env.reset(jax.random.fold_in(key, row))))(rows)
