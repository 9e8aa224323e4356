"""The arithmetic of the networks' matrix products, and the rate that the machine can reach."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.harness import Clock, Row
from jaxswarm.envs.contract import Env
from jaxswarm.networks.policy import NetworkPolicy


def in_products(jaxpr: Any) -> int:
    """Multiplications and additions in the products and convolutions of a traced function."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name == "dot_general":
            (summed, _), _ = params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            depth = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * depth * equation.outvars[0].aval.size
        inner = sum(in_products(value) for value in params.values() if hasattr(value, "eqns"))
        if inner and name == "while":
            raise ValueError("cannot count the products in a loop of unknown length")
        total += inner * params.get("length", 1)
    return total


def per_step(learner: Any, env: Env) -> float:
    """What a learner's network costs for each step of one world, acting and learning."""

    def inputs() -> tuple[Any, ...]:
        key = jax.random.key(0)
        policy = NetworkPolicy.untrained(key, env, learner.network)
        state, ts = env.reset(key)
        return policy.params, policy.init(), policy.encode(ts.obs), policy.global_state(state)

    def outputs(params: Any, *inputs: Any) -> jax.Array:
        # A bias's gradient is a sum, though our layers write it as a product.
        params = jax.tree.map(lambda x: x if x.ndim > 1 else jax.lax.stop_gradient(x), params)
        _, scores, value = NetworkPolicy(env, params, learner.network).forward(*inputs)
        return scores.sum() + value.sum()

    shapes = jax.eval_shape(inputs)
    forward, both_ways = (
        in_products(jax.make_jaxpr(function)(*shapes)) for function in (outputs, jax.grad(outputs))
    )
    if learner.name == "ppo":
        return forward + learner.num_epochs * both_ways
    replays = learner.gradient_steps * learner.batch_size / learner.steps_per_update
    return forward + replays * (both_ways + forward * (1 + learner.double))


def product_rate(clock: Clock) -> Row:
    """GFLOP/s of one large float32 product, at full precision as in the networks."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    left, right = jax.device_put(list(np.random.default_rng(0).random((2, side, side), np.float32)))
    multiply = jax.jit(lambda left, right: jnp.matmul(left, right, precision="highest"))

    def work(count: int) -> None:
        for _ in range(count):
            multiply(left, right).block_until_ready()

    work(1)
    return clock.rate("gflops", work, 2 * side**3 / 1e9)
