import jax
import numpy as np
import pytest
from probes import Probe
from scipy import stats

import jaxswarm
from jaxswarm.envs import keys

COUNT = 20_000
FAMILIES = {
    "seeds": lambda: jax.vmap(keys.from_seed)(np.arange(COUNT, dtype=np.uint32)),
    "children": lambda: jax.random.split(keys.from_seed(0), COUNT),
    "descendants": lambda: jax.lax.scan(
        lambda key, _: tuple(jax.random.split(key)), keys.from_seed(1), length=COUNT
    )[1],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_related_keys_differ_and_their_draws_are_uniform_and_unrelated(family):
    related = FAMILIES[family]()
    assert len(np.unique(jax.random.key_data(related), axis=0)) == COUNT

    def draws(key):
        own = jax.random.bits(key, (2,))
        return jax.numpy.append(own, jax.random.key_data(jax.random.fold_in(key, 0)))

    words = np.array(jax.vmap(draws)(related))
    assert stats.kstest(words.ravel() / 2**32, "uniform").pvalue > 0.01
    bits = np.unpackbits(np.hstack([words[1:], words[:-1]]).view(np.uint8), axis=1)
    assert np.abs(np.corrcoef(bits.T) - np.eye(256)).max() < 5.5 / COUNT**0.5


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_every_bit_of_every_width_is_fair(dtype):
    with jax.enable_x64():
        words = np.array(jax.random.bits(keys.from_seed(2), (COUNT, 1), dtype))
    assert words.dtype == dtype
    assert np.abs(np.unpackbits(words.view(np.uint8), axis=1).mean(0) - 0.5).max() < 0.015


def test_any_kind_of_key_is_converted_once():
    light = keys.converted(jax.random.key(3))
    assert keys.converted(light) is light
    assert light == keys.converted(jax.random.PRNGKey(3))
    assert light != keys.converted(jax.random.key(4))
    assert keys.converted(jax.random.key(3, impl="rbg")).dtype == light.dtype


def test_a_users_task_gets_keys_that_every_draw_takes():
    class Counting(Probe):
        def reset(self, key):
            state, ts = super().reset(key)
            return state, ts.replace(potential=ts.potential + jax.random.poisson(key, 9.0))

    simulator, key = jaxswarm.AutoReset(Counting.create(), 200), keys.from_seed(0)
    worlds = jax.jit(simulator.reset)(key)
    assert 8 < worlds.potential.mean() < 10
    stepped = jax.eval_shape(simulator.step, key, worlds, worlds.action_mask.argmax(-1))[0]
    assert stepped.potential.shape == worlds.potential.shape


@pytest.mark.parametrize("worlds", [(), (64,)])
def test_a_chain_of_keys_is_not_compiled_into_the_loops_that_read_it(worlds):
    def pick(key, table):
        for step in range(8):
            key = jax.random.fold_in(jax.random.split(key)[1], step)
        return table[jax.random.bits(key) % 9] + jax.random.uniform(key, (3, 50))

    function = jax.vmap(pick, (0, None)) if worlds else pick
    key, table = jax.random.split(keys.from_seed(0), worlds), np.zeros((9, 3, 50), np.float32)
    kernels = jax.jit(function).lower(key, table).compile().as_text().split("\n}\n")
    shifts = [k.count(" shift-right-logical(") for k in kernels if "3,50]" in k]
    assert 0 < max(shifts) < 30  # A draw has 6, and the chain over 140.
