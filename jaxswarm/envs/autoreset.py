"""Many worlds at once, each starting anew when its episode ends."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxswarm.envs.contract import BOOTSTRAPS, GOES_ON, Env, TimeStep
from jaxswarm.flags import usual_flags
from jaxswarm.nodes import Node, static

MIN_STARTS = 16  # A smaller stock would run out by chance.


def select[Tree](flag: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`where` over pytrees whose leaves start with the axes of `flag`."""

    def pick(a: Array, b: Array) -> Array:
        if a is b:  # So that an array that nothing touched, such as a replay, is not copied.
            return a
        return jnp.where(flag.reshape(flag.shape + (1,) * (a.ndim - flag.ndim)), a, b)

    return jax.tree.map(pick, if_true, if_false)


def take[Tree](rows: Array, tree: Tree) -> Tree:
    """Those rows of every leaf. A number past the end gives the last row."""
    return jax.tree.map(lambda leaf: leaf.at[rows].get(mode="clip"), tree)


def replace_few[Tree](
    flag: Array, compute: Callable[[Array], Tree], tree: Tree, share: float = Env.ending_share
) -> Tree:
    """`tree` with `compute(rows)` in the rows where `flag`, bool[env], is set.

    Under `vmap` a condition pays for both branches in every world. This gathers the flagged
    rows in groups of that `share` instead, so the cost follows their number, and is nothing for
    none. An accelerator waits for the host before each group.
    """
    group = min(len(flag), max(4, int(len(flag) * share)))

    def step(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        waiting, tree = carry
        # One kernel on a CPU, where `nonzero` is a dozen. Unsigned rows need no test of their sign.
        flagged, rows = jax.lax.top_k(waiting.astype(jnp.float32), group)
        places = jnp.where(flagged > 0, rows, len(flag)).astype(jnp.uint32)  # The rest are dropped.

        def put(old: Array, new: Array | bool) -> Array:
            return old.at[places].set(new, mode="drop")

        return put(waiting, False), jax.tree.map(put, tree, compute(rows))

    return jax.lax.while_loop(lambda carry: carry[0].any(), step, (flag, tree))[1]


def replace_where[Tree](
    flag: Array, compute: Callable[[Array], Tree], tree: Tree, share: float = Env.ending_share
) -> Tree:
    """`replace_few` on a CPU. An accelerator computes all rows sooner than it waits for one."""
    return jax.lax.platform_dependent(
        cpu=lambda: replace_few(flag, compute, tree, share),
        default=lambda: select(flag, compute(jnp.arange(len(flag))), tree),
    )


class Worlds(struct.PyTreeNode):
    """Episodes in play, [env, ...], with what their next action and its shaping need."""

    state: Any
    obs: Any
    action_mask: Array  # bool[env, agent, action]
    potential: Array  # float32[env, agent]
    resting: Array  # bool[env]; the episode is over, and `AutoReset.advance` has yet to replace it

    @classmethod
    def of(cls, state: Any, ts: TimeStep) -> Worlds:
        return cls(state, ts.obs, ts.action_mask, ts.potential, jnp.zeros_like(ts.terminated))


class Starts(struct.PyTreeNode):
    """A stock of new episodes, which are handed out in order, each once."""

    worlds: Worlds | None  # [start, ...]; None where each step draws its own
    used: Array  # int32[]


class AutoReset(Node):
    """Steps `num_envs` worlds of a task, and gives a new start to each one that finishes."""

    env: Env
    num_envs: int = static()

    @usual_flags
    def reset(self, key: Array) -> Worlds:
        """The first worlds. Their `state`, `obs` and `action_mask` start with [env]."""
        return self._starts(jax.random.split(key, self.num_envs))

    @usual_flags
    def step(
        self, key: Array, worlds: Worlds, action: Array, cut: Array | None = None
    ) -> tuple[Worlds, Worlds, TimeStep]:
        """Applies `action`, int32[env, agent], and draws the starts that this step needs.

        Returns the worlds to act in next, the worlds as the step left them, and the step's
        report. The last two hold the final state and observation of an episode that ended.
        Episodes are also truncated where `cut`, bool[env], is set.
        """
        keys, stepped, ts = self._step(key, worlds, action)
        if cut is not None:
            ts = ts.replace(
                truncated=ts.truncated | cut & ~ts.terminated,
                stream=jnp.where(cut[:, None] & (ts.stream == GOES_ON), BOOTSTRAPS, ts.stream),
            )
        if self.env.cheap_reset:
            return select(ts.done, self._starts(keys), stepped), stepped, ts
        following = replace_where(
            ts.done, lambda rows: self._starts(keys[rows]), stepped, self.env.ending_share
        )
        return following, stepped, ts

    @usual_flags
    def stock(self, key: Array, num_steps: int, episode_steps: int) -> Starts:
        """The starts for `num_steps` calls of `advance`; see `Env.episode_steps`."""
        count = num_starts(self.num_envs * num_steps, episode_steps)
        return Starts(self._starts(jax.random.split(key, count)) if count else None, jnp.int32(0))

    @usual_flags
    def advance(
        self, key: Array, worlds: Worlds, action: Array, starts: Starts
    ) -> tuple[Worlds, Starts, TimeStep]:
        """A step that takes its starts from a stock, and so has no loop and no branch.

        A world rests for one step after a time-out, so that a learner sees the final observation
        as it sees any other. It also rests while the stock is empty. A step of rest ignores its
        action and reports no step: no agent acts, every stream bootstraps, and nothing ends.
        """
        keys, stepped, ts = self._step(key, worlds, action)
        # Finished episodes are absorbing, so they already pay nothing.
        ts = ts.replace(
            acted=ts.acted & ~worlds.resting[:, None],
            stream=jnp.where(worlds.resting[:, None], BOOTSTRAPS, ts.stream),
            terminated=ts.terminated & ~worlds.resting,
            truncated=ts.truncated & ~worlds.resting,
        )
        over = worlds.resting | ts.done
        restarts = over & ~(ts.acted & (ts.stream == BOOTSTRAPS)).any(-1)
        if starts.worlds is None:
            fresh = self._starts(keys)
        else:
            used = starts.used + jnp.cumsum(restarts)
            restarts &= used <= len(starts.worlds.resting)
            fresh = take(jnp.where(restarts, used - 1, 0), starts.worlds)
            starts = starts.replace(used=used[-1])
        return select(restarts, fresh, stepped.replace(resting=over)), starts, ts

    def _step(self, key: Array, worlds: Worlds, action: Array) -> tuple[Array, Worlds, TimeStep]:
        """Each world's key for a start, and the worlds and the report after a step without any."""
        step_keys, start_keys = jax.random.split(key, (2, self.num_envs))
        state, ts = jax.vmap(self.env.step)(step_keys, worlds.state, action)
        return start_keys, Worlds.of(state, ts), ts

    def _starts(self, keys: Array) -> Worlds:
        return Worlds.of(*jax.vmap(self.env.reset)(keys))


def num_starts(num_steps: int, episode_steps: int) -> int:
    """The size of a stock for so many steps in all. None is kept if each may need a start."""
    if episode_steps == 1:
        return 0
    return max(-(-num_steps // episode_steps), min(MIN_STARTS, num_steps))
