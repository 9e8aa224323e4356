"""The recipes of `defense`."""

from typing import Any

_SETS = {
    "encoder": "sets",
    "body": "sets",
    "entity_widths": (16,),
    "policy_widths": (16,),
    "value_widths": (32,),
}

_PPO: dict[str, Any] = {
    "total_steps": 2_000_000,
    "num_envs": 128,
    "rollout_steps": 32,
    "num_epochs": 1,
    "num_minibatches": 8,
    "learning_rate": 0.01,
    "discount": 0.99,
    "gae_lambda": 0.8,
    "entropy_weight": 0.015,
    "final_entropy_weight": 0.0,
    # Damage comes long after the choices that let it through. A stop is paid at once.
    "reward": {"task": 1.0, "potential": 0.0, "stopped": 0.5},
    "network": _SETS | {"central_critic": True},
}
_PPO_WIDE = _PPO | {
    "total_steps": 7_500_000,
    "num_envs": 2048,
    "rollout_steps": 16,
    "num_minibatches": 16,
    "learning_rate": 0.014,
    "gae_lambda": 0.85,
    "network": _PPO["network"] | {"entity_widths": (32,)},
}

_DQN: dict[str, Any] = {
    "total_steps": 1_000_000,
    "num_envs": 64,
    "rollout_steps": 4,
    "gradient_steps": 1,
    "batch_size": 256,
    "replay_size": 32_768,
    "learning_rate": 0.005,
    "discount": 0.95,
    "n_step": 3,
    "epsilon": 0.5,
    "final_epsilon": 0.01,
    # Scaled so that a typical drone is worth about 1.
    "reward": {"task": 30.0, "potential": 0.0, "stopped": 30.0},
    "network": _SETS,
}
_DQN_WIDE = _DQN | {
    "total_steps": 1_800_000,
    "num_envs": 2048,
    "rollout_steps": 2,
    "gradient_steps": 4,
    "batch_size": 512,
    "replay_size": 131_072,
    "learning_starts": 16_000,
    "learning_rate": 0.008,
    "target_rate": 0.05,
}

RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "ppo": {
        "default": _PPO,
        "accelerator": _PPO_WIDE,
        # The benchmark's own network and settings. Its run was stopped short of its schedules.
        "published": {
            "total_steps": 80_000_000,
            "schedule_steps": 200_000_000,
            "num_envs": 32,
            "rollout_steps": 512,
            "num_epochs": 10,
            "num_minibatches": 8,
            "minibatch_by": "step",
            "discount": 0.998,
            "gae_lambda": 0.95,
            "learning_rate": 2.5e-4,
            "final_learning_rate": 2.5e-6,
            "adam_epsilon": 1e-5,
            "max_grad_norm": 0.5,
            "clip": 0.15,
            "final_clip": 0.025,
            "clip_value": True,
            "value_weight": 0.5,
            "entropy_weight": 0.0,
            "normalise_reward": False,
            "reward": {"task": 1.0, "potential": 0.0},
            "network": {
                "encoder": "published",
                "body": "dense",
                "shared_widths": (64,),
                "policy_widths": (64,),
                "value_widths": (64,),
                "init": "torch",
            },
        },
    },
    "dqn": {
        "default": _DQN,
        "accelerator": _DQN_WIDE,
    },
}


def recipes(env: Any) -> dict[str, dict[str, Any]]:
    return RECIPES
