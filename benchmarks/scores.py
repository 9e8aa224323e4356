"""The scores that a policy must pass, and the one judge of every library's policies."""

import dataclasses
from collections.abc import Mapping

import numpy as np

import jaxswarm
from benchmarks.harness import Row
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.evaluation.episodes import final_key

FIRST_LOOK = 256  # episodes


@dataclasses.dataclass(frozen=True)
class Score:
    task: str
    settings: Row
    bars: Mapping[str, float]  # metric -> what its mean must pass
    episodes: int
    sign: int = 1  # -1 where lower is better

    def make(self) -> Env:
        return jaxswarm.make(self.task, **self.settings)

    def judge(self, env: Env, policy: Policy, seed: int = 0) -> dict[str, np.ndarray] | None:
        """The episodes' metrics, if they pass. Tuning must not use seed 0.

        A policy that is four standard errors short at first is dropped, as its episodes are long.
        """
        for count, errors in ((FIRST_LOOK, 4), (self.episodes, 0)):
            episodes = jaxswarm.evaluate(env, policy, final_key(seed), count)
            for name, bar in self.bars.items():
                lead = self.sign * (episodes[name] - bar)
                if not lead.mean() + errors * lead.std() / count**0.5 > 0:
                    return None
        return {name: episodes[name] for name in self.bars}


# 95% of the exact optimum, and the results that the tasks' sources published.
SCORES = {
    score.task: score
    for score in (
        Score("navigation", {"num_drones": 2}, {"discounted_return": 0.95 * 140.883}, 10_000),
        Score("search", {}, {"success": 0.976, "spl": 0.715}, 2000),
        Score("defense", {"observation": "published"}, {"damage": 41.3}, 500, sign=-1),
    )
}
