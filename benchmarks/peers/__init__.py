"""Other libraries on our tasks. Only the peers' own environment can import most of these."""

from typing import Any

from jaxswarm.envs.contract import Env
from jaxswarm.learners.learner import Learner

WIDTHS = (64, 64)  # The only size of rejax's DQN, and the default of every PPO here.


def adapter_options(env: Env, learner: Learner) -> dict[str, Any]:
    """With these, an adapter gives the features and the reward that `learner` learns from."""
    return {
        "encoder": learner.network.encoder,
        "reward_weights": learner.reward,
        "shaping_discount": float(learner.gamma(env)),
    }
