"""Everything that decides a run, resolved and checked."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxswarm import checks, cpu
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import make
from jaxswarm.evaluation.episodes import MAX_EPISODES
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.learner import Learner
from jaxswarm.learners.ppo import PPO
from jaxswarm.options import Options, flatten, option
from jaxswarm.runs import devices

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "dqn": DQN}
MAX_SEED = 2**31 - 1
ACCELERATOR = "accelerator"  # the recipe with thousands of worlds and few updates
SIZES = ("total_steps", "num_envs", "batch_size", "replay_size")


class RunOptions(Options):
    seed: int = option(0, "of the first run, and of its evaluations", checks.integer, 0, MAX_SEED)
    num_seeds: int = option(1, "runs to train at once, seeds counting up", checks.integer, 1, 256)
    episodes: int = option(2000, "in the final table; 0: no table", checks.integer, 0, MAX_EPISODES)
    baselines: bool = option(True, "put the task's scripts in that table", checks.flag)
    num_evaluations: int = option(5, "spread over the run", checks.integer, 0, 100)
    evaluation_episodes: int = option(
        256, "in each of those; 0: only save the policy", checks.integer, 0, MAX_EPISODES
    )
    checkpoint_seconds: float = option(30.0, "between checkpoints", checks.number, 0)


@dataclasses.dataclass(frozen=True)
class RunConfig:
    env: Env
    learner: Learner
    run: RunOptions
    recipe: str | None = None  # that the options began as

    @classmethod
    def resolve(
        cls, learner: str, env: Env, recipe: str | None, options: Mapping[str, Any]
    ) -> "RunConfig":
        """A recipe of the task under `options`, which may be the learner's and the run's.

        Without a name, the recipe is that of `default_recipe`.
        """
        recipe = recipe or default_recipe(learner, env, [options])
        kind = learner_class(learner)
        own = RunOptions.fields()
        checks.known_keys("option", options, [*own, *kind.fields()])
        run = RunOptions().override({key: options[key] for key in options if key in own})
        rest = {key: options[key] for key in options if key not in own}
        return cls(env, kind.for_task(env, rest, recipe), run, recipe)

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "RunConfig":
        """Rebuilds a saved run from its own values, whatever today's recipes say."""
        env = make(document["task"], **document["settings"])
        if document["task_class"] != _own_class(env):
            raise checks.InputError(
                f"this run's {env.name} task is the class {document['task_class'] or 'built in'}; "
                "register that class, and resume from Python"
            )
        learner = learner_class(document["learner"])().override(document["options"])
        run = RunOptions().override(document["run"])
        return cls(env, learner.checked(env), run, document.get("recipe"))

    def to_document(self) -> dict[str, Any]:
        return {
            "learner": self.learner.name,
            "task": self.env.name,
            "task_class": _own_class(self.env),
            "settings": self.env.settings(),
            "options": self.learner.to_document(),
            "run": self.run.to_document(),
        }

    def to_saved(self) -> dict[str, Any]:
        return self.to_document() | {"recipe": self.recipe}

    def changes_from(self, other: "RunConfig") -> list[str]:
        """The dotted names of the values that differ."""
        mine, theirs = (dict(flatten(config.to_document())) for config in (self, other))
        return [name for name in mine | theirs if mine.get(name) != theirs.get(name)]

    @property
    def seeds(self) -> range:
        return range(self.run.seed, self.run.seed + self.run.num_seeds)


def default_recipe(learner: str, env: Env, variants: Sequence[Mapping[str, Any]]) -> str:
    """The recipe for runs that train together, each with its own options.

    An accelerator gets the task's recipe for one, unless that does not fit, or the options cut
    one of its sizes to less than half: its few updates would then be too few to learn from.
    """
    if not cpu.on_accelerator() or ACCELERATOR not in env.recipes(learner):
        return "default"
    tuned = learner_class(learner).recipe(env, ACCELERATOR)
    for options in variants:
        try:
            config = RunConfig.resolve(learner, env, ACCELERATOR, options)
        except checks.InputError:  # Options that suit neither recipe are refused with the other.
            return "default"
        sizes = [(getattr(config.learner, name, 0), getattr(tuned, name, 0)) for name in SIZES]
        cut = any(2 * size < usual for size, usual in sizes)
        if cut or not devices.has_room(config.learner, env, len(variants) * config.run.num_seeds):
            return "default"
    return ACCELERATOR


def _own_class(env: Env) -> str | None:
    """The name of a user's class, which may have inherited its task's name from one of ours."""
    return None if type(env).__module__.startswith("jaxswarm.") else type(env).__name__


def learner_class(name: str) -> type[Learner]:
    return LEARNERS[checks.choice("learner", name, LEARNERS)]
