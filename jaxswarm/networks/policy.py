"""A network with its weights and its encoder, acting on a task."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import Env, Features, Policy, static
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.flags import usual_flags
from jaxswarm.networks import joint
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.network import Network
from jaxswarm.nodes import mismatch, named_leaves


class NetworkPolicy(Policy):
    env: Env
    params: Any
    config: NetworkConfig = static()
    # The settings that it serves at one value only, and those values as JSON.
    bound: tuple[tuple[str, str], ...] = static(default=())

    @classmethod
    def untrained(
        cls, key: Array, env: Env, config: NetworkConfig, critic: bool = True
    ) -> "NetworkPolicy":
        """Random weights. Without `critic`, those of a central critic are left out."""
        policy = cls(env, None, config)
        state, features = policy._blank_inputs()
        world = env.global_state(state) if critic and config.central_critic else None
        params = policy._network.init(key, policy.init(key), features, world)
        return policy.replace(params=params["params"])

    def for_env(self, env: Env) -> Self:
        policy = super().for_env(env)
        policy.check_serves("this policy", self.env.settings)
        return policy

    def check_serves(self, name: str, made_for: Callable[[], Mapping[str, Any]]) -> None:
        """Refuses a task that the weights do not fit. `made_for` gives the earlier settings."""
        env = self.env
        checks.choice(f"encoder of {env.name}", self.config.encoder, env.encoders)
        needed, held = acting_shapes(env, self.config), self.params
        if self.config.central_critic:  # Acting never uses it, and it fits one team size only.
            held = {layer: weights for layer, weights in held.items() if layer in needed}
        problem = mismatch(needed, named_leaves(held))
        for setting, value in self.bound:
            if json.dumps(env.settings()[setting]) != value:
                problem = f"it knows only the {setting} that it was trained on"
        if problem:
            changed = ", ".join(env.changes_from(made_for())) or "none"
            raise checks.InputError(
                f"{name} cannot serve {env.name} here (changed settings: {changed}): {problem}. "
                "Train one for these settings with python -m train.ppo."
            )

    @usual_flags
    def init(self, key: Array | None = None) -> Array:
        """float32[row, gru_width]."""
        if not self.config.gru_width:
            return jnp.zeros(0)
        return jnp.zeros((len(self._blank_inputs()[1].vector), self.config.gru_width))

    @usual_flags
    def act(self, key: Array, memory: Array, obs: Any, action_mask: Array) -> tuple[Array, Array]:
        memory, scores = self.scores(memory, obs)
        if self.config.temperature:
            scores += self.config.temperature * jax.random.gumbel(key, scores.shape)
        return memory, self.best(scores, action_mask)

    def scores(self, memory: Array, obs: Any) -> tuple[Array, Array]:
        """The new memory and the unmasked logits or advantages, float32[agent, action]."""
        return self.forward(memory, self.encode(obs))[:2]

    @usual_flags
    def encode(self, obs: Any) -> Features:
        """An observation's features. Learners may have stored them in its place."""
        if isinstance(obs, Features):
            return obs
        return self.env.encoders[str(self.config.encoder)](self.env, obs)

    @usual_flags
    def forward(
        self,
        memory: Array,
        features: Features,
        world: Array | None = None,
        dropout_key: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        """See `Network`. Stochastic depth is on only with a `dropout_key`."""
        keys = None if dropout_key is None else {"dropout": dropout_key}
        variables = {"params": self.params}
        # An accelerator would round float32 operands to about three digits. Every product that
        # is traced here keeps this precision in its gradient too.
        with jax.default_matmul_precision("highest"):
            outputs: Any = self._network.apply(
                variables, memory, features, world, bool(keys), rngs=keys
            )
        return outputs

    def evaluate(self, obs: Any, dropout_key: Array | None = None) -> tuple[Array, Array]:
        """The scores and the value of a network that needs no memory and no global state."""
        return self.forward(self.init(), self.encode(obs), None, dropout_key)[1:]

    def best(self, scores: Array, action_mask: Array) -> Array:
        """int32[agent]: the allowed action with the highest score."""
        if not self.config.joint_actions:
            return mask_scores(scores, action_mask).argmax(-1)
        return joint.decode(
            mask_scores(scores, joint.mask(action_mask)).argmax(-1), *action_mask.shape
        )

    @property
    def _network(self) -> Network:
        env = self.env
        return Network(self.config, env.num_agents, env.num_actions, env.centralised)

    def _blank_inputs(self) -> tuple[Any, Features]:
        """A state and features of zeros, for their shapes."""
        return jax.tree.map(jnp.zeros_like, input_shapes(self.env, self.config))


def _shapes(function: Callable[[Env, NetworkConfig], Any]) -> Callable[[Env, NetworkConfig], Any]:
    """The shapes that `function` returns, traced once. JAX would trace it again on each mesh."""

    def shape(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = jax.typeof(leaf)
        return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)

    @functools.lru_cache
    def trace(structure: Any, leaves: tuple[Any, ...], config: NetworkConfig, _: Any) -> Any:
        outputs = jax.eval_shape(lambda env: function(env, config), structure.unflatten(leaves))
        return jax.tree.map(shape, outputs)

    @usual_flags
    def shapes(env: Env, config: NetworkConfig) -> Any:
        leaves, structure = jax.tree.flatten(env)
        encoder = env.encoders[str(config.encoder)]  # A notebook may give its name to another.
        return trace(structure, tuple(map(shape, leaves)), config, encoder)

    return shapes


@_shapes
def input_shapes(env: Env, config: NetworkConfig) -> tuple[Any, Features]:
    """Those of a state and of its features."""
    state, ts = env.reset(jax.random.key(0))
    return state, NetworkPolicy(env, None, config).encode(ts.obs)


@_shapes
def param_shapes(env: Env, config: NetworkConfig) -> Any:
    """Those of the weights. Refuses a network that does not suit the task."""
    return NetworkPolicy.untrained(jax.random.key(0), env, config).params


@_shapes
def acting_shapes(env: Env, config: NetworkConfig) -> Any:
    """Those of the weights, without a central critic's."""
    if not config.central_critic:
        return param_shapes(env, config)
    return NetworkPolicy.untrained(jax.random.key(0), env, config, critic=False).params
