"""The shipped policies keep their scores, so that a change to a task cannot spoil one unseen."""

import jax
import pytest

import jaxswarm
from jaxswarm import pretrained
from jaxswarm.runs import files

# Each bound leaves three or four standard errors of these few episodes.
FLOORS = [
    ("search", {}, 256, {"success": (0.98, 1), "spl": (0.81, 1)}),
    ("search", {"density": 0.3}, 256, {"success": (0.96, 1)}),
    ("search", {"fault_prob": 0.003}, 512, {"success": (0.945, 1)}),
    ("search", {"fault_prob": 0.01}, 768, {"success": (0.78, 1)}),
    ("search", {"num_drones": 1}, 512, {"success": (0.85, 1)}),
    ("navigation", {"num_drones": 1}, 4096, {"discounted_return": (71.0, 73)}),
    ("navigation", {"num_drones": 2}, 4096, {"discounted_return": (139.2, 143)}),
    ("navigation", {"num_drones": 3}, 4096, {"discounted_return": (204.5, 211)}),
    ("navigation", {}, 4096, {"discounted_return": (262, 273)}),
    ("navigation", {"map": "mixed", "grid_size": 16}, 256, {"success": (0.96, 1)}),
    ("defense", {"observation": "published"}, 64, {"damage": (0, 16)}),
    ("defense", {}, 64, {"damage": (0, 22)}),
    ("recharge", {}, 256, {"client_survival": (0.92, 1)}),
    ("recharge", {"num_chargers": 4, "num_clients": 12}, 32, {"client_survival": (0.95, 1)}),
    ("recharge", {"num_chargers": 1, "num_clients": 1}, 64, {"client_survival": (0.98, 1)}),
]


@pytest.mark.parametrize(
    ("task", "settings", "num_episodes", "bounds"),
    [pytest.param(*case, marks=[pytest.mark.slow] if case[1] else []) for case in FLOORS],
)
def test_a_policy_is_above_its_floor(task, settings, num_episodes, bounds, optimised):
    env = jaxswarm.make(task, **settings)
    policy = jaxswarm.load_policy("pretrained", env)
    episodes = jaxswarm.evaluate(env, policy, jax.random.key(7), num_episodes)
    for metric, (low, high) in bounds.items():
        assert low <= episodes[metric].mean() <= high, metric


def test_every_file_is_small_scored_above_and_tells_how_it_was_made():
    paths = set(pretrained.FOLDER.glob("*.npz"))
    assert paths == {pretrained.file_for(jaxswarm.make(t, **own)) for t, own, _, _ in FLOORS}
    sizes = [path.stat().st_size for path in paths]
    assert max(sizes) <= 2e6
    assert sum(sizes) <= 10e6
    for header in map(files.load_header, paths):
        assert header["command"].startswith("python -m train.")
        assert len(header["commit"]) == 40
        assert header["hardware"]
        assert (header["seed"], header["steps"] > 0) == (0, True)


def test_a_specialist_is_refused_on_another_scenario_which_gets_the_generalist():
    env = jaxswarm.make("navigation", num_drones=2)
    scenario = env.settings()["scenario"]
    moved = scenario | {"goal_positions": scenario["goal_positions"][::-1]}
    other = jaxswarm.make("navigation", scenario=moved)
    assert pretrained.file_for(other).name == "navigation.npz"
    with pytest.raises(jaxswarm.InputError, match="only the scenario that it was trained on"):
        jaxswarm.evaluate(other, jaxswarm.load_policy("pretrained", env), jax.random.key(0), 1)
    with pytest.raises(jaxswarm.InputError, match="only the scenario that it was trained on"):
        jaxswarm.load_policy(pretrained.file_for(env), other)
