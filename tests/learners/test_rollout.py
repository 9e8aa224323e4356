"""The rollout: no start twice, time-outs that bootstrap, and a step that never asks the host."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from probes import Probe, first_outputs, trained, update_program

import jaxswarm
from jaxswarm.envs.contract import BOOTSTRAPS
from jaxswarm.envs.registry import TASKS
from jaxswarm.learners.dqn import DQN
from jaxswarm.learners.ppo import PPO

BUILT_IN = [name for name, task in TASKS.items() if task.__module__.startswith("jaxswarm.")]


class Tagged(Probe):
    """Every start has a number of its own."""

    def reset(self, key):
        state, ts = super().reset(key)
        return state | {"tag": jax.random.bits(key)}, ts


class Stocked(Tagged):
    episode_steps = 2


class Scarce(Tagged):
    episode_steps = 16  # Far above the truth, so that the stock runs out.


def rollouts(env, count=6):
    """The states before each step, [time, env], the rollouts end to end, and their statistics."""

    class Cued(jaxswarm.Learner):
        def explore(self, state, draws, scores, action_mask):
            return scores.argmax(-1)

        def keeps_features(self, env):
            return False

    class Cue(nn.Module):
        @nn.compact
        def __call__(self, memory, state):
            scores = self.param("scale", nn.initializers.ones, ()) * nn.one_hot(state["cue"], 3)
            return memory, scores, scores[..., 0]

    class Shown(type(env)):
        """Its observation is its state."""

        def reset(self, key):
            state, ts = super().reset(key)
            return state, ts.replace(obs=state)

        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(obs=state)

    env, parts = Shown(**vars(env)), {"network": Cue(), "encoder": lambda env, obs: obs}
    learner = Cued.for_task(env, {"num_envs": 24, "rollout_steps": 5} | parts)

    def collect(state, key):
        state, *rest = learner.collect(key, state)
        return state, rest

    keys = jax.random.split(jax.random.key(0), count)
    steps, stats = jax.jit(lambda: jax.lax.scan(collect, learner.init(0, env), keys)[1])()
    steps = jax.tree.map(np.concatenate, jax.device_get(steps))
    return steps.inputs, steps, {name: np.sum(each, 1) for name, each in stats.items()}


@pytest.mark.parametrize("kind", ["cue", "constant"])
@pytest.mark.parametrize("task", [Tagged, Stocked, Scarce])
def test_no_start_is_used_twice_and_each_episode_counts_once(task, kind):
    states, steps, stats = rollouts(task.create(kind))
    tags = states["tag"][states["time"] == 0]
    assert len(np.unique(tags)) == len(tags) > 100
    assert (steps.restarts[:-1] == (states["time"][1:] == 0)).all()
    last_steps = (states["time"] == 2).sum()
    assert stats["score"].tolist() == [3 * last_steps, last_steps]

    resting = states["time"] == 3
    assert stats["learner/resting"][0] == resting.sum()
    assert (steps.valued.any(-1) == ~resting).all()
    assert (steps.stream[resting] == BOOTSTRAPS).all()
    if task is not Scarce:  # Only a time-out rests, for one step.
        assert resting.mean() == (7 / 30 if kind == "constant" else 0)
    if kind == "constant":
        assert resting[1:][states["time"][:-1] == 2].all()


@pytest.mark.parametrize(("kind", "value"), [("constant", 5), ("delayed", 0.8**2)])
def test_values_are_right_when_the_starts_run_out(kind, value):
    _, state, stats = trained(PPO, Scarce.create(kind), normalise_reward=False)
    assert stats["learner/resting"] > 0.5
    np.testing.assert_allclose(first_outputs(state.policy)[1], value, rtol=0.03)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("search", {"max_rounds": 3}),
        ("search", {"density": 0.6}),
        ("search", {"fault_prob": 0.5}),
        ("defense", {"speeds": (500, 600, 700)}),
        ("recharge", {"max_steps": 5}),
        ("recharge", {"drain": 0.1}),
    ],
)
def test_brief_episodes_get_more_starts_and_no_other_kind_of_task(task, settings):
    brief, usual = jaxswarm.make(task, **settings), jaxswarm.make(task)
    assert PPO.for_task(brief).episode_steps <= 6 < PPO.for_task(usual).episode_steps
    assert jax.tree.structure(brief) == jax.tree.structure(usual)


def test_a_world_rests_once_even_if_its_task_claims_to_act_after_the_end():
    class Busy(Tagged):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(acted=ts.acted | True)

    assert rollouts(Busy.create("constant"))[0]["time"][:6, 0].tolist() == [0, 1, 2, 3, 0, 1]


def equations(jaxpr, in_step=False):
    """Those that an accelerator runs, each with whether it is inside a step of the rollout."""
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        if equation.params.get("branches_platforms"):
            yield from equations(inner[-1], in_step)
            continue
        yield equation, in_step
        scope = str(equation.source_info.name_stack).rstrip(")")
        for each in inner:
            yield from equations(each, in_step or scope.endswith("rollout"))


@pytest.mark.parametrize("recipe", ["default", "accelerator"])
@pytest.mark.parametrize("kind", [PPO, DQN])
@pytest.mark.parametrize("task", BUILT_IN)
def test_nothing_in_a_step_depends_on_data_and_no_replay_is_copied(task, kind, recipe):
    env = jaxswarm.make(task)
    learner = kind.for_task(env, recipe=recipe)
    traced, states = update_program(learner, env, num_seeds=2)
    found = list(equations(traced.jaxpr.jaxpr))
    in_step = {equation.primitive.name for equation, inside in found if inside}
    assert "dot_general" in in_step
    assert not in_step & {"while", "cond"}
    names = [equation.primitive.name for equation, _ in found]
    assert names.count("while") + names.count("cond") == (3 if task == "search" else 1)
    assert not traced.jaxpr.effects
    if kind is DQN:
        replay = {leaf.shape for leaf in jax.tree.leaves(states.replay.rows)}
        makers = {e.primitive.name for e, _ in found if replay & {v.aval.shape for v in e.outvars}}
        assert makers - {"while", "jit", "shard_map"} == {"scatter"}
    if recipe == "accelerator":
        assert learner.num_envs >= 2048
        for platform in ("cuda", "tpu"):
            text = traced.lower(lowering_platforms=(platform,)).as_text()
            assert not any(
                w in text for w in ("callback", "stablehlo.send", "barrier", "infeed", "outfeed")
            )


@pytest.mark.parametrize("task", ["navigation", "search"])
def test_generated_maps_are_drawn_outside_the_steps(task):
    env = jaxswarm.make(task, map="mixed", grid_size=8)
    found = list(equations(update_program(PPO.for_task(env), env)[0].jaxpr.jaxpr))
    in_step = {equation.primitive.name for equation, inside in found if inside}
    assert "dot_general" in in_step and not in_step & {"while", "cond"}


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_precision_holds_in_every_product_of_both_passes(precision):
    env = jaxswarm.make("search", num_drones=1, grid_size=16)
    network = {"gru_width": 8, "precision": precision}
    learner = PPO.for_task(env, {"network": network}, "published_small")
    program = jax.make_jaxpr(learner.update)(jax.eval_shape(learner.init, np.uint32(0), env))
    kinds = ("dot_general", "conv_general_dilated")
    products = [e for e, _ in equations(program.jaxpr) if e.primitive.name in kinds]
    if precision == "float32":
        assert {e.params["precision"] for e in products} == {(jax.lax.Precision.HIGHEST,) * 2}
    for part in ("GRUCell", "conv_general", "Network._scores"):
        own = [e for e in products if part in f"{e.source_info.name_stack} {e.primitive}"]
        assert len(own) >= 4  # Acting, and then the forward pass and both of its gradients.
        assert {str(v.aval.dtype) for e in own for v in e.invars} == {precision}


def test_a_task_may_draw_anything_even_under_online_ppo():
    class Counting(Probe):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(potential=jnp.float32(jax.random.poisson(key, 9.0, (2,))))

    env = Counting.create()
    policy = jaxswarm.load_policy("online_ppo", env, total_steps=32, num_envs=8, rollout_steps=4)
    assert jaxswarm.evaluate(env, policy, jax.random.key(0), 1)["length"] == 3
