"""Policies by name or from disk."""

import os
from pathlib import Path
from typing import Any

import jax

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files

POLICY_FILE = "policy.npz"


def load_policy(source: str | os.PathLike[str], env: Env) -> Policy:
    """A baseline by its name, or a trained policy from its run folder or its file.

    A folder with several seeds gives the first; name a `seed_N` folder inside it for another.
    """
    if isinstance(source, str) and source in env.baselines:
        return env.baselines[source](env)
    if not Path(source).exists():
        checks.choice(f"{env.name} policy or folder", os.fspath(source), env.baselines)
    return load_trained(source, env)[0]


def load_trained(source: str | os.PathLike[str], env: Env) -> tuple[NetworkPolicy, dict[str, Any]]:
    """A trained policy, and the config of the run that made it."""
    path = _policy_file(Path(source))
    header, arrays = files.load_arrays(path)
    with files.reading(path):
        if header["task"] != env.name:
            raise checks.InputError(f"{path} was trained on {header['task']}, not on {env.name}")
        config = NetworkConfig().override(header["options"]["network"])
    checks.choice(f"encoder of {env.name}", config.encoder, env.encoders)
    blank = jax.eval_shape(lambda: NetworkPolicy.untrained(jax.random.key(0), env, config).params)
    problem = f"the network in {path} cannot serve {env.name} with these settings"
    return NetworkPolicy(env, files.fill(blank, arrays, problem), config), header


def save_policy(path: Path, policy: NetworkPolicy, origin: dict[str, Any]) -> None:
    """`origin` tells how it was made: a run's config, with the seed and the steps trained."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files.save_tree(path, origin, policy.params)


def _policy_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    # Shorter names first, so that seed_2 comes before seed_10.
    found = sorted(path.glob(f"seed_*/{POLICY_FILE}"), key=lambda file: (len(str(file)), file))
    for candidate in (path / POLICY_FILE, *found):
        if candidate.exists():
            return candidate
    raise checks.InputError(
        f"{path} holds no {POLICY_FILE}. If its run was cut short, --resume it."
    )
