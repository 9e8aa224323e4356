"""Worlds placed by hand, and whole episodes, for the tests of `recharge`."""

import functools

import jax
import jax.numpy as jnp

from jaxswarm.envs.recharge.rules import Chargers, Clients, State, Tally

KEY = jax.random.key(0)


def place(chargers, energy, clients, battery, velocity=0.0, client_velocity=0.0, drain=0.01):
    """A state from lists of positions. The other values are given per entity, or once."""

    def fill(value, shape):
        return jnp.full(shape, jnp.asarray(value), jnp.float32)

    n, m, dims = len(chargers), len(clients), len(chargers[0])
    return State(
        jnp.int32(0),
        Chargers(fill(chargers, (n, dims)), fill(velocity, (n, dims)), fill(energy, n)),
        Clients(
            fill(clients, (m, dims)),
            fill(client_velocity, (m, dims)),
            fill(battery, m),
            fill(drain, m),
        ),
        Tally.zero(n),
    )


def step(env, state, *action):
    return env.step(KEY, state, jnp.array(action, jnp.int32))


@functools.partial(jax.jit, static_argnames="num_steps")
def play(env, policy, key, num_steps):
    """States and reports, [time, ...], with the start's first. The policy gets the state."""

    def advance(carry, key):
        state, ts, memory = carry
        memory, action = policy.act(key, memory, state, ts.action_mask)
        return (*env.step(KEY, state, action), memory), (state, ts)

    keys = jax.random.split(key, num_steps + 2)
    return jax.lax.scan(advance, (*env.reset(keys[0]), policy.init(KEY)), keys[1:])[1]
