"""A network with its weights and its encoder, acting on a task."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.flags import usual_flags
from jaxswarm.networks import joint
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.nodes import mismatch, named_leaves, static


class NetworkPolicy(Policy):
    """A trained policy: `params` are the weights of the network that `config` describes."""

    env: Env
    params: Any
    config: NetworkConfig = static()
    # The settings that it serves at one value only, and those values as JSON.
    bound: tuple[tuple[str, str], ...] = static(default=())

    @classmethod
    def untrained(cls, key: Array, env: Env, config: NetworkConfig, critic: bool = True) -> Self:
        """Random weights. Without `critic`, those of a central critic are left out."""
        policy = cls(env, None, config)
        state, features = policy._blank_inputs()
        global_state = policy.global_state(state) if critic else None
        inputs, keywords = policy._inputs(policy.init(), features, global_state, training=False)
        outputs, variables = config.build(env).init_with_output(key, *inputs, **keywords)
        policy._check_outputs(outputs, variables, valued=critic)
        return policy.replace(params=variables["params"])

    @usual_flags
    def init(self, key: Array | None = None) -> Any:
        """The network's `initial_memory`; an empty array if it has none."""
        network = self.config.build(self.env)
        if not hasattr(network, "initial_memory"):
            return jnp.zeros(0)
        return network.initial_memory(self._blank_inputs()[1])

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        memory, scores = self.scores(memory, obs)
        if self.config.temperature:
            scores += self.config.temperature * jax.random.gumbel(key, scores.shape)
        return memory, self.best(scores, action_mask)

    def scores(self, memory: Any, obs: Any) -> tuple[Any, Array]:
        """The new memory and the unmasked logits or advantages, float32[agent, action]."""
        return self.forward(memory, self.encode(obs))[:2]

    @usual_flags
    def encode(self, obs: Any) -> Any:
        """The features of one world's observation."""
        return self.config.encoder_on(self.env)(self.env, obs)

    def global_state(self, state: Any) -> Array | None:
        """What the network's critic reads of one world's state, if it is a central one."""
        return self.env.global_state(state) if self.config.trait("central_critic") else None

    @usual_flags
    def forward(
        self,
        memory: Any,
        features: Any,
        global_state: Array | None = None,
        dropout_key: Array | None = None,
    ) -> tuple[Any, Array, Array]:
        """The new memory, the scores float32[..., agent, action] of the task's own actions, and the
        values float32[..., stream]. The network is `training` only with a `dropout_key`."""
        keys = None if dropout_key is None else {"dropout": dropout_key}
        inputs, keywords = self._inputs(memory, features, global_state, bool(keys))
        # An accelerator would round float32 operands to about three digits. Every product that
        # is traced here keeps this precision in its gradient too.
        with jax.default_matmul_precision("highest"):
            network = self.config.build(self.env)
            outputs: Any = network.apply({"params": self.params}, *inputs, **keywords, rngs=keys)
        scores, value = jax.tree.map(lambda x: x.astype(jnp.float32), tuple(outputs[1:]))
        order = getattr(features, "action_order", None)
        if order is not None and not self.config.trait("joint_actions"):
            # A sum in place of a gather, whose gradient would be a slow scatter.
            picks = order[..., None] == jnp.arange(self.env.num_actions)
            scores = jnp.where(picks, scores[..., None, :], 0).sum(-1)
        if self.env.centralised and value is not None:
            value = value.mean(-1, keepdims=True)
        return outputs[0] if has_memory(memory) else memory, scores, value

    def outputs(self, features: Any, dropout_key: Array | None = None) -> tuple[Array, Array]:
        """The scores and the values of a network that needs no memory and no global state."""
        return self.forward(self.init(), features, None, dropout_key)[1:]

    def best(self, scores: Array, action_mask: Array) -> Array:
        """int32[agent]: the allowed action with the highest score."""
        if not self.config.trait("joint_actions"):
            return mask_scores(scores, action_mask).argmax(-1)
        return joint.decode(
            mask_scores(scores, joint.mask(action_mask)).argmax(-1), *action_mask.shape
        )

    def for_env(self, env: Env) -> Self:
        policy = super().for_env(env)
        policy.check_serves("this policy", self.env.settings)
        return policy

    def check_serves(self, name: str, made_for: Callable[[], Mapping[str, Any]]) -> None:
        """Refuses a task that the weights do not fit. `made_for` gives the earlier settings."""
        env = self.env
        needed, held = acting_shapes(env, self.config), self.params
        if self.config.trait("central_critic"):  # Acting never uses it; it fits one team only.
            held = {layer: weights for layer, weights in held.items() if layer in needed}
        problem = mismatch(needed, named_leaves(held))
        for setting, value in self.bound:
            if json.dumps(env.settings().get(setting)) != value:
                problem = f"it knows only the {setting} that it was trained on"
        if problem:
            changed = ", ".join(env.changes_from(made_for())) or "none"
            raise InputError(
                f"{name} cannot serve {env.name} here (changed settings: {changed}): {problem}. "
                "Train one for these settings with python -m train.ppo."
            )

    def _inputs(
        self, memory: Any, features: Any, global_state: Array | None, training: bool
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The network's arguments: the optional ones only if it takes them."""
        taken = inspect.signature(self.config.build(self.env).__call__).parameters
        optional = {"global_state": global_state, "training": training}
        return (memory, features), {name: x for name, x in optional.items() if name in taken}

    def _check_outputs(self, outputs: Any, variables: Mapping[str, Any], valued: bool) -> None:
        env, name = self.env, f"the network {self.config.body}"
        if list(variables) != ["params"]:
            raise InputError(
                f"{name} must keep its state in `params` alone, not in {list(variables)}; "
                "in place of BatchNorm, use LayerNorm"
            )
        if not isinstance(outputs, tuple) or len(outputs) != 3:
            raise InputError(f"{name} must return (memory, scores, value)")
        memory, scores, value = outputs
        shape = env.num_agents, env.num_actions
        if not self.config.trait("joint_actions") and jnp.shape(scores) != shape:
            raise InputError(
                f"{name} must give scores [agent, action], {shape}, not {scores.shape}"
            )
        if valued and getattr(value, "shape", None) not in (shape[:1], (env.num_streams,)):
            found = getattr(value, "shape", value)
            raise InputError(f"{name} must give a value [agent], {shape[:1]}, not {found}")
        if has_memory(memory) and mismatch(self.init(), named_leaves(memory)):
            raise InputError(
                f"{name} must return a memory with the shapes of its initial_memory(features)"
            )

    def _blank_inputs(self) -> tuple[Any, Any]:
        """A state and features of zeros, for their shapes."""
        return jax.tree.map(jnp.zeros_like, input_shapes(self.env, self.config))


def has_memory(memory: Any) -> bool:
    return any(leaf.size for leaf in jax.tree.leaves(memory))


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
        encoder = config.encoder_on(env)  # A notebook may give its name to another.
        return trace(structure, tuple(map(shape, leaves)), config, encoder)

    return shapes


@_shapes
def input_shapes(env: Env, config: NetworkConfig) -> tuple[Any, Any]:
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
    if not config.trait("central_critic"):
        return param_shapes(env, config)
    return NetworkPolicy.untrained(jax.random.key(0), env, config, critic=False).params
