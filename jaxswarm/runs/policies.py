"""Policies by name or from disk."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from flax.traverse_util import unflatten_dict

from jaxswarm import checks, pretrained
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.flags import usual_flags
from jaxswarm.learners.dqn import DQN
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import nest
from jaxswarm.planning import exact
from jaxswarm.planning.guides import Guide, LearnedGuide
from jaxswarm.planning.mcts import SearchOptions, TreeSearch
from jaxswarm.planning.online import online_ppo
from jaxswarm.progress import Meter
from jaxswarm.runs import files

POLICY_FILE = "policy.npz"
PRETRAINED = "pretrained"
# A trained network is a better judge than a rollout, and needs fewer simulations.
HYBRID_DEFAULTS = SearchOptions(simulations=192, rollout_steps=0, depth=3, prior_visits=300.0)


@usual_flags
def load_policy(source: str | os.PathLike[str], env: Env, **options: Any) -> Policy:
    """The "pretrained" policy, a baseline or a planner by its name, or a run folder or its file.

    A planner takes `options`, as keywords or after its name: "mcts:simulations=512,depth=4".
    A folder with several seeds gives the first; name a `seed_N` folder inside it for another.
    """
    name, _, inline = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name in PLANNERS:
        # A comma parts options only before a name, so that 0,5 reaches the check of its number.
        pairs = (item.partition("=")[::2] for item in re.split(r",(?=[a-z]|$)", inline) if item)
        with Meter(f"preparing {name}"):
            return PLANNERS[name](env, nest([*pairs, *options.items()]))
    if options:
        raise checks.InputError(f"only planners take options, and {source} is none")
    if source in env.baselines:
        return env.baselines[name](env)
    if not Path(source).exists():
        names = [PRETRAINED, *env.baselines, *PLANNERS]
        checks.choice(f"{env.name} policy or folder", os.fspath(source), names)
    return load_trained(source, env)[0]


def load_trained(source: str | os.PathLike[str], env: Env) -> tuple[NetworkPolicy, dict[str, Any]]:
    """A trained policy, and the config of the run that made it."""
    path = _policy_file(source, env)
    header, arrays = files.load_arrays(path)
    with files.reading(path):
        if "task" not in header:
            raise checks.InputError(f"{path} is for --resume; policies are the policy*.npz files")
        if header["task"] != env.name:
            raise checks.InputError(f"{path} was trained on {header['task']}, not on {env.name}")
        config = NetworkConfig().override(header["options"]["network"])
        settings = dict(header["settings"])
        params = unflatten_dict(arrays, "/")
    names = pretrained.BOUND.get(env.name, ()) if source == PRETRAINED else ()
    bound = tuple((name, json.dumps(settings[name])) for name in names)
    policy = NetworkPolicy(env, jax.device_put(params), config, bound)
    policy.check_serves(os.fspath(source if source == PRETRAINED else path), lambda: settings)
    return policy, header


def each_seed(source: str, env: Env) -> dict[int | None, str]:
    """What to load for each seed of a run folder that has several, or of a `hybrid` on such a
    run. Any other `source` comes back under None."""
    hybrid = re.fullmatch(r"(hybrid:(?:.*,)?run=)([^,]+)(.*)", source)
    before, folder, after = hybrid.groups() if hybrid else ("", source, "")
    found = final_policies(Path(folder)) if is_folder(folder, env) else []
    if len(found) < 2:
        return {None: source}
    return {int(file.parent.name[5:]): f"{before}{file.parent}{after}" for file in found}


def is_folder(source: str, env: Env) -> bool:
    """Whether `load_policy` takes `source` for a folder. A name wins over a folder of that name."""
    named = is_planner(source) or source in (*env.baselines, PRETRAINED)
    return not named and Path(source).is_dir()


def is_planner(source: str | Path) -> bool:
    return isinstance(source, str) and source.partition(":")[0] in PLANNERS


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


def _optimal(env: Env, options: dict[str, Any]) -> Policy:
    if options:
        raise checks.InputError("optimal takes no options")
    return exact.optimal(env)


def _mcts(env: Env, options: dict[str, Any]) -> Policy:
    return TreeSearch(env, Guide(), _search_options(SearchOptions(), options)).calibrated()


def _hybrid(env: Env, options: dict[str, Any]) -> Policy:
    if not options.get("run"):
        raise checks.InputError("hybrid needs a trained DQN: hybrid:run=DIR")
    policy, origin = load_trained(run := options.pop("run"), env)
    if origin["learner"] != DQN.name or policy.config.joint_actions:
        raise checks.InputError(f"hybrid needs a DQN with a head per agent, which {run} is not")
    guide = LearnedGuide(DQN().override(origin["options"]), policy)
    return TreeSearch(env, guide, _search_options(HYBRID_DEFAULTS, options)).calibrated()


def _search_options(defaults: SearchOptions, options: dict[str, Any]) -> SearchOptions:
    if "seconds" in options and "simulations" in options:
        raise checks.InputError("give the budget as seconds or as simulations, not both")
    return defaults.override(options)


PLANNERS: dict[str, Callable[[Env, dict[str, Any]], Policy]] = {
    "optimal": _optimal,
    "mcts": _mcts,
    "hybrid": _hybrid,
    "online_ppo": online_ppo,
}
