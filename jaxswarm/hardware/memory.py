"""The memory that a run needs, estimated from shapes alone."""

import dataclasses
import functools
from typing import Any

import jax

from jaxswarm.checks import InputError
from jaxswarm.cpu import on_accelerator
from jaxswarm.envs.autoreset import num_starts
from jaxswarm.envs.contract import Env
from jaxswarm.hardware import devices, limits
from jaxswarm.hardware.devices import ALL, Setup
from jaxswarm.learners import minibatches
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.learner import Learner
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy, input_shapes, param_shapes
from jaxswarm.nodes import num_bytes


@dataclasses.dataclass(frozen=True)
class Need:
    """Bytes that one part of a run takes, over all devices."""

    part: str
    advice: str  # which option makes it smaller
    size: int
    kept: bool = False  # between updates too, so runs that take turns cannot share it
    copied: bool = False  # on every device, and not shared out


@dataclasses.dataclass(frozen=True)
class Sizes:
    """Bytes of the network's weights, and of the rest for one step of one world."""

    weights: int
    state: int
    obs: int
    features: int
    activations: int  # that a gradient keeps
    records: int  # the scores, and a few numbers for each agent

    @classmethod
    def of(cls, env: Env, config: NetworkConfig) -> Sizes:
        state, ts = env.shapes()
        policy = NetworkPolicy(env, None, config)
        params, features = param_shapes(env, config), input_shapes(env, config)[1]

        def kept(params: Any, state: Any, features: Any) -> Any:
            inputs = policy.init(), features, policy.global_state(state)

            def forward(params: Any) -> Any:
                return policy.replace(params=params).forward(*inputs)[1:]

            return jax.vjp(forward, params)[1]

        # A gradient keeps the kernels too, once for all worlds. They are known by their shape.
        kernels = {tuple(sorted(leaf.shape)) for leaf in jax.tree.leaves(params) if leaf.ndim > 1}
        leaves = jax.tree.leaves(jax.eval_shape(kept, params, state, features))
        activations = [leaf for leaf in leaves if tuple(sorted(leaf.shape)) not in kernels]
        joint = config.trait("joint_actions")
        num_scores = env.num_actions**env.num_agents if joint else env.num_actions * env.num_agents
        return cls(
            weights=num_bytes(params),
            state=num_bytes(state),
            obs=num_bytes((ts.obs, ts.action_mask)),
            features=num_bytes(features),
            activations=num_bytes(activations),
            records=4 * (num_scores + 8 * env.num_agents),
        )


def needs(learner: Learner, env: Env) -> list[Need]:
    """The memory of one run."""
    sizes = Sizes.of(env, learner.network)
    # Weights, a gradient, Adam's two moments, and flat copies of these while it steps.
    weights = Need("network", "narrow the network", 6 * sizes.weights, kept=True, copied=True)
    worlds = learner.num_envs * (sizes.state + sizes.obs)
    starts = num_starts(learner.steps_per_update, learner.episode_steps)
    stepping = 2 * worlds + learner.num_envs * (sizes.features + sizes.activations // 2)
    stored = sizes.features if learner.keeps_features(env) else sizes.obs
    rollout = learner.steps_per_update * (stored + sizes.records)
    return [
        weights,
        Need("worlds", "lower --num-envs", worlds, kept=True),
        Need("step of all worlds", "lower --num-envs", stepping),
        Need("stock of starts", "lower --num-envs", starts * (sizes.state + sizes.obs)),
        Need("rollout", "lower --num-envs or --rollout-steps", rollout),
        *_learning(learner, env, sizes, stored),
    ]


@functools.singledispatch
def _learning(learner: Learner, env: Env, sizes: Sizes, stored: int) -> list[Need]:
    """For a learner that descends on its rollout. `stored` is what a step's inputs take there."""
    steps, by_step = learner.steps_per_update, getattr(learner, "minibatch_by", "") == "step"
    if not (wanted := getattr(learner, "num_minibatches", 0)):
        return []  # How it cuts its batches is unknown, and a guess could refuse a run that fits.
    count = minibatches.count_in(steps if by_step else learner.num_envs, wanted)
    size = steps // count * (stored + sizes.records + sizes.features + sizes.activations)
    return [Need("minibatch", "raise --num-minibatches, or lower --num-envs", size)]


@_learning.register
def _(learner: DQN, env: Env, sizes: Sizes, stored: int) -> list[Need]:
    row = stored + 10 * env.num_streams
    replay = learner.replay_size // env.num_streams * row
    batch = learner.batch_size * (2 * (row + sizes.features) + sizes.activations)
    return [
        Need("replay", "lower --replay-size", replay, kept=True),
        Need("batch", "lower --batch-size", batch),
    ]


def has_room(learner: Learner, env: Env, num_runs: int, setup: Setup = ALL) -> bool:
    """Whether the runs fit even if they take twice their estimate."""
    return 2 * sum(_shares(learner, env, num_runs, setup).values()) <= limits.memory_limit()


def check_memory(learner: Learner, env: Env, num_runs: int, setup: Setup = ALL) -> None:
    """Refuses runs that cannot fit together. Compiles nothing."""
    shares, limit = _shares(learner, env, num_runs, setup), limits.memory_limit()
    if (total := sum(shares.values())) > limit:
        need = max(shares, key=shares.__getitem__)
        fewer = f", or train fewer than {num_runs} seeds and settings at once" * (num_runs > 1)
        raise InputError(
            f"this run needs about {total / 2**30:,.1f} GiB of memory, and there are "
            f"{limit / 2**30:,.1f}. The {need.part} would take {shares[need] / 2**30:,.1f}: "
            f"{need.advice}{fewer}"
        )


def _shares(learner: Learner, env: Env, num_runs: int, setup: Setup) -> dict[Need, float]:
    """The bytes of each need that count against `memory_limit`."""
    mesh = devices.mesh(learner, setup)
    sharing = 1 if on_accelerator() else len(mesh.local_devices)  # CPU devices, one memory
    result = {}
    for need in needs(learner, env):
        copies = num_runs if need.kept or on_accelerator() else 1  # A CPU takes runs in turn.
        result[need] = need.size * copies * sharing / (1 if need.copied else mesh.size)
    return result
