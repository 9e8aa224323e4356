"""Networks and recipes on this task, and the example of an operator's override."""

import re
import runpy

import jax
import numpy as np
import pytest
from locations import ROOT

import jaxswarm
from jaxswarm.envs.defense.advice import priorities
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.ppo import PPO
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs.policies import POLICY_FILE, save_policy


def parameter_shapes(env, learner):
    return jax.eval_shape(NetworkPolicy.untrained, jax.random.key(0), env, learner.network).params


@pytest.mark.parametrize(("encoder", "num_inputs"), [("published", 774), ("threats", 150)])
def test_the_published_network_has_its_published_size(encoder, num_inputs):
    env = jaxswarm.make("defense", observation="published")
    learner = PPO.for_task(env, {"network": {"encoder": encoder}}, "published")
    count = sum(leaf.size for leaf in jax.tree.leaves(parameter_shapes(env, learner)))
    assert count == 70_985 - 64 * (774 - num_inputs)
    assert learner.steps_per_update // learner.num_minibatches == 2048


def test_a_saved_policy_serves_other_swarms_whatever_their_order_and_padding(tmp_path):
    small = jaxswarm.make("defense", num_drones=5)
    learner, rng = DQN.for_task(small), np.random.default_rng(0)
    params = jax.tree.map(
        lambda x: rng.normal(0, 0.3, x.shape).astype(x.dtype), parameter_shapes(small, learner)
    )
    origin = {"task": "defense", "settings": {}, "options": learner.to_document()}
    save_policy(tmp_path / POLICY_FILE, NetworkPolicy(small, params, learner.network), origin)

    padded = jaxswarm.make("defense", num_drones=50, num_slots=52)
    _, ts = padded.reset(jax.random.key(0))
    policy = jaxswarm.load_policy(tmp_path, padded)
    _, scores = jax.jit(policy.scores)(policy.init(), ts.obs)
    shares = jax.jit(priorities)(policy, policy.init(), ts.obs, ts.action_mask)
    assert shares.sum() == pytest.approx(1) and not shares[50:].any()

    order = rng.permutation(50)
    obs = jax.tree.map(lambda x: np.asarray(x)[..., order] if 52 in x.shape else x, ts.obs)
    policy = jaxswarm.load_policy(tmp_path, jaxswarm.make("defense"))
    _, found = jax.jit(policy.scores)(policy.init(), obs)
    np.testing.assert_allclose(found, np.asarray(scores)[:, [*order, -1]], atol=1e-4)


def test_the_operator_overrides_one_effector_and_no_other(capsys):
    main = runpy.run_path(str(ROOT / "examples" / "operator_override.py"))["main"]
    main(["--num-drones", "8", "--effector", "2", "--drone", "5"])
    *overrides, last = capsys.readouterr().out.splitlines()
    assert overrides and last.startswith("damage")
    for line in overrides:
        advised, taken = (numbers.split() for numbers in re.findall(r"\[(.*?)\]", line))
        assert taken == [*advised[:2], "5", advised[3]] != advised
    with pytest.raises(SystemExit):
        main(["--num-drones", "8", "--drone", "8"])
