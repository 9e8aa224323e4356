"""The recipes of `search`, tuned and published."""

from typing import Any

# Pay for new cells until the target is known, then for nearing it.
SHAPED = {
    "task": 0,
    "exploration": 0.02,
    "approach": 0.3,
    "step": -0.05,
    "found": 3,
    "team_credit": 0.015,
}

PUBLISHED: dict[str, Any] = {
    "total_steps": 5_000_000,  # The source trained for 50,000 episodes: about this many rounds.
    "num_envs": 1,
    "rollout_steps": 8,
    "gradient_steps": 5,  # One for every 4 turns, at the source's mean team of 2.5.
    "batch_size": 6,  # Rounds, so about 16 turns.
    "replay_size": 200_000,
    "learning_starts": 16,
    "learning_rate": 5e-4,
    "final_learning_rate": 1e-6,
    "warmup_share": 0.1,
    "adam_epsilon": 1e-8,
    "weight_decay": 1e-6,
    "max_grad_norm": 1,
    "target_period": 500,
    "target_rate": 1,
    "final_epsilon": 0.05,
    "epsilon_decay": "exponential",
    "epsilon_share": 0.12,  # 0.9995 ** episode reaches 0.05 after 5,990 episodes.
    "reward": {"task": 1, "team_credit": 1},
    "network": {
        "encoder": "planes",
        "body": "convnext",
        "policy_widths": (),
        "value_widths": (),
        "init": "torch",
        "precision": "auto",
    },
}

DENSE = {
    "encoder": "egocentric",
    "shared_widths": (128, 64),
    "policy_widths": (),
    "value_widths": (),
    "temperature": 0.2,  # A little noise frees a drone that its best moves would keep in a loop.
}
# The published module, at a size that a CPU can train.
SMALL = PUBLISHED["network"] | {"body": "convnext_small", "init": "scaled"}

_PPO: dict[str, Any] = {
    "total_steps": 10_000_000,
    "num_envs": 256,
    "rollout_steps": 16,
    "num_minibatches": 8,
    "num_epochs": 1,
    "learning_rate": 2e-3,
    "gae_lambda": 0.85,
    "discount": 0.98,
    "reward": SHAPED | {"found": 4, "team_credit": 0.02},
    "network": DENSE,
}
_PPO_WIDE = _PPO | {
    "total_steps": 20_000_000,  # With half, some seeds end on long ways round.
    "num_envs": 4096,
    "rollout_steps": 8,
    "learning_rate": 5e-3,
}

_DQN: dict[str, Any] = {
    "total_steps": 5_000_000,
    "num_envs": 128,
    "rollout_steps": 4,
    "gradient_steps": 2,
    "batch_size": 256,
    "replay_size": 300_000,
    "replay_features": True,  # They are no larger than the observation, and dear to make.
    "learning_rate": 2e-3,
    "target_rate": 0.05,
    "epsilon_share": 0.05,
    "max_grad_norm": 10,
    "final_epsilon": 0.005,
    "discount": 0.95,
    "reward": SHAPED | {"step": -0.1, "revisit": -0.1},  # Against flying in loops.
    "network": DENSE | {"temperature": 0.01},
}
_DQN_WIDE = _DQN | {
    "num_envs": 2048,
    "gradient_steps": 8,
    "batch_size": 1024,
    "replay_size": 400_000,
    "learning_starts": 16_000,
    "learning_rate": 4e-3,
    "target_rate": 0.1,
}

RECIPES: dict[str, dict[str, dict[str, Any]]] = {
    "ppo": {
        "default": _PPO,
        "accelerator": _PPO_WIDE,
        "pretrained": {
            "total_steps": 3_000_000,
            "num_envs": 128,
            "rollout_steps": 32,
            "num_minibatches": 8,
            "num_epochs": 2,
            "learning_rate": 3e-3,
            "gae_lambda": 0.8,
            "discount": 0.99,
            "entropy_weight": 0.04,
            "final_entropy_weight": 0.005,
            # Finding is mostly luck, so a large prize would only add noise.
            "reward": SHAPED | {"step": -0.1, "approach": 0.1, "found": 1, "team_credit": 0.005},
            "network": DENSE
            | {
                "encoder": "moves",
                "body": "sets",
                "entity_widths": (48, 32),
                "shared_widths": (64,),
                "temperature": 0.1,
            },
        },
        "published_small": {
            "total_steps": 200_000,
            "num_envs": 64,
            "rollout_steps": 8,
            "num_epochs": 1,
            "learning_rate": 2e-3,
            "gae_lambda": 0.85,
            "reward": SHAPED,
            "network": SMALL | {"temperature": 0.5},
        },
    },
    "dqn": {
        "default": _DQN,
        "accelerator": _DQN_WIDE,
        "published": PUBLISHED,
        "published_small": {
            "total_steps": 100_000,
            "num_envs": 32,
            "rollout_steps": 1,
            "gradient_steps": 1,
            "batch_size": 32,
            "learning_starts": 1000,
            "learning_rate": 2e-3,
            "target_rate": 0.05,
            "max_grad_norm": 10,
            "reward": SHAPED,
            "network": SMALL | {"temperature": 0.01},
        },
    },
}


def recipes(env: Any) -> dict[str, dict[str, Any]]:
    return RECIPES
