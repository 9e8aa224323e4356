"""The recipes of `navigation`: for any scenario or map, and for the benchmark."""

from typing import Any

# Nothing that it reads names a place, so what it learns holds on any map.
ROUTES = {
    "encoder": "routes",
    "body": "sets",
    "entity_widths": (16,),
    "shared_widths": (16,),
    "policy_widths": (),
    "value_widths": (32,),
}
# The benchmark's drones keep meeting at the same places, so there it pays to learn lanes by heart.
LANES = {
    "encoder": "egocentric",
    "shared_widths": (64, 64),
    "policy_widths": (),
    "value_widths": (),
}

_PPO: dict[str, Any] = {
    "total_steps": 500_000,
    "num_envs": 128,
    "rollout_steps": 16,
    "num_epochs": 1,
    "num_minibatches": 8,
    "learning_rate": 0.015,
    "gae_lambda": 0.68,
    "reward": {"luck": -1.0},
    "entropy_weight": 0.01,
    "final_entropy_weight": 0,
    # Drones start out on their routes. From random flight, a team may learn to shun every door.
    "network": ROUTES | {"prior_weight": 5},
}
_PPO_3D = {"total_steps": 2_000_000}  # With 26 ways to slip, each near miss is seldom met.
_PPO_WIDE: dict[str, Any] = {"total_steps": 3_000_000, "num_envs": 2048, "rollout_steps": 8}
_PPO_LANES = _PPO | {
    "num_envs": 512,
    "learning_rate": 4e-3,
    "reward": {"luck": -0.7},
    "entropy_weight": 0.1,  # Lanes are settled early and for good, so keep the choice open.
    "network": LANES,
}
_PPO_LANES_WIDE = _PPO_WIDE | {"total_steps": 5_000_000, "learning_rate": 8e-3}
# Of `online_ppo`, which trains this long before each decision.
_ONLINE = _PPO | {
    "num_envs": 64,
    "rollout_steps": 8,
    "num_minibatches": 2,
    "learning_rate": 0.035,
    "gae_lambda": 0.65,
    "entropy_weight": 0.03,
    "reward": {"luck": -0.5, "potential": 1.4},
    "network": ROUTES | {"entity_widths": (), "value_widths": ()},
}

_DQN: dict[str, Any] = {
    "total_steps": 300_000,
    "num_envs": 128,
    "rollout_steps": 4,
    "gradient_steps": 4,
    "batch_size": 128,
    "replay_size": 50_000,
    "replay_features": True,  # An observation may hold its episode's map and routes.
    "n_step": 1,
    "learning_rate": 0.01,
    "max_grad_norm": 10,
    "target_rate": 0.05,
    "epsilon": 0.2,  # More would crash a large team within a few steps.
    "final_epsilon": 0.02,
    "network": ROUTES,
}
_DQN_WIDE = {
    "total_steps": 2_400_000,
    "num_envs": 2048,
    "gradient_steps": 16,
    "batch_size": 1024,
    "replay_size": 200_000,
    "learning_starts": 16_000,
    "target_rate": 0.1,
}
_DQN_LANES = _DQN | {
    "gradient_steps": 5,
    "batch_size": 256,
    "replay_size": 750_000,
    "replay_features": False,
    "learning_rate": 2e-3,
    "huber_delta": 100,  # A loss that discounts the rare crashes would fly too close.
    "target_rate": 0.07,
    "epsilon": 0.5,
    "final_epsilon": 0.04,
    "network": LANES,
}
_DQN_LANES_WIDE = _DQN_WIDE | {"replay_size": 750_000, "learning_rate": 4e-3, "target_rate": 0.15}
# A score for each joint action, as published.
_JOINT = {"network": LANES | {"joint_actions": True, "policy_widths": (64,)}}


def recipes(env: Any) -> dict[str, dict[str, Any]]:
    return {"ppo": _ppo(env.scenario), "dqn": _dqn(env.scenario)}


def _ppo(scenario: Any) -> dict[str, Any]:
    default, wide = _PPO | (_PPO_3D if scenario.change_altitude else {}), _PPO_WIDE
    if scenario.is_benchmark():
        default = _PPO_LANES | {"total_steps": 1_000_000 * scenario.num_drones}
        wide = _PPO_LANES_WIDE
    online = _ONLINE | {"total_steps": 4096 * min(max(scenario.num_drones, 2), 32)}
    return {"default": default, "accelerator": default | wide, "online": online}


def _dqn(scenario: Any) -> dict[str, Any]:
    # Q-values of order 1, whatever the scenario's rewards.
    rewards = scenario.step_cost, scenario.collision_penalty, scenario.goal_reward
    unit = 2 / (max(abs(float(reward)) for reward in rewards) or 1)
    reward = {"reward": {"task": unit, "potential": unit, "luck": -unit}}
    lanes = _DQN_LANES | reward | {"total_steps": 500_000 * min(scenario.num_drones, 4)}
    default, wide = _DQN | reward, _DQN_WIDE
    if scenario.is_benchmark():
        default, wide = lanes, _DQN_LANES_WIDE
    return {"default": default, "accelerator": default | wide, "joint": lanes | _JOINT}
