"""Tuned and published learner options."""

from typing import Any

RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "ppo": {
        "default": {
            "total_steps": 3_000_000,
            "num_envs": 256,
            "rollout_steps": 32,
            "num_minibatches": 8,
            "num_epochs": 1,
            "learning_rate": 2e-3,
            "gae_lambda": 0.9,
            "entropy_weight": 0.01,
            "reward": {
                "task": 0,
                "step": -0.02,
                "new_cells": 0.02,
                "found": 1,
                "team_credit": 0.005,
                "potential": 0.2,
            },
            "network": {"policy_widths": (), "value_widths": (), "shared_widths": (128, 128)},
        },
    },
}
