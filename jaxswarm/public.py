"""The names that `import jaxswarm` offers, in the order of `docs/reference.md`."""

from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import AutoReset
from jaxswarm.envs.contract import Env, Features, Metric, Outcome, Policy, TimeStep
from jaxswarm.envs.registry import make
from jaxswarm.envs.sampling import mask_scores, pick_allowed
from jaxswarm.evaluation.episodes import evaluate
from jaxswarm.hardware.playing import play
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.learner import Learner, LearnerState, linear
from jaxswarm.learners.ppo import PPO
from jaxswarm.learners.rollout import Rollout
from jaxswarm.learners.stats import masked_mean, stat
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.nodes import named_leaves, static
from jaxswarm.policies.datasets import Transitions, collect
from jaxswarm.policies.export import export
from jaxswarm.policies.loading import load_policy
from jaxswarm.registry import register
from jaxswarm.runs.loop import Run, resume, train
from jaxswarm.runs.tuning import sweep
from jaxswarm.testing import check_contract

__all__ = [  # noqa: RUF022
    "make",
    "Env",
    "TimeStep",
    "Outcome",
    "Metric",
    "Features",
    "static",
    "check_contract",
    "AutoReset",
    "play",
    "train",
    "resume",
    "sweep",
    "Run",
    "register",
    "Learner",
    "LearnerState",
    "Rollout",
    "PPO",
    "DQN",
    "mask_scores",
    "pick_allowed",
    "masked_mean",
    "stat",
    "linear",
    "Policy",
    "NetworkPolicy",
    "load_policy",
    "evaluate",
    "collect",
    "Transitions",
    "export",
    "named_leaves",
    "InputError",
]
