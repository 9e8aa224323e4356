"""A task as outside libraries see it: encoded observations, their actions, and a reward.

Everything here is pure and describes one world.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.envs.autoreset import Worlds, select
from jaxswarm.envs.contract import FEATURE_BOUND, Env, Features, TimeStep
from jaxswarm.envs.registry import make
from jaxswarm.flags import usual_flags
from jaxswarm.learners.learner import Learner
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.nodes import Node, named_leaves, static
from jaxswarm.options import optional


class View(Node):
    """A pytree, so that adapters of equal shapes share one compilation."""

    env: Env
    network: NetworkConfig = static()  # for its encoder
    flatten: bool = static()
    reward_weights: tuple[tuple[str, float], ...] = static()
    shaping_discount: float | None = static()  # None: the task's
    per_agent: bool = static()  # True: an observation for each agent. False: the team's.

    @classmethod
    def create(
        cls,
        task: Env | str,
        *,
        per_agent: bool,
        encoder: Any = None,
        flatten: bool = True,
        reward_weights: Mapping[str, float] | None = None,
        shaping_discount: float | None = None,
        **settings: Any,
    ) -> Self:
        """Checks the options that all adapters share. `settings` are those of `make`."""
        if isinstance(task, Env) and settings:
            raise InputError(
                f"unknown option {next(iter(settings))!r}. Choose from: encoder, flatten, "
                "reward_weights, shaping_discount, render_mode. A task's settings go with its "
                "name, or to `make`."
            )
        env = task if isinstance(task, Env) else make(task, **settings)
        return cls(
            env=env,
            network=NetworkConfig().override({"encoder": encoder}).for_task(env),
            flatten=checks.flag("flatten", flatten),
            reward_weights=_checked_weights(env, reward_weights),
            shaping_discount=optional(checks.number)("shaping_discount", shaping_discount, 0, 1),
            per_agent=per_agent,
        )

    def observe(self, world: Worlds) -> tuple[dict[str, Any], Array | None]:
        """What to show, and the meanings of actions if the encoder mirrors the world.

        Actions and their mask are then mirrored too. The meanings, int32[agent, action], give
        the task's action behind each shown one.
        """
        features = self.network.encoder_on(self.env)(self.env, world.obs)
        action_mask, meanings = world.action_mask, None
        if getattr(features, "action_order", None) is not None:
            shown = jnp.arange(self.env.num_actions)[:, None]
            meanings = (features.action_order[:, None] == shown).argmax(-1)
            action_mask = jnp.take_along_axis(action_mask, meanings, -1)
        parts = _parts(features)
        bounded = jnp.array([(jnp.abs(part) <= FEATURE_BOUND).all() for part in parts.values()])
        obs = self._arrange(parts)
        return {"obs": obs, "action_mask": action_mask, "bounded": bounded.all()}, meanings

    def outcome(self, before: Worlds, ts: TimeStep) -> dict[str, Any]:
        """What a step came to. The reward is float32[stream], shaped as the learners shape it."""
        learner = Learner(reward=dict(self.reward_weights), discount=self.shaping_discount)
        return {
            "reward": learner.learning_reward(self.env, before.potential, ts),
            "acted": ts.acted,
            "stream": ts.stream,
            "terminated": ts.terminated,
            "truncated": ts.truncated,
            "metrics": ts.metrics,
        }

    @usual_flags
    def shapes(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The shapes of what `observe` shows and of an `outcome`. Compiles nothing."""
        return jax.eval_shape(_first_report, self)

    def _arrange(self, parts: dict[str, Array]) -> Array | dict[str, Array]:
        """One vector or named parts; with `per_agent`, each starts with [agent]."""
        if not self.per_agent:
            vectors = [part.ravel() for part in parts.values()]
            return jnp.concatenate(vectors) if self.flatten else parts
        num = self.env.num_agents
        if all(len(part) < num for part in parts.values()):
            # Agents that all see the same must be told who they are, or could share no network.
            parts = parts | {"agent": jnp.eye(num)}
        parts = {name: jnp.broadcast_to(x, (num, *x.shape[1:])) for name, x in parts.items()}
        rows = [part.reshape(num, -1) for part in parts.values()]
        return jnp.concatenate(rows, -1) if self.flatten else parts


def task_action(meanings: Array | None, action: Array) -> Array:
    """int32[..., agent]: the task's action behind a shown one. See `View.observe`."""
    if meanings is None:
        return action
    return jnp.take_along_axis(meanings, action[..., None], -1)[..., 0]


def _parts(features: Any) -> dict[str, Array]:
    """The encoder's outputs by name, float32[row, ...]. Absent entities are zero."""
    if not isinstance(features, Features):
        return {
            name or "vector": x.astype(jnp.float32) for name, x in named_leaves(features).items()
        }
    parts = {field.name: getattr(features, field.name) for field in dataclasses.fields(features)}
    del parts["action_order"], parts["prior"]
    parts = {name: part.astype(jnp.float32) for name, part in parts.items() if part is not None}
    if features.entity_mask is not None:
        for name in parts.keys() & {"entities", "pairs", "bearings"}:
            parts[name] = select(features.entity_mask, parts[name], jnp.zeros_like(parts[name]))
    return parts


@jax.jit  # For its cache of traces.
def _first_report(view: View) -> tuple[dict[str, Any], dict[str, Any]]:
    state, ts = view.env.reset(jax.random.key(0))
    world = Worlds.of(state, ts)
    return view.observe(world)[0], view.outcome(world, ts)


def _checked_weights(env: Env, weights: Any) -> tuple[tuple[str, float], ...]:
    if weights is None:
        return (("task", 1.0),)
    if not isinstance(weights, Mapping) or not weights:
        raise InputError(f"reward_weights must be a mapping such as {{'task': 1}}, not {weights!r}")
    Learner(reward=dict(weights)).check_reward(env)
    return tuple((name, checks.number(f"the weight of {name}", weights[name])) for name in weights)
