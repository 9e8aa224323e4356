"""Means with 95% intervals."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from jaxswarm.envs.contract import Env, Metric

Z = 1.959964  # The normal distribution's 97.5th percentile.
NUM_RESAMPLES = 2000
# Past this many values the bootstrap agrees with the normal interval, which costs far less.
MAX_BOOTSTRAP_SIZE = 20_000


@dataclasses.dataclass(frozen=True)
class Estimate:
    """`None` stands for what the values do not define, as null does in JSON."""

    mean: float | None
    low: float | None
    high: float | None
    count: int


def wilson(values: np.ndarray) -> Estimate:
    """For a share, from values of 0 and 1."""
    n, share = len(values), float(values.mean(dtype=float))
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    margin = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    return Estimate(share, max(centre - margin, 0), min(centre + margin, 1), n)


def bootstrap(values: np.ndarray) -> Estimate:
    """For a mean over episodes: the percentile bootstrap, seeded. NaNs are left out."""
    values = values[~np.isnan(values)].astype(float)
    n = len(values)
    if not 2 <= n <= MAX_BOOTSTRAP_SIZE:
        return student(values)
    means = np.einsum("rn,n->r", _resamples(n), values) / n
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return Estimate(float(values.mean()), low, high, n)


@functools.lru_cache(maxsize=3)
def _resamples(n: int) -> np.ndarray:
    """uint8[resample, value]: how often each is drawn. Kept, since drawing is most of the cost."""
    generator = np.random.default_rng(0)
    draws = (generator.integers(n, size=n) for _ in range(NUM_RESAMPLES))
    return np.stack([np.bincount(draw, minlength=n).astype(np.uint8) for draw in draws])


def student(values: np.ndarray) -> Estimate:
    """For a mean of few values, such as one per training seed. NaNs are left out."""
    values = values[~np.isnan(values)]
    n = len(values)
    mean = float(values.mean()) if n else None
    if mean is None or n == 1:
        return Estimate(mean, None, None, n)
    from scipy import special  # Only now, so that commands start sooner.

    margin = float(special.stdtrit(n - 1, 0.975) * values.std(ddof=1) / n**0.5)
    return Estimate(mean, mean - margin, mean + margin, n)


def paired_shares(changes: np.ndarray) -> Estimate:
    """For a difference of shares, from each episode's -1, 0 or 1: Bonett and Price's interval.

    It keeps a width where two policies never disagree, which the bootstrap would not.
    """
    n = len(changes)
    up, down = ((int((changes == sign).sum()) + 1) / (n + 2) for sign in (1, -1))
    margin = Z * ((up + down - (up - down) ** 2) / (n + 2)) ** 0.5
    low, high = max(up - down - margin, -1), min(up - down + margin, 1)
    return Estimate(float(changes.mean(dtype=float)), low, high, n)


def summarise(env: Env, episodes: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
    """Each metric of `evaluate`'s result, with the interval that suits it."""
    return {
        name: (wilson if env.metrics.get(name, Metric()).binary else bootstrap)(values)
        for name, values in episodes.items()
    }


def differences(
    env: Env, episodes: Mapping[str, np.ndarray], others: Mapping[str, np.ndarray]
) -> dict[str, Estimate]:
    """`episodes` minus `others`, paired on the episodes where both have a value.

    Both must come from one key, so that the shorter is the start of the longer.
    """
    result = {}
    for name in filter(others.__contains__, episodes):
        common = min(len(episodes[name]), len(others[name]))
        changes = episodes[name][:common].astype(float) - others[name][:common]
        binary = env.metrics.get(name, Metric()).binary
        result[name] = (paired_shares if binary else student)(changes)
    return result


def over_seeds(env: Env, summaries: list[dict[str, Estimate]]) -> dict[str, Estimate]:
    """The mean of the seeds' means, with the interval that their spread gives."""
    result = {}
    for name in summaries[0]:
        found = student(np.array([summary[name].mean for summary in summaries], float))
        if env.metrics[name].binary and found.low is not None and found.high is not None:
            found = dataclasses.replace(found, low=max(found.low, 0), high=min(found.high, 1))
        result[name] = found
    return result
