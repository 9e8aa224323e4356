"""The rows of the table that ends a run or a sweep."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from jax import Array

from jaxswarm import cpu
from jaxswarm.envs.contract import Policy
from jaxswarm.evaluation.episodes import evaluate
from jaxswarm.evaluation.intervals import Estimate, over_seeds, summarise
from jaxswarm.runs.config import RunConfig

Rows = dict[str, dict[str, Estimate]]  # label -> metric -> estimate


def of_seeds(config: RunConfig, name: str, policies: Sequence[Policy], key: Array) -> Rows:
    """The run's own row. With several seeds that is their mean, and a row for each follows."""
    each = [_score(config, policy, key) for policy in policies]
    if len(each) == 1:
        return {name: each[0]}
    seeds = {f"{name}, seed {seed}": row for seed, row in zip(config.seeds, each, strict=True)}
    return {f"{name}, over {len(each)} seeds": over_seeds(config.env, each)} | seeds


def of_baselines(config: RunConfig, key: Array) -> Rows:
    """Side by side, since most of the time goes into compiling each."""
    scripts = config.env.baselines if config.run.baselines else {}
    with ThreadPoolExecutor(cpu.num_cores()) as pool:
        rows = pool.map(lambda build: _score(config, build(config.env), key), scripts.values())
        return dict(zip(scripts, rows, strict=True))


def _score(config: RunConfig, policy: Policy, key: Array) -> dict[str, Estimate]:
    return summarise(config.env, evaluate(config.env, policy, key, config.run.episodes))
