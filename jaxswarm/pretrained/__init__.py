"""The policies that come with the package. Each file's header tells how it was made."""

from pathlib import Path

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env

FOLDER = Path(__file__).parent
# By task, the settings that its policies serve at one value only.
BOUND = {"navigation": ("scenario",), "defense": ("observation",)}


def file_for(env: Env) -> Path:
    """The policy for a task as it is set. Most serve any setting, and `navigation`'s one map."""
    name = env.name
    if name == "defense":
        name += "_" + env.settings()["observation"]
    elif name == "navigation":
        name += f"_{min(env.num_agents, 4)}"
    path = FOLDER / f"{name}.npz"
    if not path.is_file():
        raise InputError(f"{env.name} has no pretrained policy; train one with python -m train.ppo")
    return path
