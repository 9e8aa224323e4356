"""The names that `import jaxswarm` offers."""

from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import AutoReset
from jaxswarm.envs.contract import Env, Features, Metric, Policy, TimeStep
from jaxswarm.envs.registry import make, register
from jaxswarm.evaluation.episodes import evaluate
from jaxswarm.runs.playing import play
from jaxswarm.runs.policies import load_policy

__all__ = [
    "AutoReset",
    "Env",
    "Features",
    "InputError",
    "Metric",
    "Policy",
    "TimeStep",
    "evaluate",
    "load_policy",
    "make",
    "play",
    "register",
]
