import json
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import Probe
from scipy import stats

import jaxswarm
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.evaluation import episodes as evaluator
from jaxswarm.evaluation import intervals
from jaxswarm.evaluation.episodes import BLOCK
from jaxswarm.evaluation.report import Report

KEY = jax.random.key(0)


class Uneven(Probe):
    """Half of the episodes last 1 step and half 99. Only the short ones have a score."""

    metrics: ClassVar = {
        "short": jaxswarm.Metric(binary=True),
        "score": jaxswarm.Metric(defined_by="short"),
        "length": jaxswarm.Metric(),
    }

    def _report(self, state, reward, acted):
        ts, short = super()._report(state, reward, acted), state["cue"][0] == 0
        return ts.replace(
            terminated=state["time"] >= jnp.where(short, 1, 99),
            metrics=ts.metrics | {"short": jnp.float32(short)},
        )


class Constant:
    """Not a `Policy` subclass, and not a pytree."""

    def __init__(self, action):
        self.action = action

    def init(self, key):
        return None

    def act(self, key, memory, obs, action_mask):
        return memory, jnp.full(2, self.action)


UNEVEN = Uneven.create("cue", length=99)


def test_long_episodes_count_as_much_as_short_ones():
    episodes = jaxswarm.evaluate(UNEVEN, RandomPolicy(), KEY, 2000)
    assert set(episodes["length"]) == {1, 99}
    assert episodes["length"].mean() == pytest.approx(50, abs=3.5)
    assert_array_equal(np.isnan(episodes["score"]), episodes["length"] == 99)


def test_instances_depend_on_neither_policy_nor_count_nor_batch():
    many = jaxswarm.evaluate(UNEVEN, RandomPolicy(), KEY, BLOCK + 300)
    few = jaxswarm.evaluate(UNEVEN, RandomPolicy(), KEY, 50, batch_size=7)
    other = jaxswarm.evaluate(UNEVEN, Constant(0), KEY, 50)
    assert_array_equal(few["score"], many["score"][:50])
    assert_array_equal(other["length"], few["length"])
    assert set(many["length"][BLOCK:]) == {1, 99}
    assert (many["length"][BLOCK:] != many["length"][:300]).any()


def test_a_plain_object_is_evaluated_as_it_is_now():
    policy, env = Constant(0), Probe.create()
    first = jaxswarm.evaluate(env, policy, KEY, 20)["score"]
    policy.action = 1
    assert_array_equal(first + jaxswarm.evaluate(env, policy, KEY, 20)["score"], 3)


def test_intervals_agree_with_scipy():
    share = intervals.wilson(np.arange(500) < 488)
    assert (share.low, share.high) == pytest.approx(
        stats.binomtest(488, 500).proportion_ci(method="wilson")
    )
    values = np.random.default_rng(0).exponential(size=400)
    mean, expected = intervals.bootstrap(values), stats.bootstrap([values], np.mean, rng=0)
    assert (mean.low, mean.high) == pytest.approx(expected.confidence_interval, abs=0.015)
    few = intervals.student(values[:5])
    assert (few.low, few.high) == pytest.approx(
        stats.ttest_1samp(values[:5], 0).confidence_interval()
    )


def test_an_undefined_metric_is_null_and_a_name_stays_text(capsys):
    episodes = {"short": np.zeros(3), "score": np.full(3, np.nan), "length": np.full(3, 99.0)}
    report = Report(UNEVEN, 3, 0, {"[red]run[/x]": intervals.summarise(UNEVEN, episodes)})
    score = json.loads(report.to_json())["policies"]["[red]run[/x]"]["score"]
    assert score == {"mean": None, "low": None, "high": None, "count": 0}
    report.print()
    assert "[red]run[/x]" in capsys.readouterr().out


def test_a_policy_reads_the_task_that_it_is_evaluated_on():
    class Scaled(jaxswarm.Policy):
        env: Probe

        def act(self, key, memory, obs, action_mask):
            return memory, jnp.where(self.env.scale == 2, obs[:, :2].argmax(-1), 0)

    policy = Scaled(Probe.create(scale=1))
    assert_array_equal(jaxswarm.evaluate(Probe.create(scale=2), policy, KEY, 9)["score"], 6)
    with pytest.raises(jaxswarm.InputError, match="is for probe"):
        jaxswarm.evaluate(jaxswarm.make("navigation"), policy, KEY)


class Counter(jaxswarm.Policy):
    def init(self, key):
        return jax.numpy.float32(0)

    def act(self, key, memory, obs, action_mask):
        return memory + 1, jax.random.randint(key, (len(action_mask),), 0, 8) * action_mask[:, 1]

    def metrics(self, memory):
        return {"decisions": memory}


def test_an_accelerator_plays_all_at_once_or_what_fits_and_gets_the_same(monkeypatch):
    env, key, sizes = jaxswarm.make("navigation", num_drones=2), jax.random.key(0), []
    expected = jaxswarm.evaluate(env, Counter(), key, 3000)
    np.testing.assert_array_equal(expected["decisions"], expected["length"])

    def play_block(*arguments, play=evaluator._play_block):
        sizes.append(arguments[-1])
        if sizes[-1] > room:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return play(*arguments)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(evaluator, "_play_block", play_block)
    for room in (4096, 1000):  # noqa: B007
        for name, values in jaxswarm.evaluate(env, Counter(), key, 3000).items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-5)
    assert sizes == [3000, 3000, 375]


@pytest.mark.parametrize(("between_seeds", "between_episodes"), [(0, 2), (0.2, 0), (0.2, 0.5)])
def test_the_interval_over_seeds_covers_both_errors(between_seeds, between_episodes):
    rng, env = np.random.default_rng(0), jaxswarm.make("search")
    true_share = stats.norm.cdf(0.2 / np.hypot(np.hypot(between_seeds, between_episodes), 0.3))
    covered = []
    for _ in range(400):
        merit = 0.2 + between_seeds * rng.normal(size=(5, 1)) + 0.3 * rng.normal(size=(5, 200))
        merit += between_episodes * rng.normal(size=200)
        episodes = {"success": (merit > 0).astype(float), "episode_return": merit}
        found = intervals.summarise(env, episodes).values()
        covered.append(
            [x.low <= true <= x.high for x, true in zip(found, (true_share, 0.2), strict=True)]
        )
    assert (np.mean(covered, 0) > 0.9).all(), np.mean(covered, 0)


def test_equal_seeds_keep_the_episodes_interval_and_none_leaves_a_metrics_range():
    env, success = jaxswarm.make("search"), np.tile(np.arange(200) < 180, (5, 1)).astype(float)
    spl = np.array([[1.0] * 9, [0.5] * 9])
    found = intervals.summarise(env, {"success": success, "spl": spl})
    alone = intervals.wilson(success[0])
    assert (found["success"].low, found["success"].high) == pytest.approx((alone.low, alone.high))
    assert (found["spl"].low, found["spl"].high) == (0, 1)
    paired = intervals.differences(env, {"spl": spl}, {"spl": np.full(9, 0.75)})["spl"]
    assert (paired.low, paired.mean, paired.high) == (-1, 0, 1)


@pytest.mark.parametrize(
    ("name", "made_for", "used_on"),
    [
        ("pretrained", ("navigation", {"num_drones": 2}), ("navigation", {})),
        ("pretrained", ("defense", {}), ("defense", {"observation": "published"})),
        ("pretrained", ("defense", {"observation": "published"}), ("defense", {})),
        ("pretrained", ("recharge", {}), ("recharge", {"num_dims": 3})),
        ("frontier", ("search", {}), ("navigation", {})),
        ("idle", ("recharge", {}), ("search", {})),
    ],
)
def test_a_policy_is_refused_on_a_task_that_it_cannot_serve(name, made_for, used_on):
    first, second = (jaxswarm.make(task, **settings) for task, settings in (made_for, used_on))
    policy = jaxswarm.load_policy(name, first)
    for use in (jaxswarm.evaluate, jaxswarm.viewing.watch):
        with pytest.raises(jaxswarm.InputError, match=r"cannot serve|is for"):
            use(second, policy, KEY)
