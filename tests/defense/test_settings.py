import jax
import numpy as np
import pytest

import jaxswarm
from jaxswarm.testing import check_contract

FAR = [(-1000, 1000)] * 3
EXTREMES = {
    "least": {
        "observation": "published",
        "num_drones": 1,
        "zones": [(0, 0, 0.01, 0.01)],
        "effectors": [(0, 0, 0)],
        **{f"{name}_probs": 1 for name in ("speed", "payload", "body")},
        **{f"{name}_reports": [[1]] for name in ("payload", "body")},
        **{f"{name}_box": [(0, 0)] * 3 for name in ("start", "via", "stray")},
        "speeds": 1,
        "payload_costs": 0.01,
        "body_noise": 0.01,
    },
    "most": {
        "num_drones": (1, 9),
        "num_slots": 11,
        "zones": [(1000, -1000, 0.01, 1000), (0, 0, 500, 0.01)],
        "effectors": [(1000, 1000, 1000), (-1000, 0, -1000)],
        **{f"{name}_box": FAR for name in ("start", "via", "stray")},
        "speeds": (500, 1000, 1000),
        "payload_costs": (0.01, 1, 1000),
        "payload_probs": (0, 0, 1),
        "payload_reports": np.eye(3),
        "body_noise": (0.01, 10, 10),
        "body_probs": (0.5, 0.5, 0),
        "body_reports": np.eye(3),
    },
}


@pytest.mark.parametrize("name", EXTREMES)
def test_the_contract_holds_at_extreme_settings(name):
    check_contract(jaxswarm.make("defense", **EXTREMES[name]), max_steps=150, num_envs=8)


def test_settings_may_come_as_text():
    env = jaxswarm.make("defense", num_drones="8, 12", speeds="15", speed_probs=["1"])
    assert (env.num_slots, env.num_actions, env.settings()["speeds"]) == (12, 13, [15])


def test_a_range_of_sizes_is_drawn_per_episode_and_shared_among_the_zones():
    env = jaxswarm.make("defense", num_drones=(3, 9))
    state, ts = jax.device_get(jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 64)))
    assert set(state.swarm.size) == set(range(3, 10))
    for size, zone, mask in zip(state.swarm.size, state.swarm.zone, ts.action_mask, strict=True):
        assert np.bincount(zone[:size], minlength=4)[:3].tolist() == [size // 4] * 3
        assert mask.tolist() == [[True] * size + [False] * (9 - size) + [True]] * 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"observation": "publish"}, "Did you mean 'published'"),
        ({"num_drones": 0}, "num_drones must be between 1 and"),
        ({"num_drones": (9, 3)}, "num_drones must be one value or"),
        ({"num_slots": 49}, "num_slots must be between 50 and"),
        ({"zones": []}, "zones must be a list of 1 to 16 lists of 4 numbers"),
        ({"zones": [(0, 0, 1, 1), (0, 0, 1)]}, "zones must be a list"),
        ({"zones": [(0, 0, 0, 1)]}, "radius and value must be between"),
        ({"effectors": 4}, "effectors must be a list"),
        ({"effectors": [(0, 0, 0)] * 17}, "effectors must be a list"),
        ({"speeds": (10, "fast", 30)}, "speeds must be a number"),
        ({"speeds": (10, 20)}, "speed_probs must be a list of 2 numbers"),
        ({"body_noise": (0.1, 0.2, float("nan"))}, "body_noise must be between"),
        ({"body_probs": (0.5, 0.4, 0.3)}, "body_probs must sum to 1"),
        ({"payload_reports": np.ones((3, 3))}, "sum to 1 in each row"),
        ({"via_box": [(1, 0)] * 3}, "via_box must give"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(jaxswarm.InputError, match=message):
        jaxswarm.make("defense", **settings)
