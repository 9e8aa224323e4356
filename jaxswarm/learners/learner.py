"""What the run loop needs of a learner, and the parts from which learners are built."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from flax.traverse_util import unflatten_dict
from jax import Array

from jaxswarm import checks, recipes, registry
from jaxswarm.envs.autoreset import AutoReset, Worlds
from jaxswarm.envs.contract import ENDS, Env, TimeStep
from jaxswarm.envs.sampling import mask_scores, pick
from jaxswarm.flags import usual_flags
from jaxswarm.learners import minibatches, rollout, shards
from jaxswarm.learners.rollout import Rollout
from jaxswarm.learners.stats import Stat, Stats, stat
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy, input_shapes, param_shapes
from jaxswarm.nodes import Node, named_leaves, num_bytes
from jaxswarm.options import Options, derived, merged, option, optional

MAX_ENVS = 2**22
MAX_UPDATES = 2**31 - 1
MAX_FEATURE_BYTES = 2**30  # Past this, a rollout keeps observations and encodes them again.

Loss = Callable[[NetworkPolicy, Any], tuple[Array, Mapping[str, Array]]]


class LearnerState(Node):
    """All that a run needs to go on. Subclass it to keep more, such as a target network."""

    seed: Array  # uint32[]
    num_updates: Array  # int32[]
    policy: NetworkPolicy  # holds the weights, and the task as it was made
    optimiser: Any  # the optimizer's state
    worlds: Worlds  # [env, ...]; the episodes in play
    memory: Any  # [env, ...]; the network's

    @property
    def key(self) -> Array:
        """The key of the next update: another for each seed, update and device."""
        return shards.own(jax.random.fold_in(jax.random.key(self.seed), self.num_updates + 1))


def _optimizer(name: str, value: Any) -> registry.Part:
    return registry.part("optimizer", value)


class Learner(Options):
    """An algorithm: its options as fields, and pure methods. A subclass defines `update`.

    A field that is annotated `float` can be swept with no new compilation. A subclass may also
    give an inherited option another default. Counts of steps are calls of `env.step`.
    """

    name: ClassVar[str]  # by default, that of the class
    _registered_as: ClassVar[str] = "learner"
    # The options of the built-in optimizer, which a user's own would ignore.
    ADAM_OPTIONS: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "final_learning_rate", "adam_epsilon", "weight_decay"),
    )
    # Totals over all devices. Within `init` and `update` they are one device's share.
    SHARED_OUT: ClassVar[tuple[str, ...]] = ("num_envs",)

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
    optimizer: Any = option(None, "a registered one; none: Adam as above", optional(_optimizer))
    # "task" weighs `ts.reward` and "potential" the shaping; other names weigh `ts.terms`.
    reward: dict[str, float] = struct.field(
        default_factory=lambda: {"task": 1.0, "potential": 1.0},
        metadata={"about": "weight in the reward that is learned from"},
    )
    network: NetworkConfig = struct.field(default_factory=NetworkConfig)
    episode_steps: int = derived(1)  # the task's, whose settings a compiled update cannot read
    num_shares: int = derived(1)  # the devices that `SHARED_OUT` has been divided among
    initial_weights: Any = derived(None, traced=True)  # by name; what `init_from` brings

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)
        if "network" in vars(cls):
            cls.network = grouped({"network": cls.network})["network"]
        super().__init_subclass__()
        if "init" in vars(cls):
            cls.init = usual_flags(cls.init)  # type: ignore[method-assign]
        if "update" in vars(cls):
            cls.update = usual_flags(_counted(cls.update))  # type: ignore[method-assign]

    # Choosing the options.

    @classmethod
    def for_task(
        cls, env: Env, options: Mapping[str, Any] | None = None, recipe: str = "default"
    ) -> Self:
        """The learner for a task, checked.

        Args:
            env: The task.
            options: Fields by name, with groups as dictionaries, as for `train`.
            recipe: The tuned options that they go on top of. Without any for this task and
                learner, "default" is the class's own defaults.
        """
        return cls.recipe(env, recipe).with_options(env, options or {})

    @classmethod
    def recipes(cls, env: Env) -> dict[str, dict[str, Any]]:
        """A subclass has those of its parents too, less the options that it declares anew."""
        found: dict[str, dict[str, Any]] = {"default": {}}
        for kind in reversed(cls.__mro__):
            if issubclass(kind, Learner) and kind is not Learner:
                own = [n for n, field in kind.fields().items() if cls.fields()[n] is not field]
                for name, options in recipes.of(env, kind.name).items():
                    kept = {key: x for key, x in grouped(options).items() if key not in own}
                    found[name] = merged(found.get(name, {}), kept)
        return found

    @classmethod
    def recipe(cls, env: Env, name: str) -> Self:
        found = cls.recipes(env)
        return cls().override(
            found[checks.choice(f"{cls.name} recipe for {env.name}", name, found)]
        )

    def with_options(self, env: Env, options: Mapping[str, Any]) -> Self:
        """A copy with `options` and with what it takes from the task, checked."""
        learner = self.override(options)
        for name in self.ADAM_OPTIONS if learner.optimizer else ():
            if getattr(learner, name) != getattr(self, name):
                raise checks.InputError(f"{name} is Adam's; set it in your own optimizer instead")
        learner = learner.replace(
            network=learner.network.for_task(env),
            episode_steps=checks.integer("episode_steps", env.episode_steps, 1),
        )
        learner.check(env)
        return learner

    def override(self, values: Mapping[str, Any], prefix: str = "") -> Self:
        return super().override(grouped(values), prefix)

    def check(self, env: Env) -> None:
        """Refuses options that do not go together, or with the task. Compiles nothing."""
        self.check_reward(env)
        checks.integer(
            "total_steps / (num_envs × rollout_steps)", self.total_updates, 1, MAX_UPDATES
        )
        param_shapes(env, self.network)  # For its refusals.

    def check_reward(self, env: Env) -> None:
        checks.known_keys("reward term", self.reward, ["task", "potential", *env.shapes()[1].terms])

    # The algorithm.

    @usual_flags
    def init(self, seed: Array | int, env: Env) -> Any:
        """The state before the first update. Pure, so it runs under `jit` and `vmap`.

        Args:
            seed: A whole number, or uint32[]. All of the run's draws follow from it.
            env: The task.

        Returns:
            A `LearnerState`.
        """
        seed = jnp.asarray(seed, jnp.uint32)
        network_key, reset_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), 0))
        policy = NetworkPolicy.untrained(network_key, env, self.network)
        if self.initial_weights:  # Before an optimizer or a subclass can keep a copy.
            weights = named_leaves(policy.params) | self.initial_weights
            policy = policy.replace(params=unflatten_dict(weights, "/"))
        simulator = AutoReset(env.at_progress(jnp.float32(0)), self.num_envs)
        return LearnerState(
            seed=seed,
            num_updates=jnp.int32(0),
            policy=policy,
            optimiser=self._transformation().init(policy.params),
            worlds=simulator.reset(shards.own(reset_key)),
            memory=rollout.blank_memory(policy, self.num_envs),
        )

    def update(self, state: Any) -> tuple[Any, Stats]:
        """Takes `num_envs × rollout_steps` steps and learns from them. Pure, as `init` is.

        A subclass's version need not count `num_updates`, and may report plain arrays.

        Returns:
            The new state, and statistics by name, each with a `mean`: the task's metrics over the
            episodes that ended, and the learner's own under `learner/`.
        """
        raise checks.InputError(f"{type(self).__name__} must define update(state)")

    def explore(self, state: Any, draws: Array, scores: Array, action_mask: Array) -> Array:
        """The actions that `collect` plays. By default, drawn from the softmax of the scores.

        Args:
            state: The learner's, at the start of the update.
            draws: float32[2, env, agent], uniform in [0, 1).
            scores: float32[env, agent, action], unmasked.
            action_mask: bool[env, agent, action].

        Returns:
            int32[env, agent].
        """
        return pick(draws[0], mask_scores(scores, action_mask))

    # The parts to build one from.

    def collect(self, key: Array, state: Any) -> tuple[Any, Rollout, Stats]:
        """Plays `rollout_steps` steps in every world.

        Returns:
            The state to go on from, the `Rollout`, and the metrics of the episodes that ended.
        """
        worlds, memory, steps, stats = rollout.collect(
            key,
            self.simulator(state),
            state.policy,
            state.worlds,
            state.memory,
            explore=functools.partial(self.explore, state),
            reward=functools.partial(self.learning_reward, state.policy.env),
            num_steps=self.rollout_steps,
            episode_steps=self.episode_steps,
            encoded=self.keeps_features(state.policy.env),
        )
        return state.replace(worlds=worlds, memory=memory), steps, stats

    def next_outputs(self, state: Any) -> tuple[Array, Array]:
        """The scores [env, agent, action] and the values [env, stream] of the worlds as they
        stand, from which a rollout's last step bootstraps."""
        return rollout.look(state.policy, state.memory, state.worlds)[2][1:]

    def fit(
        self,
        key: Array,
        state: Any,
        batch: Any,
        loss: Loss,
        num_epochs: int = 1,
        num_minibatches: int = 1,
        by_step: bool = False,
    ) -> tuple[Any, Stats]:
        """Descends a loss in minibatches.

        Args:
            key: Shuffles them.
            state: The learner's.
            batch: Any pytree whose arrays start with [time, env].
            loss: From a policy and a minibatch to a number and a dictionary of figures to log.
            num_epochs: Passes over the batch.
            num_minibatches: In each pass. The nearest count that divides the batch is used.
            by_step: Cut it by steps. By default each minibatch has whole worlds.

        Returns:
            The state with new weights, and the figures' statistics.
        """
        batch, order = minibatches.cut(key, batch, num_epochs, num_minibatches, by_step)

        def step(state: Any, rows: Array) -> tuple[Any, Mapping[str, Array]]:
            return self.descend(state, loss, minibatches.take(batch, rows))

        state, figures = jax.lax.scan(step, state, order)
        return state, {f"learner/{name}": stat(values) for name, values in figures.items()}

    def descend(self, state: Any, loss: Loss, batch: Any) -> tuple[Any, Mapping[str, Array]]:
        """One step of the optimizer on `loss(policy, batch)`, averaged over all devices.

        Returns:
            The state with new weights, and the loss's figures.
        """
        policy, params = state.policy, state.policy.params
        gradient, figures = jax.grad(
            lambda params: loss(policy.replace(params=params), batch), has_aux=True
        )(params)
        steps, optimiser = self._transformation().update(
            shards.mean(gradient), state.optimiser, params
        )
        if not self.optimizer:
            steps = optax.tree_utils.tree_scale(-self.rate(self.progress(state)), steps)
        policy = policy.replace(params=optax.apply_updates(params, steps))
        return state.replace(policy=policy, optimiser=optimiser), figures

    def progress(self, state: Any) -> Array:
        """float32[]: how far the schedules have run, from 0 to 1."""
        share = self.num_shares * self.steps_per_update / (self.schedule_steps or self.total_steps)
        return jnp.minimum(state.num_updates * share, 1)

    def rate(self, progress: Array) -> Array:
        """float32[]: Adam's learning rate."""
        return linear(self.learning_rate, self.final_learning_rate, progress)

    def gamma(self, env: Env) -> Array:
        """float32[]: the discount."""
        return jnp.float32(env.discount if self.discount is None else self.discount)

    def learning_reward(self, env: Env, potential_before: Array, ts: TimeStep) -> Array:
        """float32[..., stream]: the weighted terms, with shaping by this learner's γ."""
        potential = jnp.where(ts.stream == ENDS, 0, ts.potential)
        shaping = self.gamma(env) * potential - potential_before
        terms = ts.terms | {"task": ts.reward, "potential": shaping}
        reward = jnp.asarray(sum(weight * terms[name] for name, weight in self.reward.items()))
        return reward.mean(-1, keepdims=True) if env.centralised else reward

    def simulator(self, state: Any) -> AutoReset:
        """The worlds' stepper, at the present stage of the curriculum."""
        return AutoReset(state.policy.env.at_progress(self.progress(state)), self.num_envs)

    def keeps_features(self, env: Env) -> bool:
        """Whether a rollout holds features, which saves encoding them twice."""
        steps = self.num_shares * self.steps_per_update
        return steps * num_bytes(input_shapes(env, self.network)[1]) <= MAX_FEATURE_BYTES

    @property
    def steps_per_update(self) -> int:
        """Of all worlds together."""
        return self.num_envs * self.rollout_steps

    @property
    def total_updates(self) -> int:
        """As many as reach `total_steps`."""
        return -(-self.total_steps // (self.num_shares * self.steps_per_update))

    def _transformation(self) -> optax.GradientTransformation:
        clip = optax.clip_by_global_norm(self.max_grad_norm)
        if self.optimizer:
            return optax.chain(clip, registry.part("optimizer", self.optimizer).value)
        # One flat vector makes a few large operations of many small ones.
        decay = optax.add_decayed_weights(self.weight_decay)
        return optax.flatten(optax.chain(clip, decay, optax.scale_by_adam(eps=self.adam_epsilon)))


def _counted(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def counted(learner: Learner, state: Any) -> tuple[Any, Stats]:
        new, figures = update(learner, state)
        metrics = state.policy.env.metrics
        stats = {
            name if name in metrics or "/" in name else f"learner/{name}": (
                value if isinstance(value, Stat) else stat(value)
            )
            for name, value in figures.items()
        }
        return new.replace(num_updates=state.num_updates + 1), stats

    return counted


def grouped(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, with the short forms `network=NETWORK` and `encoder=ENCODER` written out."""
    options = dict(options)
    if not isinstance(options.get("network", {}), Mapping):
        options["network"] = {"body": options["network"]}
    if "encoder" in options:
        options = merged(options, {"network": {"encoder": options["encoder"]}})
        del options["encoder"]
    return options


def linear(start: float, end: float | None, progress: Array) -> Array:
    """The value of a schedule at `progress`, from 0 to 1. It is constant if it has no end."""
    return jnp.asarray(start if end is None else start + (end - start) * progress)
