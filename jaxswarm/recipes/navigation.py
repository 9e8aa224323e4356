"""The recipes of `navigation`, tuned on the benchmark and scaled to other scenarios."""

from typing import Any

import numpy as np

MAX_EFFORT = 32
MIN_WIDE_EFFORT = 4  # With thousands of worlds, a shorter run would have too few updates.
NETWORK = {
    "encoder": "egocentric",
    "shared_widths": (64, 64),
    "policy_widths": (),
    "value_widths": (),
}


def _effort(scenario: Any) -> int:
    """A run's length, in runs of one drone on the benchmark, whose route is 9 steps long."""
    ends = (np.asarray(scenario.start_cells), np.asarray(scenario.goal_cells))
    starts, goals = (np.array(np.unravel_index(cells, scenario.clearance.shape)) for cells in ends)
    routes = int(np.abs(goals - starts).max(0).sum()) / 9
    return min(max(round(routes), 1) * (2 if scenario.change_altitude else 1), MAX_EFFORT)


def _ppo(scenario: Any) -> dict[str, dict[str, Any]]:
    default = {
        "total_steps": 1_000_000 * _effort(scenario),
        "num_envs": 512,
        "rollout_steps": 16,
        "num_epochs": 1,
        "num_minibatches": 8,
        "learning_rate": 4e-3,
        # Lanes are settled early and for good: keep the noise low and the choice open.
        "gae_lambda": 0.68,
        "reward": {"luck": -0.7},
        "entropy_weight": 0.1,
        "final_entropy_weight": 0,
        "network": NETWORK,
    }
    # Of `online_ppo`, which trains this long before each decision.
    online = {
        "total_steps": 4096 * max(_effort(scenario), 2),
        "num_envs": 64,
        "rollout_steps": 8,
        "num_minibatches": 2,
        "learning_rate": 0.035,
        "gae_lambda": 0.65,
        "entropy_weight": 0.03,
        "reward": {"luck": -0.5, "potential": 1.4},
        "network": NETWORK
        | {"encoder": "moves", "body": "sets", "entity_widths": (), "shared_widths": (16,)},
    }
    accelerator = {
        "total_steps": 1_250_000 * max(_effort(scenario), MIN_WIDE_EFFORT),
        "num_envs": 2048,
        "rollout_steps": 8,
        "learning_rate": 8e-3,
    }
    return {"default": default, "accelerator": default | accelerator, "online": default | online}


def _dqn(scenario: Any) -> dict[str, dict[str, Any]]:
    # Q-values of order 1, whatever the scenario's rewards.
    rewards = scenario.step_cost, scenario.collision_penalty, scenario.goal_reward
    unit = 2 / (max(abs(float(reward)) for reward in rewards) or 1)
    default = {
        "total_steps": 500_000 * _effort(scenario),
        "num_envs": 128,
        "rollout_steps": 4,
        "gradient_steps": 5,
        "batch_size": 256,
        "replay_size": 750_000,
        "n_step": 1,
        "learning_rate": 2e-3,
        # Crashes are rare and large: a loss that discounts outliers would fly too close.
        "huber_delta": 100,
        "max_grad_norm": 10,
        "target_rate": 0.07,
        "epsilon": 0.5,
        "epsilon_share": 0.2,
        "final_epsilon": 0.04,
        "reward": {"task": unit, "potential": unit, "luck": -unit},
        "network": NETWORK,
    }
    joint = {"network": NETWORK | {"joint_actions": True, "policy_widths": (64,)}}
    accelerator = {
        "total_steps": 600_000 * max(_effort(scenario), MIN_WIDE_EFFORT),
        "num_envs": 2048,
        "gradient_steps": 16,
        "batch_size": 1024,
        "learning_starts": 16_000,
        "learning_rate": 4e-3,
        "target_rate": 0.15,
    }
    return {"default": default, "accelerator": default | accelerator, "joint": default | joint}


def recipes(env: Any) -> dict[str, dict[str, Any]]:
    return {"ppo": _ppo(env.scenario), "dqn": _dqn(env.scenario)}
