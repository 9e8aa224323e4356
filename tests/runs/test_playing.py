import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from running import python

import jaxswarm
from jaxswarm.hardware import playing


def note(weight, key, carry):
    """Counts its calls, and keeps the size of its block and its last two draws."""
    count, _, draw, _, ballast = carry
    size = jnp.full(len(count), len(count))
    return count + weight, size, jax.random.bits(key, draw.shape), draw, ballast


def blank(rows, width):
    draws = np.zeros(rows, np.uint32)
    return np.arange(rows), np.arange(rows), draws, draws, np.zeros((rows, width), np.uint8)


@pytest.mark.parametrize(("rows", "block"), [(6, 6), (32, 8), (53, 53), (1, 1)])
def test_every_world_takes_every_step_with_its_own_draws(rows, block):
    carry = blank(rows, playing.BLOCK_BYTES // 9)
    count, size, last, before, _ = jaxswarm.play(Partial(note, 2), jax.random.key(0), carry, 5)
    assert count.tolist() == list(range(10, 10 + rows))
    assert set(size.tolist()) == {block}
    assert len({*last.tolist(), *before.tolist()}) == 2 * rows


def test_new_weights_keys_and_lengths_need_no_new_trace():
    traces = []

    def step(weight, key, total):
        traces.append(weight)
        return total + weight

    total = np.zeros(4, np.int32)
    for weight, length in ((1, 3), (10, 2), (100, 0)):
        total = jaxswarm.play(Partial(step, weight), jax.random.key(weight), total, length)
        if weight == 1:
            traces.clear()
    assert (total.tolist(), traces) == ([23] * 4, [])


@pytest.mark.parametrize(
    ("carry", "num_steps", "cause"),
    [
        ((np.zeros(3), np.zeros(4)), 1, "one row for each world"),
        ((np.zeros(3), 0), 1, "one row for each world"),
        ((), 1, "one row for each world"),
        (np.zeros(3), -1, "num_steps"),
    ],
)
def test_bad_input_is_refused(carry, num_steps, cause):
    with pytest.raises(jaxswarm.InputError, match=cause):
        jaxswarm.play(lambda key, carry: carry, jax.random.key(0), carry, num_steps)


def test_a_bare_seed_and_a_call_under_jit_are_refused():
    def play(key):
        return jaxswarm.play(lambda key, carry: carry, key, np.zeros(3), 1)

    with pytest.raises(jaxswarm.InputError, match="must be a JAX key"):
        play(0)
    with pytest.raises(jaxswarm.InputError, match="outside jit"):
        jax.jit(play)(jax.random.key(0))


def test_an_array_may_be_given_more_than_once():
    ones, twos = jnp.ones(3), jnp.full(3, 2.0)
    step = Partial(lambda gain, key, carry: jax.tree.map(lambda x: x + gain, carry), ones)
    totals = jaxswarm.play(step, jax.random.key(0), (ones, twos, twos), 2)
    assert [array[0] for array in (ones, *totals)] == [1, 3, 4, 4]


def test_a_split_cpu_plays_and_trains_on_two_devices_unless_limited():
    program = """
import json, jax, numpy as np
from jaxswarm import cpu
from jaxswarm.learners.ppo import PPO
from jaxswarm.hardware.devices import Setup, mesh
cpu.split()
def draws(rows):
    step = lambda key, x: jax.random.bits(key, x.shape)
    key = jax.device_put(jax.random.key(0), jax.devices()[0])
    x = jaxswarm.play(step, key, jax.numpy.zeros(rows, np.uint32), 1)
    return [len(x.devices()), len(set(x.tolist()))]
print(json.dumps([draws(8), draws(7), mesh(PPO()).size, mesh(PPO(), Setup(1)).size]))
"""
    out, err = python(program).communicate(timeout=120)
    assert out, err
    assert json.loads(out) == [[2, 8], [1, 7], 2, 1]


@pytest.mark.parametrize("num_steps", [0, 5, 32, 70])
def test_an_accelerators_strides_take_the_same_steps(num_steps):
    step = Partial(lambda key, total: 3 * total + jax.random.bits(key, total.shape))
    inputs = step, jax.random.key(0), jnp.zeros(4, np.uint32), np.int32(num_steps)
    strides, blocks = (jax.jit(f)(*inputs) for f in (playing._in_strides, playing._in_blocks))
    assert strides.tolist() == blocks.tolist()
