"""One world's step and restart as pure functions, for libraries whose users add the `vmap`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.adapters.view import View, task_action
from jaxswarm.envs.autoreset import Worlds, replace_where, select
from jaxswarm.envs.contract import Env
from jaxswarm.flags import usual_flags


def method(function: Any) -> Any:
    """A compiled method. The object is a constant, as in gymnax and JaxMARL."""
    return usual_flags(jax.jit(function, static_argnums=0))


def start(env: Env, key: Array) -> Worlds:
    return Worlds.of(*env.reset(key))


def advance(view: View, key: Array, world: Worlds, action: Array) -> tuple[Worlds, dict[str, Any]]:
    """The world after the shown `action`, int32[agent], and the `View.outcome`."""
    meanings = view.observe(world)[1]  # The compiler drops the rest of the encoder.
    state, ts = view.env.step(key, world.state, task_action(meanings, action))
    return Worlds.of(state, ts), view.outcome(world, ts)


@jax.custom_batching.custom_vmap
def restart(env: Env, key: Array, done: Array, world: Worlds) -> Worlds:
    """A new start in place of `world` if it is `done`, bool[]."""
    return jax.lax.cond(done, lambda: start(env, key), lambda: world)


@restart.def_vmap
@usual_flags
def _restart_each(size: int, batched: Sequence[Any], env: Env, *rest: Any) -> tuple[Worlds, Any]:
    """As `AutoReset` does it. The usual rule would draw a start for every world in every step."""

    def spread(leaf: Array, has_axis: bool) -> Array:
        return leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape))

    keys, done, worlds = jax.tree.map(spread, rest, tuple(batched[1:]))

    def start_of(row: Array) -> Worlds:
        own = jax.tree.map(lambda leaf, has_axis: leaf[row] if has_axis else leaf, env, batched[0])
        return start(own, keys[row])

    if env.cheap_reset:
        worlds = select(done, jax.vmap(start_of)(jnp.arange(size)), worlds)
    else:
        worlds = replace_where(done, jax.vmap(start_of), worlds, env.ending_share)
    return worlds, jax.tree.map(lambda _: True, worlds)
