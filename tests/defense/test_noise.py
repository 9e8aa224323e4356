import jax
import numpy as np
from scipy import stats

from jaxswarm.envs.defense import arrays, noise


def test_draws_have_their_distributions_and_are_unrelated():
    keys = jax.vmap(jax.random.key)(np.arange(2000))  # Neighbouring seeds are the hard case.
    first, second = jax.vmap(lambda key: noise.sample(key, (4,), (3, 50)))(keys)
    uniform, normal = np.array(first), np.array(second, float)
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.ravel(), "norm").pvalue > 0.01
    assert stats.kstest((normal**2).sum(1).ravel(), "chi2", (3,)).pvalue > 0.01
    columns = np.hstack([uniform, normal.reshape(2000, -1)])
    assert np.abs(np.corrcoef(columns.T) - np.eye(154)).max() < 5 / 2000**0.5
    assert abs(np.corrcoef(normal[1:].ravel(), normal[:-1].ravel())[0, 1]) < 0.01


def test_series_match_their_functions():
    angle = np.linspace(-3.1415, 3.1415, 1001, dtype=np.float32)
    np.testing.assert_allclose(arrays.cos_and_sin(angle), [np.cos(angle), np.sin(angle)], atol=1e-6)
    y, x = 7 * np.sin(angle), 7 * np.cos(angle)
    np.testing.assert_allclose(arrays.rough_arctan2(y, x), angle, atol=1e-4)
