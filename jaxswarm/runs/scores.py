"""The rows of the table that ends a run or a sweep."""

from collections.abc import Mapping, Sequence

from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.evaluation.cells import Cell, Played, play
from jaxswarm.runs.config import RunConfig


def with_scripts(
    config: RunConfig, trained: Mapping[str, Sequence[Policy]], key: Array
) -> list[Played]:
    """The episodes of each name's policies, one for each seed, and then of the task's scripts."""
    env, count = config.env, config.run.episodes
    cells = [
        Cell(env, {}, name, policy, count, seed if len(policies) > 1 else None)
        for name, policies in trained.items()
        for seed, policy in zip(config.seeds, policies, strict=True)
    ]
    scripts = env.baselines if config.run.baselines else {}
    cells += [Cell(env, {}, name, build(env), count) for name, build in scripts.items()]
    return play(cells, key)
