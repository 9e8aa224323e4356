"""The policies that come with the package. Each file's header tells how it was made."""

from pathlib import Path

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.envs.navigation import Navigation

FOLDER = Path(__file__).parent


def file_for(env: Env) -> Path:
    """The policy for a task as it is set."""
    name = env.name
    if name == "defense":
        name += "_" + env.settings()["observation"]
    elif bound_settings(env):
        name += f"_{env.num_agents}"
    path = FOLDER / f"{name}.npz"
    if not path.is_file():
        raise InputError(f"{env.name} has no pretrained policy; train one with python -m train.ppo")
    return path


def bound_settings(env: Env) -> tuple[str, ...]:
    """Those that this policy serves at one value only. The benchmark has its own specialists."""
    if isinstance(env, Navigation) and env.scenario.is_benchmark():
        return ("scenario",)
    return ("observation",) if env.name == "defense" else ()
