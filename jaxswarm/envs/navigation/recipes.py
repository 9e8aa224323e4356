"""Learner options, tuned on the benchmark and scaled to other scenarios."""

from typing import Any

from jaxswarm.envs.navigation.scenario import REWARDS, Scenario

NETWORK = {
    "encoder": "egocentric",
    "shared_widths": (64, 64),
    "policy_widths": (),
    "value_widths": (),
}


def ppo(scenario: Scenario) -> dict[str, dict[str, Any]]:
    default = {
        "total_steps": 3_000_000,
        "num_envs": 512,
        "rollout_steps": 16,
        "num_epochs": 1,
        "num_minibatches": 8,
        "learning_rate": 4e-3,
        "gae_lambda": 0.8,
        "entropy_weight": 0.04,
        "final_entropy_weight": 0,
        "network": NETWORK,
    }
    return {"default": default}


def dqn(scenario: Scenario) -> dict[str, dict[str, Any]]:
    # Q-values of order 1, whatever the scenario's rewards.
    unit = 2 / (max(abs(float(getattr(scenario, name))) for name in REWARDS) or 1)
    default = {
        "total_steps": 1_500_000,
        "num_envs": 128,
        "rollout_steps": 4,
        "gradient_steps": 4,
        "batch_size": 256,
        "n_step": 1,
        "learning_rate": 3e-3,
        # Crashes are rare and large: a loss that discounts outliers would fly too close.
        "huber_delta": 100,
        "max_grad_norm": 10,
        "target_rate": 0.1,
        "epsilon_share": 0.15,
        "final_epsilon": 0.02,
        "reward": {"task": unit, "potential": unit, "luck": -unit},
        "network": NETWORK,
    }
    joint = {"network": NETWORK | {"joint_actions": True, "policy_widths": (64,)}}
    return {"default": default, "joint": default | joint}


RECIPES = {"ppo": ppo, "dqn": dqn}
