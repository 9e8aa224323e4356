"""The compiled part of training: several runs, devices and updates, and no word with the host.

Runs may differ in their seed and in the learner's leaves, each of which is one number for all
or an array, [run]. States are [run, ...], with their worlds shared out over the devices.
"""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from jaxswarm import cpu
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.hardware import devices
from jaxswarm.hardware.devices import ALL, Setup
from jaxswarm.learners import shards
from jaxswarm.learners.learner import Learner
from jaxswarm.nodes import is_key, strong

Weights = Mapping[str, np.ndarray]  # some of a network's, by name, [run, ...]
Sums = dict[str, Array]  # statistics as float32[run, 2]: a total and a number


def init_seeds(
    learner: Learner, env: Env, seeds: np.ndarray, setup: Setup = ALL, given: Weights | None = None
) -> Any:
    """The states before the first update, from uint32[run], and with any `given` weights."""
    inputs = learner, _on_host(env), seeds, given or {}
    return _starter(devices.mesh(learner, setup), *inputs)(*inputs)


def advance(
    learner: Learner, states: Any, num_updates: np.int32, setup: Setup = ALL
) -> tuple[Any, Sums, Array]:
    """Runs `num_updates` updates on each of `states`, which it uses up.

    Returns the states, their summed statistics, and bool[run]: whether all is still finite.
    The count is traced, so chunks of any length share one compilation and one result.
    """
    return updater(learner, states, setup)(learner, states, num_updates)


def start(
    learner: Learner,
    env: Env,
    seeds: np.ndarray,
    setup: Setup = ALL,
    given: Weights | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Any:
    """`init_seeds`, once `advance` has compiled too.

    The compiler leaves Python free, to make the states and then to call `meanwhile`.
    """
    like = shapes(learner, env, seeds, devices.mesh(learner, setup), given)
    lowered = updater(learner, like, setup).lower(learner, like, np.int32(0))
    with ThreadPoolExecutor(1) as pool:
        compiled = pool.submit(lowered.compile)
        states = init_seeds(learner, env, seeds, setup, given)
        meanwhile()
    compiled.result()
    return states


def shapes(
    learner: Learner, env: Env, seeds: np.ndarray, mesh: Mesh, given: Weights | None = None
) -> Any:
    """What `init_seeds` would return, with each leaf's sharding. Compiles nothing."""
    inputs = learner, _on_host(env), seeds, given or {}
    return _starter(mesh, *inputs).eval_shape(*inputs)


def place(states: Any, like: Any) -> Any:
    """Host arrays on the devices that `shapes` gave. Each device gets its share and no more."""

    def put(array: Any, shape: jax.ShapeDtypeStruct) -> Array:
        placed = jax.make_array_from_callback(array.shape, shape.sharding, array.__getitem__)
        return jax.random.wrap_key_data(placed) if is_key(shape) else placed

    return jax.tree.map(put, states, like)


def updater(learner: Learner, states: Any, setup: Setup = ALL) -> Any:
    """The jitted function behind `advance`, for states that lie on devices as these do."""
    leaves, structure = jax.tree.flatten(states)
    layout = structure, tuple(leaf.sharding.spec for leaf in leaves)
    tile = learner.network.trait("reads") == "planes"
    return _updater(leaves[0].sharding.mesh, layout, setup.optimise_code, tile)


def _starter(mesh: Mesh, learner: Learner, *inputs: Any) -> Any:
    """The jitted function behind `init_seeds`.

    A state's array is shared out along the axis that shrinks with a device's share of the worlds.
    Each device holds a copy of the others.
    """
    if mesh.size == 1:
        return _initialiser(mesh, (jax.tree.structure(0), (Spec(),)))

    def spec(whole: Any, own: Any) -> Spec:
        axes = np.flatnonzero(np.not_equal(whole.shape, own.shape))
        if len(axes) > 1 or any(whole.shape[n] != mesh.size * own.shape[n] for n in axes):
            raise InputError(
                f"{learner.name}'s state has an array {whole.shape[1:]} that cannot be shared out "
                f"over {mesh.size} devices; set max_devices to 1"
            )
        return Spec(*[None] * axes[0], shards.AXIS) if len(axes) else Spec()

    sizes = (_init.eval_shape(count, learner, *inputs) for count in (1, mesh.size))
    leaves, structure = jax.tree.flatten(jax.tree.map(spec, *sizes))
    return _initialiser(mesh, (structure, tuple(leaves)))


@functools.cache
def _initialiser(mesh: Mesh, layout: tuple[Any, ...]) -> Any:
    init = functools.partial(_init, mesh.size)
    # It runs only once, so it is not worth optimising.
    return _program(init, mesh, Spec(), jax.tree.unflatten(*layout), optimised=False)


@functools.cache
def _updater(mesh: Mesh, layout: tuple[Any, ...], optimised: bool, tile: bool) -> Any:
    def update(learner: Learner, states: Any, num_updates: Array) -> Any:
        own = devices.share(learner, mesh.size)
        return _each_run(functools.partial(_updates, num_updates), own, states)

    whole, split = Spec(), jax.tree.unflatten(*layout)
    inputs, outputs = (whole, split, whole), (split, whole, whole)
    return _program(update, mesh, inputs, outputs, optimised, tile, donated=(1,))


def _program(
    function: Any,
    mesh: Mesh,
    inputs: Any,
    outputs: Any,
    optimised: bool,
    tile: bool = False,
    donated: Any = (),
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


@jax.jit(static_argnums=0)
def _init(num_devices: int, learner: Learner, env: Env, seeds: Array, given: Weights) -> Any:
    def init(learner: Learner, inputs: tuple[Array, Weights]) -> Any:
        return strong(learner.replace(initial_weights=inputs[1]).init(inputs[0], env))

    return _each_run(init, devices.share(learner, num_devices), (seeds, given))


def _updates(count: Array, learner: Learner, state: Any) -> tuple[Any, Sums, Array]:
    @jax.jit  # So that it is traced once for both uses below.
    def update(state: Any) -> tuple[Any, Sums]:
        state, stats = learner.update(state)
        return state, {name: jnp.stack(each) for name, each in stats.items()}

    def step(_: Array, carry: tuple[Any, Sums]) -> tuple[Any, Sums]:
        state, sums = update(carry[0])
        return state, jax.tree.map(jnp.add, carry[1], sums)

    zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(state)[1])
    with jax.named_scope("updates"):
        state, sums = jax.lax.fori_loop(0, count, step, (state, zeros))
    sums = shards.total(sums)
    leaves = jax.tree.leaves((state.policy.params, state.optimiser, sums))
    numbers = [leaf.ravel() for leaf in leaves if not is_key(leaf)]
    return state, sums, jnp.isfinite(jnp.concatenate(numbers)).all()


def _each_run(function: Callable[[Learner, Any], Any], learner: Learner, states: Any) -> Any:
    """Maps `function(learner, state)` over runs, side by side."""
    count = len(jax.tree.leaves(states)[0])
    learners = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, count), learner)
    if count > 1:
        return jax.vmap(function)(learners, states)
    result = function(*jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), (learners, states)))
    return jax.tree.map(lambda x: cpu.row_major(jax.lax.expand_dims(x, [0])), result)


def _on_host(env: Env) -> Env:
    """So that every process can hand its own copy to a program on all devices."""
    return jax.device_get(env)
