"""A user's own network, encoder, optimizer, learner and task, through public names."""

import json
import sys
from typing import ClassVar, Literal

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pytest
from probes import Probe
from running import python, refusal, weights

import jaxswarm
from jaxswarm import registry
from jaxswarm.commands import arguments, report, training
from jaxswarm.runs import logs

SMALL = {"num_envs": 16, "rollout_steps": 4, "episodes": 50, "num_evaluations": 0}
MODULE = """
import flax.linen as nn, jax, jax.numpy as jnp, jaxswarm

@jaxswarm.register
class Linear(nn.Module):
    num_actions: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, memory, features):
        scores = self.gain * nn.Dense(self.num_actions)(features.vector)
        return memory, scores, scores[..., 0]

class State(jaxswarm.LearnerState):
    paid: jax.Array  # [time, env]
    spare_key: jax.Array

@jaxswarm.register
class Reinforce(jaxswarm.Learner):
    rollout_steps = 4
    learning_rate = 0.05
    baseline: float = 0.5
    average: bool = True

    def init(self, seed, env):
        paid = jnp.zeros((self.rollout_steps, self.num_envs))
        return State(**vars(super().init(seed, env)), paid=paid, spare_key=jax.random.key(seed))

    def update(self, state):
        state, rollout, stats = self.collect(state.key, state)

        def loss(policy, rollout):
            logits = jaxswarm.mask_scores(rollout.outputs(policy)[0], rollout.action_mask)
            chosen = (nn.log_softmax(logits) * nn.one_hot(rollout.action, 3)).sum(-1)
            gain = chosen * (rollout.reward - self.baseline)
            return -jaxswarm.masked_mean(gain, rollout.acted), {}

        if self.average:
            state, _ = self.descend(state, loss, rollout)
        else:
            moved = jax.tree.map(lambda x: x + jax.random.uniform(state.key), state.policy.params)
            state = state.replace(policy=state.policy.replace(params=moved))
        return state.replace(paid=state.paid + rollout.reward.sum(-1)), stats | {"paid": state.paid}
"""


@pytest.fixture(autouse=True)
def forget_parts():
    before = {kind: dict(table) for kind, table in registry.REGISTERED.items()}
    yield
    for kind, table in registry.REGISTERED.items():
        table.clear()
        table.update(before[kind])


class Remembering(nn.Module):
    """Its memory is a dictionary that does not start at zero."""

    num_actions: int
    width: int = 8
    activation: object = nn.tanh

    def initial_memory(self, features):
        return {"trace": jnp.ones((len(features["seen"]), self.width))}

    @nn.compact
    def __call__(self, memory, features):
        trace = memory["trace"] + self.activation(nn.Dense(self.width)(features["seen"]))
        return {"trace": trace}, nn.Dense(self.num_actions)(trace), nn.Dense(1)(trace)[..., 0]


def as_dictionary(env, obs):
    return {"seen": obs}


@pytest.mark.slow
def test_values_train_load_and_resume_and_another_process_is_told_what_it_lacks(tmp_path):
    env, optimizer = jaxswarm.make("probe", kind="memory"), optax.adamw(0.02)
    parts = {"network": Remembering(3, width=6), "encoder": as_dictionary, "optimizer": optimizer}
    run = jaxswarm.train(env, "ppo", out=tmp_path, total_steps=2e4, num_seeds=2, **parts, **SMALL)
    assert run.report.results["ppo, over 2 seeds"]["score"].mean == 1
    saved = json.loads((tmp_path / "config.json").read_text())["options"]["network"]
    assert saved == {
        "encoder": "as_dictionary",
        "body": "Remembering",
        "temperature": 0,
        "width": 6,
    }
    chex.assert_trees_all_equal(jaxswarm.load_policy(run, env), run.policies[0])

    for kind in ("network", "encoder", "optimizer"):
        registry.REGISTERED[kind].clear()
    registry.REGISTERED["network"]["dense"] = jaxswarm.networks.network.DenseNetwork
    with pytest.raises(jaxswarm.InputError, match=r"'Remembering'.*--import MODULE"):
        jaxswarm.load_policy(tmp_path, env)
    report.main([str(tmp_path), "--out", str(tmp_path / "compared.png")])
    jaxswarm.register(Remembering), jaxswarm.register(as_dictionary)
    jaxswarm.load_policy(tmp_path, env)
    with pytest.raises(jaxswarm.InputError, match="unknown optimizer"):
        jaxswarm.resume(tmp_path, 21_000)
    jaxswarm.resume(tmp_path, 21_000, optimizer=optimizer)
    assert logs.read(tmp_path, "train")[-1]["steps"] >= 21_000


def test_the_optimizer_is_the_users_and_adams_options_are_refused():
    env = Probe.create()
    learner = jaxswarm.PPO.for_task(env, {"optimizer": optax.sgd(0.0), "num_envs": 8})
    state = jax.jit(learner.init)(0, env)
    chex.assert_trees_all_equal(jax.jit(learner.update)(state)[0].policy, state.policy)
    with pytest.raises(jaxswarm.InputError, match="learning_rate is Adam's"):
        jaxswarm.PPO.for_task(env, {"optimizer": optax.sgd(0.1), "learning_rate": 0.1})


def test_parts_that_look_alike_are_never_taken_for_each_other():
    def scaled(factor):
        def encode(env, obs):
            return {"seen": factor * obs}

        return encode

    env, variants = Probe.create(), [(nn.relu, scaled(1)), (nn.gelu, scaled(2))]
    options = [{"network": Remembering(3, 4, act), "encoder": encode} for act, encode in variants]
    saved = [json.dumps(jaxswarm.PPO.for_task(env, each).to_document()) for each in options]
    for text, (activation, encoder) in zip(saved, variants, strict=True):
        network = jaxswarm.PPO.for_task(env, json.loads(text)).network
        assert network.encoder_on(env) is encoder
        assert (network.build(env).activation, network.build(env).width) == (activation, 4)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda memory, x: (x, x[..., 0]), r"must return \(memory, scores, value\)"),
        (lambda memory, x: (memory, x[..., :2], x[..., 0]), r"scores \[agent, action\], \(2, 3\)"),
        (lambda memory, x: (memory, x, x[..., :1]), r"a value \[agent\], \(2,\), not \(2, 1\)"),
        (lambda memory, x: (x, x, x[..., 0]), "initial_memory"),
        (lambda memory, x: (memory, nn.BatchNorm(False)(x), x[..., 0]), "use LayerNorm"),
    ],
)
def test_a_network_that_breaks_the_protocol_is_told_how(outputs, message):
    class Wrong(nn.Module):
        @nn.compact
        def __call__(self, memory, features):
            return outputs(memory, nn.Dense(3)(features.vector))

    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.PPO.for_task(Probe.create(), {"network": Wrong()})


def test_a_variant_keeps_the_recipe_less_what_it_declares_and_runs_under_the_users_jit():
    class Contrary(jaxswarm.PPO):
        num_envs = 16
        sign: float = -1.0

        def policy_loss(self, ratio, advantage, clip):
            return super().policy_loss(ratio, self.sign * advantage, clip)

    tuned = Contrary.for_task(jaxswarm.make("search"))
    assert (tuned.num_envs, tuned.rollout_steps, tuned.network.encoder) == (16, 16, "egocentric")
    env = Probe.create()
    learner = Contrary.for_task(env, {"rollout_steps": 6, "learning_rate": 0.002})

    def score(sign):
        own = learner.replace(sign=sign)
        stats = jax.lax.scan(lambda state, _: own.update(state), own.init(0, env), length=20)[1]
        return stats["score"].mean[-1]

    low, high = jax.jit(jax.vmap(score))(jnp.array([-1.0, 1.0]))
    assert low < 0.5 and high > 2.5


def test_networks_can_be_swept():
    over = {"network": [Remembering(3, 2), Remembering(3, 4)]}
    plan = jaxswarm.runs.tuning.Plan.resolve(
        "ppo", Probe.create(), None, {"encoder": as_dictionary}, over
    )
    assert list(plan.configs) == [f"network.body=Remembering network.width={n}" for n in (2, 4)]


@pytest.mark.slow
def test_the_commands_import_a_learner_that_gets_devices_sweeps_and_resume(tmp_path):
    (module := tmp_path / "mine.py").write_text(MODULE)
    options = "--env probe --learner Reinforce --network Linear --network.gain 2 --num-envs 16"
    options += " --schedule-steps 6400 --episodes 50 --num-evaluations 0"

    def command(*argv, module=module, name="ppo"):
        program = "from jaxswarm.commands import console; console.main(sys.argv[1:])"
        process = python(program, name, *(["--import", module] if module else []), *argv)
        said = process.communicate()[1]
        return process.returncode, said

    whole, parts = tmp_path / "whole", tmp_path / "parts"
    code, said = command(*options.split(), "--total-steps", 3200, "--out", parts)
    assert not code and "2 × cpu" in said, said
    assert "--import MODULE" in command("--resume", parts, module=None)[1]
    assert not command("--resume", parts, "--total-steps", 6400, name="dqn")[0]
    assert not command("--config", parts, "--sweep.baseline", 0.5, 0.4, "--out", whole)[0]
    saved = [weights(run / "checkpoints" / "latest.npz") for run in (parts, whole / "run_0")]
    chex.assert_trees_all_close(*saved, rtol=1e-6)
    assert saved[0]["paid"].shape == (1, 4, 16)
    assert (
        json.loads((parts / "results.json").read_text())["policies"]["Reinforce"]["score"]["mean"]
        == 3
    )
    assert logs.read(parts, "train")[-1]["learner/paid"] > 0
    said = command(*options.split(), "--average", "false", "--out", tmp_path / "wrong")[1]
    assert "gives each device other weights" in said


def test_a_module_that_is_not_there_is_named(capsys):
    assert "finds no module" in refusal(capsys, training.main, "ppo", ["--import", "no.such"])


class Walk(jaxswarm.Env):
    """Each agent walks to the end of a line."""

    length: int = 3
    num_walkers: int = jaxswarm.static(default=2)

    num_actions = 2
    metrics: ClassVar = {"moves": jaxswarm.Metric(lower_is_better=True)}

    @property
    def num_agents(self):
        return self.num_walkers

    def initial_state(self, key):
        return {"place": jnp.zeros(self.num_agents, int), "time": jnp.int32(0)}

    def transition(self, key, state, action):
        return {"place": state["place"] + action, "time": state["time"] + 1}, action - 1

    def ending(self, state):
        return (state["place"] >= self.length).all(), state["time"] >= 8

    def observe(self, state):
        return state["place"][:, None] / self.length

    def measure(self, state):
        return {"moves": state["time"]}


def test_a_task_needs_only_its_rules(tmp_path):
    jaxswarm.register(Walk)
    env = jaxswarm.make("Walk", length="4")
    assert env.settings() == {"length": 4, "num_walkers": 2}
    jaxswarm.check_contract(env, max_steps=8)
    rows = jaxswarm.train(env, out=tmp_path, total_steps=8000, **SMALL).report.results
    assert rows["ppo"]["moves"].mean == 4 < rows["random"]["moves"].mean
    with pytest.raises(jaxswarm.InputError, match="length must be a whole number"):
        jaxswarm.make("Walk", length=2.5)

    class Drifting(Walk):
        def transition(self, key, state, action):
            return state | {"place": state["place"] + 0.5}, 0

    with pytest.raises(jaxswarm.InputError, match=r"place is float32\[2\], but must be int32"):
        Drifting.create().reset(jax.random.key(0))


def test_fields_that_are_choices_or_optional_are_read_by_their_type():
    class Typed(Walk):
        noise: Literal["none", "gauss"] = jaxswarm.static(default="none")
        penalty: bool | None = jaxswarm.static(default=None)
        gust: float | None = 0.5
        wind: OnlyImportedForTyping = 0.1  # noqa: F821

    assert Typed.create().settings()["noise"] == "none"
    assert Typed.create(penalty="false").penalty is False
    assert Typed.create(gust="none").gust is None
    for bad, message in [({"noise": "zz"}, "gauss"), ({"gust": "0,01"}, "gust")]:
        with pytest.raises(jaxswarm.InputError, match=message):
            Typed.create(**bad)


def test_one_controller_is_paid_the_mean_of_its_agents_rewards():
    class Led(Walk):
        centralised = True

        def transition(self, key, state, action):
            return state, jnp.array([-1.0, -4.0])

    env, key = Led.create(), jax.random.key(0)
    assert env.step(key, env.reset(key)[0], jnp.zeros(2, int))[1].reward.tolist() == [-2.5, -2.5]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"ending": lambda self, state: False}, "must return \\(terminated, truncated\\)"),
        ({"ending": lambda self, state: (jnp.zeros(2), False)}, "one flag for the whole team"),
        ({"measure": lambda self, state: {}}, "measure gives no moves"),
        ({"observe": lambda self, state: jnp.zeros(2)}, "observe must return one array"),
        ({"__annotations__": {"kind": str}, "kind": "x"}, "must declare it `static`"),
    ],
)
def test_a_slip_in_a_task_is_named(members, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.PPO.for_task(type("Slipped", (Walk,), members).create())


def test_a_task_that_extends_ours_gets_its_policies():
    class Costly(type(jaxswarm.make("recharge"))):
        name = "costly"

    assert jaxswarm.load_policy("pretrained", Costly.create()).env.name == "costly"


def test_import_takes_the_file_that_is_named_or_none(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "json.py").touch()
    with pytest.raises(jaxswarm.InputError, match="another module is named json"):
        arguments.import_modules([str(tmp_path / "json.py")])
    with pytest.raises(jaxswarm.InputError, match="finds no module or file"):
        arguments.import_modules([str(tmp_path / "absent" / "probes.py")])
