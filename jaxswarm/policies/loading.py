"""Any policy from its name or its path."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.flags import usual_flags
from jaxswarm.learners.dqn import DQN
from jaxswarm.options import nest
from jaxswarm.planning import exact
from jaxswarm.planning.guides import Guide, LearnedGuide
from jaxswarm.planning.mcts import SearchOptions, TreeSearch
from jaxswarm.planning.online import online_ppo
from jaxswarm.progress import Meter
from jaxswarm.runs.config import learner_class
from jaxswarm.runs.policies import PRETRAINED, final_policies, load_trained

# A trained network is a better judge than a rollout, and needs fewer simulations.
HYBRID_DEFAULTS = SearchOptions(simulations=192, rollout_steps=0, depth=3, prior_visits=300.0)


@usual_flags
def load_policy(source: str | os.PathLike[str], env: Env, **options: Any) -> Policy:
    """A policy by its name, or from disk. Loading runs no code and imports nothing.

    Args:
        source: "pretrained", a baseline, a planner, a run folder, or a policy's file. A folder
            with several seeds gives the first; name a `seed_N` folder inside it for another.
        env: The task to act in. A policy that cannot serve it raises `InputError`.
        options: A planner's. They may also follow its name: "mcts:simulations=512,depth=4".

    Returns:
        A `Policy`.
    """
    name, _, inline = source.partition(":") if isinstance(source, str) else ("", "", "")
    if name in PLANNERS:
        # A comma parts options only before a name, so that 0,5 reaches the check of its number.
        pairs = (item.partition("=")[::2] for item in re.split(r",(?=[a-z]|$)", inline) if item)
        with Meter(f"preparing {name}"):
            return PLANNERS[name](env, nest([*pairs, *options.items()]))
    if options:
        raise checks.InputError(f"only planners take options, and {source} is none")
    if isinstance(source, str) and source in env.baselines:
        return env.baselines[name](env)
    if not Path(source).exists():
        names = [PRETRAINED, *env.baselines, *PLANNERS]
        checks.choice(f"{env.name} policy or folder", os.fspath(source), names)
    return load_trained(source, env)[0]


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
    kind = learner_class(origin["learner"])
    if not issubclass(kind, DQN) or policy.config.trait("joint_actions"):
        raise checks.InputError(f"hybrid needs a DQN with a head per agent, which {run} is not")
    guide = LearnedGuide(kind().override(origin["options"] | {"optimizer": None}), policy)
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
