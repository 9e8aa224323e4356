"""The policies that come with the package. Each file's header tells how it was made."""

from pathlib import Path

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import make

FOLDER = Path(__file__).parent


def file_for(env: Env) -> Path:
    """The policy for a task as it is set. Most serve any setting, and `navigation`'s one map."""
    name = env.name
    if name == "defense":
        name += "_" + env.settings()["observation"]
    elif name == "navigation":
        name += f"_{env.num_agents}"
        if (
            env.num_agents > 4
            or env.settings() != make(env.name, num_drones=env.num_agents).settings()
        ):
            raise InputError(
                "pretrained navigation policies know only the benchmark's scenarios (num_drones "
                "1 to 4). For this one, use mcts, or train with python -m train.ppo"
            )
    path = FOLDER / f"{name}.npz"
    if not path.is_file():
        raise InputError(f"{env.name} has no pretrained policy; train one with python -m train.ppo")
    return path
