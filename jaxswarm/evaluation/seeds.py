"""Runs compared over their seeds, by the statistics of Agarwal et al. (2021)."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping
from typing import Self

import numpy as np

from jaxswarm.evaluation.intervals import NUM_RESAMPLES, Estimate
from jaxswarm.evaluation.report import Report, cell, print_table


@dataclasses.dataclass(frozen=True)
class OverSeeds:
    """Of the task's headline metric. The intervals resample seeds, and need about ten to hold."""

    metric: str
    iqm: dict[str, Estimate]  # by run
    improvement: dict[tuple[str, str], Estimate]  # of the first run over the second

    @classmethod
    def of(cls, reports: Mapping[str, Report]) -> Self:
        """From runs' final tables. Those with a single seed are left out."""
        name, metric = next(iter(next(iter(reports.values())).env.metrics.items()))
        scores = {run: _scores(report, name) for run, report in reports.items()}
        scores = {run: values for run, values in scores.items() if len(values) > 1}
        sign = -1 if metric.lower_is_better else 1
        iqm = {run: _bootstrap(interquartile_mean, values) for run, values in scores.items()}
        improvement = {
            (one, other): _bootstrap(chance_of_more, sign * scores[one], sign * scores[other])
            for one, other in itertools.combinations(scores, 2)
        }
        return cls(name, iqm, improvement)

    def print(self) -> None:
        print_table(
            f"{self.metric} over seeds, with 95% bootstrap intervals",
            ["run", "seeds", "interquartile mean"],
            ([run, str(found.count), cell(found)] for run, found in self.iqm.items()),
        )
        if self.improvement:
            print_table(
                "the chance that a seed of the first run beats one of the second",
                ["run", "over", "probability of improvement"],
                ([*pair, cell(found)] for pair, found in self.improvement.items()),
            )


def interquartile_mean(values: np.ndarray) -> float:
    """The mean without the lowest and the highest quarter, each rounded down."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def chance_of_more(values: np.ndarray, others: np.ndarray) -> float:
    """The share of all pairs in which the first is larger. A tie counts half."""
    return float((np.sign(values[:, None] - others) + 1).mean() / 2)


def _bootstrap(statistic: Callable[..., float], *samples: np.ndarray) -> Estimate:
    generator = np.random.default_rng(0)
    resampled = [
        statistic(*(generator.choice(values, len(values)) for values in samples))
        for _ in range(NUM_RESAMPLES)
    ]
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    return Estimate(statistic(*samples), low, high, len(samples[0]))


def _scores(report: Report, metric: str) -> np.ndarray:
    rows = (row for label, row in report.results.items() if re.search(r", seed \d+$", label))
    return np.array([row[metric].mean for row in rows if row[metric].mean is not None])
