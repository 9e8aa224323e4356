import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import Probe

import jaxswarm
from jaxswarm import Features, cpu
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.ppo import PPO
from jaxswarm.networks import joint
from jaxswarm.networks.config import NetworkConfig
from jaxswarm.networks.convnext import Block, sliced_conv
from jaxswarm.networks.layers import Dense, Style
from jaxswarm.networks.network import SetNetwork
from jaxswarm.networks.policy import NetworkPolicy, input_shapes

KEY = jax.random.key(0)
NO_MEMORY = np.zeros(0)


def entity_features(count):
    draw = np.random.default_rng(0).normal
    return Features(
        vector=draw(size=(1, 3)),
        entities=draw(size=(1, count, 5)),
        entity_mask=np.ones((1, count), bool),
        pairs=draw(size=(2, count, 4)),
    )


def pointing(params, features):
    """The scores, whose last column is an action that picks no entity, and the value."""
    network = SetNetwork(2, features.entities.shape[1] + 1)
    if params is None:
        return jax.jit(network.init)(KEY, NO_MEMORY, features)
    return jax.jit(network.apply)(params, NO_MEMORY, features)[1:]


def test_the_set_network_ignores_order_and_padding():
    features, order = entity_features(6), np.array([3, 0, 5, 1, 4, 2])
    params = pointing(None, features)
    scores, value = pointing(params, features)
    assert np.ptp(scores[0, :6]) > 1e-3

    shuffled = features.replace(
        entities=features.entities[:, order], pairs=features.pairs[:, order]
    )
    new_scores, new_value = pointing(params, shuffled)
    assert_allclose(new_scores, scores[:, [*order, 6]], atol=1e-5)
    assert_allclose(new_value, value, atol=1e-5)

    def pad(array, fill):
        return np.pad(array, [(0, 0), (0, 3)] + [(0, 0)] * (array.ndim - 2), constant_values=fill)

    padded = Features(
        features.vector,
        pad(features.entities, 9),
        pad(features.entity_mask, False),
        pad(features.pairs, 9),
    )
    new_scores, new_value = pointing(params, padded)
    assert_allclose(new_scores[:, [*range(6), 9]], scores, atol=1e-5)
    assert_allclose(new_value, value, atol=1e-5)


def test_a_mirrored_view_gets_its_scores_back_in_the_worlds_order():
    policy = NetworkPolicy.untrained(KEY, Probe.create(), NetworkConfig())
    features, order = Features(np.ones((2, 4))), np.array([[1, 0, 2], [1, 2, 0]])
    plain, mirrored = (policy.outputs(features.replace(action_order=x))[0] for x in (None, order))
    assert_array_equal(mirrored, np.take_along_axis(plain, order, 1))


def test_joint_actions_count_agent_zero_as_the_lowest_digit():
    assert joint.encode(jnp.array([3, 0, 2]), 8).tolist() == [3 + 2 * 64]
    assert joint.decode(jnp.array([131]), 3, 8).tolist() == [3, 0, 2]
    assert joint.mask(jnp.array([[False, True], [True, True]])).tolist() == [
        [False, True, False, True]
    ]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_published_search_network_has_its_published_size(precision):
    env = jaxswarm.make("search")
    config = DQN.for_task(env, recipe="published").network.override({"precision": precision})
    policy = jax.eval_shape(NetworkPolicy.untrained, KEY, env, config)
    assert sum(leaf.size for leaf in jax.tree.leaves(policy.params)) == 22_445_183
    assert {leaf.dtype for leaf in jax.tree.leaves(policy.params)} == {np.dtype("float32")}
    scores, value = jax.eval_shape(NetworkPolicy.outputs, policy, input_shapes(env, config)[1], KEY)
    assert (scores.shape, value.shape, scores.dtype) == ((3, 4), (3,), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (DQN, {"num_envs": 2, "replay_size": 100, "batch_size": 2, "learning_starts": 0}),
        (PPO, {"num_envs": 2, "rollout_steps": 2}),
    ],
)
def test_both_learners_move_every_weight_of_the_small_published_network(kind, options):
    env = jaxswarm.make("search", num_drones=1, grid_size=16)
    learner = kind.for_task(env, options, "published_small")

    @jax.jit
    def change():
        state = learner.init(0, env)
        trained = jax.lax.fori_loop(0, 4, lambda _, state: learner.update(state)[0], state)
        return jax.tree.map(
            lambda a, b: jnp.abs(a - b).max(), state.policy.params, trained.policy.params
        )

    assert all(0 < moved < 1 for moved in jax.tree.leaves(jax.device_get(change())))


@pytest.mark.parametrize("task", ["search", "navigation", "defense", "recharge"])
def test_every_task_takes_every_recipe_and_a_gru(task):
    env = jaxswarm.make(task)
    learners = [
        kind.for_task(env, recipe=name) for kind in (PPO, DQN) for name in kind.recipes(env)
    ]
    learners.append(PPO.for_task(env, {"network": {"gru_width": 8, "central_critic": True}}))
    for learner in learners:
        state = jax.eval_shape(learner.init, np.uint32(0), env)
        assert jax.eval_shape(learner.update, state)[0] == state


@pytest.mark.parametrize(
    ("kernel", "options"),
    [(3, {}), (4, {"strides": 4}), (3, {"feature_group_count": 4, "kernel_dilation": 2})],
)
def test_sliced_convolutions_equal_xlas(kernel, options):
    x, layer = (
        np.random.default_rng(0).normal(size=(2, 10, 10, 4)),
        nn.Conv(4, (kernel, kernel), **options),
    )
    expected, params = jax.jit(layer.init_with_output)(KEY, x)
    assert_allclose(
        jax.jit(layer.clone(conv_general_dilated=sliced_conv).apply)(params, x), expected, atol=1e-5
    )


@pytest.mark.parametrize("width", [2, 7])
def test_a_dense_layer_has_the_outputs_and_gradients_of_flaxs(width):
    x = jax.random.normal(KEY, (6, 4))
    ours = Dense(Style(init="torch"), width, gain=1.0)
    params = ours.init(KEY, x)

    def outcome(layer):
        def loss(params, x):
            return jnp.sin(layer.apply(params, x)).sum()

        return jax.jit(jax.value_and_grad(loss, (0, 1)))(params, x)

    with jax.default_matmul_precision("highest"):
        chex.assert_trees_all_close(outcome(ours), outcome(nn.Dense(width)), atol=1e-5)


def test_remembered_shapes_follow_the_team_and_the_encoder(monkeypatch):
    def shape(num_drones, encoder):
        env = jaxswarm.make("navigation", num_drones=num_drones)
        return input_shapes(env, NetworkConfig(encoder=encoder))[1].vector.shape

    assert [shape(2, "team"), shape(3, "team")] == [(1, 10), (1, 15)]
    assert shape(3, "egocentric") == (3, 93)
    encoders = jaxswarm.make("navigation").encoders
    monkeypatch.setitem(encoders, "team", encoders["egocentric"])
    assert shape(3, "team") == (3, 93)


def test_gradients_in_bfloat16_grow_with_every_cell_of_a_large_batch():
    x = np.tile(np.random.default_rng(0).normal(size=4).astype(np.float32), (32, 16, 16, 1))
    params = jax.jit(Block(Style(), 3).init)(KEY, x)
    options = cpu.training_options(1, True) if jax.default_backend() == "cpu" else {}

    def gradient(precision):
        def loss(params):
            block = Block(Style(dtype=precision), 3)
            return block.apply(params, x.astype(precision)).sum(dtype=jnp.float32)

        grads = jax.jit(jax.grad(loss), compiler_options=options)(params)["params"]
        return np.array([jnp.linalg.norm(g) for g in (grads["scale"], *grads["Conv_0"].values())])

    assert_allclose(gradient("bfloat16"), gradient("float32"), rtol=0.1)
