"""Everything that decides a run, resolved and checked."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxswarm import checks, cpu, registry
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import make
from jaxswarm.evaluation.episodes import MAX_EPISODES
from jaxswarm.hardware import memory
from jaxswarm.hardware.devices import Setup
from jaxswarm.learners import dqn, ppo  # noqa: F401  # Registers them.
from jaxswarm.learners.learner import Learner
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.options import flatten, option, optional
from jaxswarm.recipes import ACCELERATOR
from jaxswarm.runs import logs, migrations
from jaxswarm.runs.policies import PRETRAINED, starting_policies

LEARNERS: dict[str, type[Learner]] = registry.REGISTERED["learner"]
MAX_SEED = 2**31 - 1
SIZES = ("total_steps", "num_envs", "batch_size", "replay_size")
IN_MEMORY = "(a policy in memory)"

AnyLearner = str | type[Learner] | Learner


def _origin(name: str, source: Any) -> str:
    """What a run records of `init_from`."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY
    return str(source if source in (PRETRAINED, IN_MEMORY) else Path(source).absolute())


class RunOptions(Setup):
    seed: int = option(0, "of the first run, and of its evaluations", checks.integer, 0, MAX_SEED)
    num_seeds: int = option(1, "runs to train at once, seeds counting up", checks.integer, 1, 256)
    episodes: int = option(2000, "in the final table; 0: no table", checks.integer, 0, MAX_EPISODES)
    baselines: bool = option(True, "put the task's scripts in that table", checks.flag)
    num_evaluations: int = option(5, "spread over the run", checks.integer, 0, 100)
    evaluation_episodes: int = option(
        256, "in each of those; 0: only save the policy", checks.integer, 0, MAX_EPISODES
    )
    checkpoint_seconds: float = option(30.0, "between checkpoints", checks.number, 0)
    init_from: str | None = option(
        None, "start from this run's policy, or from pretrained", optional(_origin)
    )


@dataclasses.dataclass(frozen=True)
class RunConfig:
    env: Env
    learner: Learner
    run: RunOptions
    recipe: str | None = None  # that the options began as
    initial: tuple[NetworkPolicy, ...] = ()  # what `run.init_from` names, if it is loaded

    @classmethod
    def resolve(
        cls, learner: AnyLearner, env: Env, recipe: str | None, options: Mapping[str, Any]
    ) -> RunConfig:
        """A learner under `options`, which may be its own and the run's.

        A name or a class starts from a recipe, by default that of `default_recipe`.
        """
        if taken := env.metrics.keys() & set(logs.OWN_FIELDS):
            raise checks.InputError(
                f"a run logs its own {min(taken)}: give that metric another name"
            )
        if isinstance(learner, Learner):
            if recipe:
                raise checks.InputError(
                    "a recipe goes with a learner's name or class, not an object"
                )
            base = learner.rechecked()
        else:
            recipe = recipe or default_recipe(learner, env, [options])
            base = learner_class(learner).recipe(env, recipe)
        own = RunOptions.fields()
        checks.known_keys("option", options, [*own, *base.fields(), "encoder"])
        run = RunOptions().override({key: options[key] for key in options if key in own})
        rest = {key: options[key] for key in options if key not in own}
        if not run.init_from:
            return cls(env, base.with_options(env, rest), run, recipe)

        initial = starting_policies(options["init_from"], env)
        resolved = base.replace(network=initial[0].config).with_options(env, rest)
        changed = initial[0].replace(config=resolved.network)
        if changed.config.encoder != initial[0].config.encoder:
            raise checks.InputError("init_from brings its own encoder, so give no other")
        changed.check_serves(f"with these network options, {run.init_from}", env.settings)
        return cls(env, resolved, run, recipe, initial)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> RunConfig:
        """Rebuilds a saved run from its own values, whatever today's recipes say."""
        document, env = migrations.config(document), task_of(document)
        learner = learner_class(document["learner"])().override(document["options"])
        run = RunOptions().override(document["run"])
        return cls(env, learner.with_options(env, {}), run, document.get("recipe"))

    def to_document(self) -> dict[str, Any]:
        return {
            "learner": registry.part("learner", type(self.learner)),
            "task": self.env.name,
            "task_class": _own_class(self.env),
            "settings": self.env.settings(),
            "options": self.learner.to_document(),
            "run": self.run.to_document(),
        }

    def to_saved(self) -> dict[str, Any]:
        return self.to_document() | {"recipe": self.recipe}

    def changes_from(self, other: RunConfig) -> list[str]:
        """The dotted names of the values that differ."""
        mine, theirs = (dict(flatten(config.to_document())) for config in (self, other))
        return [name for name in mine | theirs if mine.get(name) != theirs.get(name)]

    def lengthened(self, total_steps: Any) -> RunConfig:
        learner = self.learner.with_options(self.env, {"total_steps": total_steps})
        return dataclasses.replace(self, learner=learner)

    def starting_policies(self) -> list[NetworkPolicy]:
        """One for each seed, or none. Seeds take those of `init_from` in turn."""
        if not self.run.init_from:
            return []
        found = self.initial or starting_policies(self.run.init_from, self.env)
        return [found[index % len(found)] for index in range(self.run.num_seeds)]

    @property
    def seeds(self) -> range:
        return range(self.run.seed, self.run.seed + self.run.num_seeds)


def default_recipe(learner: AnyLearner, env: Env, variants: Sequence[Mapping[str, Any]]) -> str:
    """The recipe for runs that train together, each with its own options.

    An accelerator gets the task's recipe for one, unless that does not fit, or the options cut
    one of its sizes to less than half: its few updates would then be too few to learn from.
    """
    kind = learner_class(learner)
    if not cpu.on_accelerator() or ACCELERATOR not in kind.recipes(env):
        return "default"
    tuned = kind.recipe(env, ACCELERATOR)
    for options in variants:
        try:
            config = RunConfig.resolve(learner, env, ACCELERATOR, options)
        except checks.InputError:  # Options that suit neither recipe are refused with the other.
            return "default"
        sizes = [(getattr(config.learner, name, 0), getattr(tuned, name, 0)) for name in SIZES]
        cut = any(2 * size < usual for size, usual in sizes)
        num_runs = len(variants) * config.run.num_seeds
        if cut or not memory.has_room(config.learner, env, num_runs, config.run):
            return "default"
    return ACCELERATOR


def task_of(document: Mapping[str, Any]) -> Env:
    """The task of a saved run."""
    env = make(document["task"], **migrations.settings(document))
    if document["task_class"] != _own_class(env):
        raise checks.InputError(
            f"this run's {env.name} task is the class {document['task_class'] or 'built in'}; "
            "register that class, and resume from Python"
        )
    return env


def _own_class(env: Env) -> str | None:
    """The name of a user's class, which may have inherited its task's name from one of ours."""
    return None if type(env).__module__.startswith("jaxswarm.") else type(env).__name__


def learner_class(learner: AnyLearner) -> type[Learner]:
    return registry.part(
        "learner", type(learner) if isinstance(learner, Learner) else learner
    ).value
