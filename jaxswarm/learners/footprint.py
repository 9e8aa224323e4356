"""The memory that a learner needs, estimated from shapes alone."""

import dataclasses
from typing import Any

import jax

from jaxswarm.envs.contract import Env, Features
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.policy import NetworkPolicy, input_shapes, param_shapes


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

    num_streams: int
    weights: int
    state: int
    obs: int
    features: int
    activations: int  # that a gradient keeps
    records: int  # the scores, and a few numbers for each agent

    @classmethod
    def of(cls, env: Env, config: NetworkConfig) -> "Sizes":
        state, ts = env.shapes()
        policy = NetworkPolicy(env, None, config)
        params, features = param_shapes(env, config), input_shapes(env, config)[1]

        def kept(params: Any, state: Any, features: Features) -> Any:
            world = env.global_state(state) if config.central_critic else None

            def forward(params: Any) -> Any:
                return policy.replace(params=params).forward(policy.init(), features, world)[1:]

            return jax.vjp(forward, params)[1]

        # A gradient keeps the kernels too, once for all worlds. They are known by their shape.
        kernels = {tuple(sorted(leaf.shape)) for leaf in jax.tree.leaves(params) if leaf.ndim > 1}
        leaves = jax.tree.leaves(jax.eval_shape(kept, params, state, features))
        activations = [leaf for leaf in leaves if tuple(sorted(leaf.shape)) not in kernels]
        return cls(
            num_streams=env.num_streams,
            weights=num_bytes(params),
            state=num_bytes(state),
            obs=num_bytes((ts.obs, ts.action_mask)),
            features=num_bytes(features),
            activations=num_bytes(activations),
            records=4 * env.num_agents * (env.num_actions + 8),
        )


def num_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
