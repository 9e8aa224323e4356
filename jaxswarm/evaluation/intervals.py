"""Means with 95% intervals."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxswarm.envs.contract import Env, Metric

Episodes = Mapping[str, np.ndarray]  # What `evaluate` returns.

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


def wilson(values: np.ndarray, trials: float = 1) -> Estimate:
    """For a share, from values of 0 and 1, or from means of so many `trials` each."""
    n, share = trials * len(values), float(values.mean(dtype=float))
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    margin = Z * (share * (1 - share) / n + Z**2 / (4 * n**2)) ** 0.5 / (1 + Z**2 / n)
    return Estimate(share, max(centre - margin, 0), min(centre + margin, 1), len(values))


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
    values = values[~np.isnan(values)].astype(float)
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
    up, down = ((float((sign * changes).clip(0).sum()) + 1) / (n + 2) for sign in (1, -1))
    margin = Z * ((up + down - (up - down) ** 2) / (n + 2)) ** 0.5
    low, high = max(up - down - margin, -1), min(up - down + margin, 1)
    return Estimate(float(changes.mean(dtype=float)), low, high, n)


def over_seeds(values: np.ndarray, metric: Metric) -> Estimate:
    """For a mean over training seeds that all played the same episodes, [seed, episode].

    Its margins are the root of the sum of squares of two: Student's over the seeds' means, and
    that of the episodes' means. The part of the error that both hold only widens it a little.
    """
    seeds, episodes = student(_means(values, 1)), _means(values, 0)
    played = _over_episodes(episodes, metric.binary, len(values))
    if seeds.mean is None or seeds.count == 1:
        return dataclasses.replace(played, count=seeds.count)
    below, above = map(math.hypot, _margins(seeds), _margins(played), strict=True)
    return Estimate(seeds.mean, seeds.mean - below, seeds.mean + above, seeds.count)


def stacked(each: Sequence[Episodes]) -> dict[str, np.ndarray]:
    """Several seeds' episodes as one set, [seed, episode]."""
    return {name: np.stack([episodes[name] for episodes in each]) for name in each[0]}


def summarise(env: Env, episodes: Episodes) -> dict[str, Estimate]:
    """Each metric of `evaluate`'s result, or of `stacked` ones, with the interval that suits it."""
    result = {}
    for name, values in episodes.items():
        metric = env.metrics.get(name, Metric())
        found = (
            over_seeds(values, metric) if values.ndim > 1 else _over_episodes(values, metric.binary)
        )
        result[name] = _within(found, *metric.bounds)
    return result


def differences(env: Env, episodes: Episodes, others: Episodes) -> dict[str, Estimate]:
    """`episodes` minus `others`, paired on the episodes where both have a value.

    Both must come from one key, so that the shorter is the start of the longer. If a side is
    `stacked`, the spread of its seeds widens the interval as in `over_seeds`.
    """
    result = {}
    for name in filter(others.__contains__, episodes):
        common = min(episodes[name].shape[-1], others[name].shape[-1])
        sides = [np.atleast_2d(side[name])[:, :common] for side in (episodes, others)]
        changes, metric = _means(sides[0], 0) - _means(sides[1], 0), env.metrics.get(name, Metric())
        found = (paired_shares if metric.binary else student)(changes)
        if found.mean is not None and found.low is not None:
            spreads = (_margins(student(_means(side, 1)))[0] for side in sides)
            margins = np.hypot(_margins(found), math.hypot(*spreads)).tolist()
            found = dataclasses.replace(
                found, low=found.mean - margins[0], high=found.mean + margins[1]
            )
        reach = metric.bounds[1] - metric.bounds[0]
        result[name] = _within(found, -reach, reach)
    return result


def _over_episodes(values: np.ndarray, binary: bool, num_seeds: int = 1) -> Estimate:
    """`values` are means over `num_seeds` seeds. Where seeds fail in different episodes, such a
    mean varies less than one trial does, and counts as several."""
    values = values[~np.isnan(values)]
    if not binary or not len(values):
        return bootstrap(values)
    share, variance = values.mean(dtype=float), values.var(dtype=float)
    trials = share * (1 - share) / variance if variance and num_seeds > 1 else 1
    return wilson(values, float(np.clip(trials, 1, num_seeds)))


def _means(values: np.ndarray, axis: int) -> np.ndarray:
    """Without NaNs, and NaN where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis, dtype=float) / (~np.isnan(values)).sum(axis)


def _margins(estimate: Estimate) -> tuple[float, float]:
    if estimate.mean is None or estimate.low is None or estimate.high is None:
        return 0, 0
    return estimate.mean - estimate.low, estimate.high - estimate.mean


def _within(estimate: Estimate, low: float, high: float) -> Estimate:
    if estimate.low is None or estimate.high is None:
        return estimate
    return dataclasses.replace(estimate, low=max(estimate.low, low), high=min(estimate.high, high))
