"""Policies by name or from disk."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxswarm import checks, pretrained
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.learners.dqn import DQN
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import nest
from jaxswarm.planning import exact
from jaxswarm.planning.guides import Guide, LearnedGuide
from jaxswarm.planning.mcts import SearchOptions, TreeSearch
from jaxswarm.planning.online import online_ppo
from jaxswarm.runs import files

POLICY_FILE = "policy.npz"
PRETRAINED = "pretrained"
# A trained network is a better judge than a rollout, and needs fewer simulations.
HYBRID_DEFAULTS = SearchOptions(simulations=192, rollout_steps=0, depth=3, prior_visits=300.0)


def load_policy(source: str | os.PathLike[str], env: Env, **options: Any) -> Policy:
    """The "pretrained" policy, a baseline or a planner by its name, or a run folder or its file.

    A planner takes `options`, as keywords or after its name: "mcts:simulations=512,depth=4".
    A folder with several seeds gives the first; name a `seed_N` folder inside it for another.
    """
    name, _, inline = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name in PLANNERS:
        pairs = (item.partition("=")[::2] for item in inline.split(",") if item)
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
        changed = ", ".join(_changes(header, env)) or "none"
    checks.choice(f"encoder of {env.name}", config.encoder, env.encoders)
    # A central critic is left out: acting never uses it, and it serves one team size only.
    blank = jax.eval_shape(
        lambda: NetworkPolicy.untrained(jax.random.key(0), env, config, critic=False).params
    )
    if config.central_critic:
        arrays = {name: array for name, array in arrays.items() if name.split("/")[0] in blank}
    problem = f"the network in {path} cannot serve {env.name} here (changed settings: {changed})"
    return NetworkPolicy(env, jax.device_put(files.fill(blank, arrays, problem)), config), header


def changed_settings(source: str | os.PathLike[str], env: Env) -> list[str]:
    """The settings of `env` that differ from those that a policy was trained with."""
    return _changes(files.load_header(_policy_file(source, env)), env)


def _changes(header: dict[str, Any], env: Env) -> list[str]:
    return [name for name, value in env.settings().items() if header["settings"].get(name) != value]


def save_policy(path: Path, policy: NetworkPolicy, origin: dict[str, Any]) -> None:
    """`origin` tells how it was made: a run's config, with the seed and the steps trained."""
    path.parent.mkdir(parents=True, exist_ok=True)
    files.save_tree(path, origin, policy.params)


def final_policies(folder: Path) -> list[Path]:
    """The files of a finished run's policies, in the order of their seeds."""
    found = [*folder.glob(POLICY_FILE), *folder.glob(f"seed_*/{POLICY_FILE}")]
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
