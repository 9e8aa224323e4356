"""What the run loop needs of a learner, and the parts that both learners share."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.autoreset import AutoReset, Worlds, num_starts
from jaxswarm.envs.contract import ENDS, Env, TimeStep
from jaxswarm.learners import rollout, shards
from jaxswarm.learners.footprint import Need, Sizes
from jaxswarm.learners.rollout import Act, Rollout
from jaxswarm.learners.shards import PerWorld
from jaxswarm.learners.stats import Stats
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy, param_shapes
from jaxswarm.nodes import Node
from jaxswarm.options import Options, option, optional

MAX_ENVS = 2**22
MAX_UPDATES = 2**31 - 1


class LearnerState(Node):
    """All that a run needs to go on. Keys are derived from the seed and the update count."""

    seed: Array  # uint32[]
    num_updates: Array  # int32[]
    policy: NetworkPolicy  # Holds the task, as made: the curriculum is applied on use.
    optimiser: Any
    worlds: PerWorld[Worlds]

    @property
    def key(self) -> Array:
        """The key of the next update."""
        return shards.own(jax.random.fold_in(jax.random.key(self.seed), self.num_updates + 1))


class Learner(Options):
    """A learner is its options, with pure methods. Counts of steps are calls of `env.step`."""

    name: ClassVar[str]
    state_class: ClassVar[type[LearnerState]]

    total_steps: int = option(5_000_000, "steps to train for", checks.integer, 1, 1e15)
    num_envs: int = option(256, "worlds stepped at once", checks.integer, 1, MAX_ENVS)
    rollout_steps: int = option(32, "steps per world per update", checks.integer, 1, 2**16)
    learning_rate: float = option(1e-3, "Adam's step size", checks.positive, traced=True)
    final_learning_rate: float | None = option(
        0.0, "where it falls to; none: constant", optional(checks.number), 0, traced=True
    )
    schedule_steps: int | None = option(
        None, "steps that schedules span; none: all", optional(checks.integer), 1, 1e15
    )
    discount: float | None = option(
        None, "gamma; none: the task's", optional(checks.number), 0, 1, traced=True
    )
    max_grad_norm: float = option(0.5, "gradient norm clip", checks.positive, traced=True)
    adam_epsilon: float = option(1e-5, "Adam's epsilon", checks.positive, traced=True)
    weight_decay: float = option(0.0, "L2 term added to gradients", checks.number, 0, traced=True)
    max_devices: int | None = option(
        None, "to use on one host; none: all", optional(checks.integer), 1
    )
    optimise_code: bool = option(True, "false: a CPU compiles sooner, runs slower", checks.flag)
    # "task" weighs `ts.reward` and "potential" the shaping; other names weigh `ts.terms`.
    reward: dict[str, float] = struct.field(
        default_factory=lambda: {"task": 1.0, "potential": 1.0},
        metadata={"about": "weight in the reward that is learned from"},
    )
    network: NetworkConfig = struct.field(default_factory=NetworkConfig)
    # No option: `checked` takes it from the task, whose settings a compiled update cannot read.
    episode_steps: int = struct.field(pytree_node=False, default=1, metadata={"derived": True})

    @classmethod
    def for_task(
        cls, env: Env, options: Mapping[str, Any] | None = None, recipe: str = "default"
    ) -> Self:
        """The task's recipe, with `options` on top, checked."""
        return cls.recipe(env, recipe).override(options or {}).checked(env)

    @classmethod
    def recipe(cls, env: Env, name: str) -> Self:
        recipes = env.recipes(cls.name)
        checks.choice(f"{cls.name} recipe for {env.name}", name, recipes)
        return cls().override(recipes[name])

    def checked(self, env: Env) -> Self:
        """These options with what they take from the task, once they have passed `check`."""
        encoder = self.network.encoder or next(iter(env.encoders))
        learner = self.override({"network": {"encoder": encoder}})
        learner = learner.replace(
            episode_steps=checks.integer("episode_steps", env.episode_steps, 1)
        )
        learner.check(env)
        return learner

    def check(self, env: Env) -> None:
        """Refuses options that do not go together, or with the task. Compiles nothing."""
        checks.choice(f"encoder of {env.name}", self.network.encoder, env.encoders)
        self.check_reward(env)
        checks.integer(
            "total_steps / (num_envs × rollout_steps)", self.total_updates, 1, MAX_UPDATES
        )
        param_shapes(env, self.network)  # For its refusals.

    def check_reward(self, env: Env) -> None:
        checks.known_keys("reward term", self.reward, ["task", "potential", *env.shapes()[1].terms])

    def init(self, seed: Array, env: Env) -> Any:
        """The `LearnerState` before the first update."""
        raise NotImplementedError

    def update(self, state: Any) -> tuple[Any, Stats]:
        """Takes `steps_per_update` steps and learns from them."""
        raise NotImplementedError

    def needs(self, sizes: Sizes) -> list[Need]:
        """The memory of one run."""
        # Weights, a gradient, Adam's two moments, and flat copies of these while it steps.
        weights = Need("network", "narrow the network", 6 * sizes.weights, kept=True, copied=True)
        worlds = self.num_envs * (sizes.state + sizes.obs)
        starts = num_starts(self.steps_per_update, self.episode_steps)
        stepping = 2 * worlds + self.num_envs * (sizes.features + sizes.activations // 2)
        return [
            weights,
            Need("worlds", "lower --num-envs", worlds, kept=True),
            Need("step of all worlds", "lower --num-envs", stepping),
            Need("stock of starts", "lower --num-envs", starts * (sizes.state + sizes.obs)),
        ]

    @property
    def max_shards(self) -> int:
        """The number of devices must divide this."""
        return self.num_envs

    @property
    def own_envs(self) -> int:
        """The worlds on this device."""
        return self.num_envs // shards.count()

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def total_updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)

    def progress(self, state: LearnerState) -> Array:
        """float32[]: how far the schedules have run, from 0 to 1."""
        share = self.steps_per_update / (self.schedule_steps or self.total_steps)
        return jnp.minimum(state.num_updates * share, 1)

    def gamma(self, env: Env) -> Array:
        return jnp.float32(env.discount if self.discount is None else self.discount)

    def shared_state(self, seed: Array, env: Env) -> dict[str, Any]:
        """The fields of `LearnerState` before the first update."""
        seed = jnp.asarray(seed, jnp.uint32)
        network_key, reset_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), 0))
        policy = NetworkPolicy.untrained(network_key, env, self.network)
        simulator = AutoReset(env.at_progress(jnp.float32(0)), self.own_envs)
        return {
            "seed": seed,
            "num_updates": jnp.int32(0),
            "policy": policy,
            "optimiser": self._adam().init(policy.params),
            "worlds": simulator.reset(shards.own(reset_key)),
        }

    def simulator(self, state: LearnerState) -> AutoReset:
        """The worlds' stepper, at the present stage of the curriculum."""
        return AutoReset(state.policy.env.at_progress(self.progress(state)), self.own_envs)

    def roll_out(
        self, key: Array, state: LearnerState, memory: Any, act: Act
    ) -> tuple[Worlds, Any, Rollout, Stats]:
        """`rollout.collect` in this learner's worlds, for its reward."""
        reward = functools.partial(self.learning_reward, state.policy.env)
        return rollout.collect(
            self.simulator(state),
            key,
            state.worlds,
            memory,
            act,
            reward,
            self.rollout_steps,
            self.episode_steps,
        )

    def learning_reward(self, env: Env, potential_before: Array, ts: TimeStep) -> Array:
        """float32[..., stream]: the weighted terms, with shaping by this learner's γ."""
        potential = jnp.where(ts.stream == ENDS, 0, ts.potential)
        shaping = self.gamma(env) * potential - potential_before
        terms = ts.terms | {"task": ts.reward, "potential": shaping}
        reward = jnp.asarray(sum(weight * terms[name] for name, weight in self.reward.items()))
        return reward.mean(-1, keepdims=True) if env.centralised else reward

    def descend(self, params: Any, optimiser: Any, gradient: Any, rate: Array) -> tuple[Any, Any]:
        """One step of Adam, along the mean of all devices' gradients."""
        direction, optimiser = self._adam().update(shards.mean(gradient), optimiser, params)
        return jax.tree.map(lambda param, step: param - rate * step, params, direction), optimiser

    def _adam(self) -> optax.GradientTransformation:
        # One flat vector makes a few large operations of many small ones.
        return optax.flatten(
            optax.chain(
                optax.clip_by_global_norm(self.max_grad_norm),
                optax.add_decayed_weights(self.weight_decay),
                optax.scale_by_adam(eps=self.adam_epsilon),
            )
        )


def linear(start: float, end: float | None, progress: Array) -> Array:
    """The value of a schedule, which is constant if it has no end."""
    return jnp.asarray(start if end is None else start + (end - start) * progress)
