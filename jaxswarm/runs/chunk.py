"""The compiled part of training: several runs, devices and updates, and no word with the host.

Runs may differ in their seed and in the learner's leaves, each of which is one number for all
or an array, [run]. States are [run, ...], with their worlds shared out over the devices.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from jaxswarm import cpu
from jaxswarm.envs.contract import Env
from jaxswarm.learners import shards
from jaxswarm.learners.learner import Learner
from jaxswarm.learners.stats import Stats
from jaxswarm.runs import devices


def init_seeds(learner: Learner, env: Env, seeds: np.ndarray) -> Any:
    """The states before the first update, from uint32[run]."""
    return programs(learner)[0](learner, _on_host(env), seeds)


def advance(learner: Learner, states: Any, num_updates: np.int32) -> tuple[Any, Stats, Array]:
    """Runs `num_updates` updates on each of `states`, which it uses up.

    Returns the states, their summed statistics, and bool[run]: whether all is still finite.
    The count is traced, so chunks of any length share one compilation and one result.
    """
    return programs(learner)[1](learner, states, num_updates)


def start(
    learner: Learner, env: Env, seeds: np.ndarray, meanwhile: Callable[[], object] = lambda: None
) -> Any:
    """The states before the first update, from uint32[run], once `advance` has compiled too.

    The compiler leaves Python free, to make the states and then to call `meanwhile`.
    """
    update, like = programs(learner)[1], shapes(learner, env, seeds)
    with ThreadPoolExecutor(1) as pool:
        compiled = pool.submit(update.lower(learner, like, np.int32(0)).compile)
        states = init_seeds(learner, env, seeds)
        meanwhile()
    compiled.result()
    return states


def shapes(learner: Learner, env: Env, seeds: np.ndarray) -> Any:
    """What `init_seeds` would return, with each leaf's sharding. Compiles nothing."""
    return programs(learner)[0].eval_shape(learner, _on_host(env), seeds)


def place(states: Any, like: Any) -> Any:
    """Host arrays on the devices that `shapes` gave. Each device gets its share and no more."""

    def put(array: Any, shape: jax.ShapeDtypeStruct) -> Array:
        return jax.make_array_from_callback(array.shape, shape.sharding, array.__getitem__)

    return jax.tree.map(put, states, like)


def programs(learner: Learner, mesh: Mesh | None = None) -> tuple[Any, Any]:
    """The jitted functions behind `init_seeds` and `advance`, by default for the run's devices."""
    kind: Any = learner.state_class
    tile = learner.network.body.startswith("convnext")
    return _programs(kind, mesh or devices.mesh(learner), learner.optimise_code, tile)


@functools.cache
def _programs(state_class: type, mesh: Mesh, optimise: bool, tile: bool) -> tuple[Any, Any]:
    whole, split = Spec(), shards.layout(state_class, Spec(None, shards.AXIS), Spec())

    def program(
        function: Any, inputs: Any, outputs: Any, optimised: bool, donated: Any = ()
    ) -> Any:
        # The check of what varies between devices would need a word from every task's loops.
        sharded = jax.shard_map(
            function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False
        )
        places = jax.tree.map(lambda spec: NamedSharding(mesh, spec), (inputs, outputs))
        options = cpu.training_options(len(mesh.local_devices), optimised, tile)
        return jax.jit(
            sharded,
            in_shardings=places[0],
            out_shardings=places[1],
            donate_argnums=donated,
            compiler_options=options if mesh.devices.flat[0].platform == "cpu" else {},
        )

    def init(learner: Learner, env: Env, seeds: Array) -> Any:
        return _each_run(lambda learner, seed: learner.init(seed, env), learner, seeds)

    def update(learner: Learner, states: Any, num_updates: Array) -> Any:
        return _each_run(functools.partial(_updates, num_updates), learner, states)

    return (
        program(init, (whole, whole, whole), split, optimised=False),  # It runs only once.
        program(update, (whole, split, whole), (split, whole, whole), optimise, donated=(1,)),
    )


def _updates(count: Array, learner: Learner, state: Any) -> tuple[Any, Stats, Array]:
    update = jax.jit(learner.update)  # So that it is traced once for both uses below.

    def step(_: Array, carry: tuple[Any, Stats]) -> tuple[Any, Stats]:
        state, stats = update(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], stats)

    zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(state)[1])
    with jax.named_scope("updates"):
        state, stats = jax.lax.fori_loop(0, count, step, (state, zeros))
    stats = shards.total(stats)
    leaves = jax.tree.leaves((state.policy.params, state.optimiser, stats))
    return state, stats, jnp.isfinite(jnp.concatenate([leaf.ravel() for leaf in leaves])).all()


def _each_run(function: Callable[[Learner, Any], Any], learner: Learner, states: Any) -> Any:
    """Maps `function(learner, state)` over runs, side by side."""
    count = len(jax.tree.leaves(states)[0])
    learners = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, count), learner)
    if count > 1:
        return jax.vmap(function)(learners, states)
    result = function(*jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), (learners, states)))
    return jax.tree.map(lambda x: jax.lax.expand_dims(x, [0]), result)


def _on_host(env: Env) -> Env:
    """So that every process can hand its own copy to a program on all devices."""
    return jax.device_get(env)
