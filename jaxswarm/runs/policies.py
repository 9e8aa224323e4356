"""The files of trained policies."""

import json
import os
from pathlib import Path
from typing import Any

import jax
from flax.traverse_util import unflatten_dict

from jaxswarm import checks, pretrained
from jaxswarm.envs.contract import Env
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files, migrations

POLICY_FILE, BEST_FILE = "policy.npz", "best.npz"
PRETRAINED = "pretrained"


def load_trained(source: str | os.PathLike[str], env: Env) -> tuple[NetworkPolicy, dict[str, Any]]:
    """A trained policy that serves `env`, and the config of the run that made it."""
    path = _policy_file(source, env)
    policy, header = _read(path, env)
    names = pretrained.bound_settings(path)
    policy = policy.replace(bound=tuple((n, json.dumps(header["settings"][n])) for n in names))
    policy.check_serves(
        PRETRAINED if source == PRETRAINED else str(path), lambda: header["settings"]
    )
    return policy, header


def starting_policies(source: Any, env: Env) -> tuple[NetworkPolicy, ...]:
    """The policies that `init_from` names, one for each of their seeds."""
    if isinstance(source, NetworkPolicy):
        return (source.replace(bound=()).for_env(env),)
    if not isinstance(source, str | os.PathLike):
        raise checks.InputError(f"init_from takes a run or a trained policy, not {source!r:.200}")
    seeds, found = [] if source == PRETRAINED else final_policies(Path(source)), []
    # Bound to no settings: it may start on any that its weights fit.
    for path in seeds or [_policy_file(source, env)]:
        policy, header = _read(path, env)
        policy.check_serves(str(path), header["settings"].copy)
        found.append(policy)
    return tuple(found)


def _read(path: Path, env: Env) -> tuple[NetworkPolicy, dict[str, Any]]:
    header, arrays = files.load_arrays(path)
    with files.reading(path):
        if "steps" not in header and "seconds" in header:
            raise checks.InputError(f"{path} is for --resume; policies are the policy*.npz files")
        if header["task"] not in env.lineage():
            raise checks.InputError(f"{path} was trained on {header['task']}, not on {env.name}")
        header = migrations.config(header) | {"settings": dict(header["settings"])}
        config = NetworkConfig().override(header["options"]["network"]).for_task(env)
        return NetworkPolicy(env, jax.device_put(unflatten_dict(arrays, "/")), config), header


def changed_settings(source: str | os.PathLike[str], env: Env) -> list[str]:
    """The settings of `env` that differ from those that a policy was trained with."""
    return env.changes_from(files.load_header(_policy_file(source, env))["settings"])


def save_policy(path: Path, policy: NetworkPolicy, origin: dict[str, Any]) -> None:
    """`origin` tells how it was made: a run's config, with the seed and the steps trained."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files.save_tree(path, origin, policy.params)


def final_policies(folder: Path) -> list[Path]:
    """The files of a finished run's policies, in the order of their seeds."""
    seeds = folder.glob(f"seed_*/{POLICY_FILE}")
    found = [*folder.glob(POLICY_FILE), *(f for f in seeds if f.parent.name[5:].isdecimal())]
    return sorted(found, key=lambda file: (len(str(file)), file))  # seed_2 before seed_10


def _policy_file(source: str | os.PathLike[str], env: Env) -> Path:
    path = pretrained.file_for(env) if source == PRETRAINED else Path(source)
    if not path.is_dir():
        return path
    if found := final_policies(path):
        return found[0]
    raise checks.InputError(
        f"{path} holds no {POLICY_FILE}. If its run was cut short, --resume it."
    )
