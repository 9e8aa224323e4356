"""The scores that a policy must pass."""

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


# The results that the tasks' sources published.
SCORES = {
    score.task: score
    for score in (
        Score("search", {}, {"success": 0.976, "spl": 0.715}, 2000),
        Score("defense", {"observation": "published"}, {"damage": 41.3}, 500, sign=-1),
    )
}

# What an `accelerator` recipe should reach: the default recipe's score in 0.3.1, less 3% for PPO
# and 5% for DQN. On `search`, PPO has bars of its own.
RECIPE_BARS = {
    ("ppo", "search"): {"success": 0.99, "spl": 0.82},
    ("ppo", "defense"): {"damage": 16.9},
    ("ppo", "navigation"): {"discounted_return": 257.3},
    ("ppo", "recharge"): {"client_survival": 0.94},
    ("dqn", "search"): {"success": 0.944, "spl": 0.763},
    ("dqn", "defense"): {"damage": 24.6},
    ("dqn", "navigation"): {"discounted_return": 252.0},
    ("dqn", "recharge"): {"client_survival": 0.841},
}
