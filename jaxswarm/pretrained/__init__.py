"""The policies that come with the package. Each file's header tells how it was made."""

from pathlib import Path

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.envs.navigation import Navigation

FOLDER = Path(__file__).parent


def file_for(env: Env) -> Path:
    """The policy for a task as it is set, or for the task that it extends."""
    name = env.lineage()[-1]
    if name == "defense":
        name += "_" + env.settings()["observation"]
    elif isinstance(env, Navigation) and env.scenario.is_benchmark():
        name += f"_{env.num_agents}"
    path = FOLDER / f"{name}.npz"
    if not path.is_file():
        raise InputError(f"{env.name} has no pretrained policy; train one with python -m train.ppo")
    return path


def bound_settings(path: Path) -> tuple[str, ...]:
    """Those that the policy in a file serves at one value only, if it is one of these."""
    task, _, variant = path.stem.partition("_")
    if not variant or path.resolve().parent != FOLDER.resolve():
        return ()
    return ("observation",) if task == "defense" else ("scenario",)
