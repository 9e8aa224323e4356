"""Everything that decides a run, resolved and checked."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxswarm import checks
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import make
from jaxswarm.evaluation.episodes import MAX_EPISODES
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.learner import Learner
from jaxswarm.learners.ppo import PPO
from jaxswarm.options import Options, option
from jaxswarm.runs import devices

LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "dqn": DQN}
MAX_SEED = 2**31 - 1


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

    @classmethod
    def resolve(
        cls,
        learner: str,
        env: Env,
        recipe: str,
        options: Mapping[str, Any],
        num_variants: int = 1,
        max_envs: int = devices.ACCELERATOR_ENVS,
    ) -> "RunConfig":
        """The task's recipe under `options`, which may be the learner's and the run's.

        `num_variants` such runs are to share the devices. See `devices.fitted` for `max_envs`.
        """
        kind = learner_class(learner)
        own = [field.name for field in dataclasses.fields(RunOptions)]
        checks.known_keys("option", options, own + [f.name for f in dataclasses.fields(kind)])
        run = RunOptions().override({key: options[key] for key in options if key in own})
        rest = {key: options[key] for key in options if key not in own}
        chosen = kind.recipe(env, recipe)
        if recipe != "default":  # The others, such as a published one, are meant as they stand.
            return cls(env, chosen.override(rest).checked(env), run)
        return cls(
            env, devices.fitted(chosen, rest, env, run.num_seeds * num_variants, max_envs), run
        )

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
        learner.check(env)
        return cls(env, learner, RunOptions().override(document["run"]))

    def to_document(self) -> dict[str, Any]:
        return {
            "learner": self.learner.name,
            "task": self.env.name,
            "task_class": _own_class(self.env),
            "settings": self.env.settings(),
            "options": dataclasses.asdict(self.learner),
            "run": dataclasses.asdict(self.run),
        }

    @property
    def seeds(self) -> range:
        return range(self.run.seed, self.run.seed + self.run.num_seeds)


def _own_class(env: Env) -> str | None:
    """The name of a user's class, which may have inherited its task's name from one of ours."""
    return None if type(env).__module__.startswith("jaxswarm.") else type(env).__name__


def learner_class(name: str) -> type[Learner]:
    return LEARNERS[checks.choice("learner", name, LEARNERS)]
