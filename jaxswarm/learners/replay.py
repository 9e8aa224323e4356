"""A ring of compact rows on the device, one lane per world, from which n-step windows are cut."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs.autoreset import Worlds
from jaxswarm.envs.contract import ENDS, GOES_ON, Env
from jaxswarm.learners.rollout import Rollout


class Row(struct.PyTreeNode):
    """One step of one world. Its next observation is the next row's, so each is stored once.

    After a time-out comes a row of rest that holds the final observation: no stream has a step
    in it, so every stream bootstraps from it, just as a drone does from the turn of its fault.
    """

    obs: Any
    action_mask: Array  # bool[agent, action]
    action: Array  # int32[agent]
    reward: Array  # float32[stream]
    is_step: Array  # bool[stream]
    ends: Array  # bool[stream]

    @classmethod
    def of(cls, rollout: Rollout) -> Row:
        return cls(
            obs=rollout.inputs,
            action_mask=rollout.action_mask,
            action=rollout.action,
            reward=rollout.reward,
            is_step=rollout.acted | (rollout.stream == GOES_ON),
            ends=rollout.stream == ENDS,
        )

    @classmethod
    def idle(cls, env: Env, worlds: Worlds, obs: Any) -> Row:
        """A row for each world, with an observation and no step."""
        flags = jnp.zeros((len(worlds.resting), env.num_streams), bool)
        action = jnp.zeros(worlds.potential.shape, jnp.int32)
        return cls(obs, worlds.action_mask, action, jnp.zeros(flags.shape), flags, flags)


class Transition(struct.PyTreeNode):
    """A row, with what follows it up to n steps later."""

    row: Row
    n_step_return: Array  # float32[stream]
    weight: Array  # float32[stream]; of the bootstrap: γ to the steps taken, or 0 after an end
    next_obs: Any
    next_action_mask: Array  # bool[agent, action]

    def encoded(self, encode: Callable[[Any], Any]) -> Transition:
        """A batch with features for both observations, from one pass of the encoder."""
        both = jax.tree.map(lambda *pair: jnp.concatenate(pair), self.row.obs, self.next_obs)
        features, size = jax.vmap(encode)(both), len(self.weight)
        first, second = (jax.tree.map(itemgetter(half), features) for half in np.s_[:size, size:])
        return self.replace(row=self.row.replace(obs=first), next_obs=second)


class Replay(struct.PyTreeNode):
    rows: Row  # [env, place, ...]
    head: Array  # int32[env]; the place of the next row, the same in every lane
    size: Array  # int32[env]

    @classmethod
    def empty(cls, like: Row, length: int) -> Replay:
        """Lanes of `length` rows; `like` has one row per world."""
        rows = jax.tree.map(lambda x: jnp.zeros((len(x), length, *x.shape[1:]), x.dtype), like)
        return cls(rows, *jnp.zeros((2, len(like.reward)), jnp.int32))

    @property
    def length(self) -> int:
        return self.rows.reward.shape[1]

    def add(self, rows: Row) -> Replay:
        """Appends `rows`, [time, env, ...], in place: one scatter for each array."""
        count = len(rows.reward)
        times = np.arange(count)[-self.length :]  # Older rows would be overwritten at once.
        places = (self.head[0] + times) % self.length

        def put(old: Array, new: Array) -> Array:
            new = new[times[0] :].swapaxes(0, 1)
            return old.at[:, places].set(new, mode="promise_in_bounds", unique_indices=True)

        head, size = (self.head + count) % self.length, jnp.minimum(self.size + count, self.length)
        return Replay(jax.tree.map(put, self.rows, rows), head, size)

    def sample(self, key: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Lanes and ages, int32[shape] each: uniform over the rows that have a successor."""
        draws = (jax.random.bits(key, (2, *shape), jnp.uint32) >> 1).astype(jnp.int32)
        lane = draws[0] % len(self.head)
        return lane, 1 + draws[1] % jnp.maximum(self.size[lane] - 1, 1)

    def windows(self, lanes: Array, ages: Array, n_step: int, gamma: Array) -> Transition:
        """A batch of transitions; see `window`."""
        return jax.vmap(lambda lane, age: self.window(lane, age, n_step, gamma))(lanes, ages)

    def window(self, lane: Array, age: Array, n_step: int, gamma: Array) -> Transition:
        """The transition from the row that `age` newer rows follow.

        All streams bootstrap from one row, so that one pass of the network serves them: the
        window stops at the newest row, or where the first of them has no step.
        """
        offsets, rows = np.arange(n_step + 1), self.rows
        first = self.head[lane] - 1 - age
        places = (first + offsets) % self.length
        reward, is_step, ends = (x[lane, places] for x in (rows.reward, rows.is_step, rows.ends))
        running = is_step[0] & (jnp.cumsum(ends, 0) - ends == 0)  # bool[step, stream]
        cut = (running & ~is_step & ~ends).any(-1) | (offsets >= jnp.minimum(age, n_step))
        length = cut.argmax()
        # What a stream is paid as it ends without a step belongs to the step before, so it
        # counts even from the row just past the window.
        counted = running & (offsets[:, None] - (ends & ~is_step) < length)
        discounts = gamma ** jnp.maximum(offsets[:, None] - ~is_step, 0)
        last = (first + length) % self.length
        return Transition(
            row=jax.tree.map(lambda x: x[lane, places[0]], rows),
            n_step_return=jnp.where(counted, discounts * reward, 0).sum(0),
            weight=jnp.where((counted & ends).any(0), 0, gamma**length),
            next_obs=jax.tree.map(lambda x: x[lane, last], rows.obs),
            next_action_mask=rows.action_mask[lane, last],
        )
