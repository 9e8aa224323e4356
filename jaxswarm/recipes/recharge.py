"""The recipes of `recharge`."""

from typing import Any

from jaxswarm.envs.registry import make

NETWORK = {
    "body": "sets",
    "entity_widths": (32,),
    "shared_widths": (32,),
    "policy_widths": (),
    "value_widths": (32,),
}

# `sound` pays nothing for filling a client past the need level, which favours many short
# visits and so wastes time on travel. This pays for all the energy moved instead.
TUNED_REWARD = {
    "task": 0,
    "potential": 0,
    "transfer": 0.7,
    "refill": 0.3,
    "stranded": 0.15,  # Without it, a lone charger camps on its client until both die.
    "survival": 0.05,
    "shortfall": 0.05,
    "client_loss": 1.5,
    "charger_loss": 1,
}

# Random flight almost never delivers, so PPO's first updates have little to go by, and may steer
# the chargers home for good. Shaping draws them to the clients, and waiting at the base costs.
OUTWARD = {"potential": 0.25, "loitering": 0.02}

WIDE: dict[str, dict[str, Any]] = {
    "ppo": {"total_steps": 12_000_000, "num_envs": 2048, "learning_rate": 0.012},
    "dqn": {
        "total_steps": 9_800_000,
        "num_envs": 2048,
        "gradient_steps": 16,
        "batch_size": 512,
        "replay_size": 1_000_000,
        "learning_starts": 16_000,
        "learning_rate": 3e-3,
        "target_rate": 0.05,
    },
}


def recipes(env: Any) -> dict[str, dict[str, Any]]:
    usual = env.settings()["weights"] == make("recharge").settings()["weights"]
    return {"ppo": _named(env, "ppo", _ppo(env), usual), "dqn": _named(env, "dqn", _dqn(), usual)}


def _named(env: Any, learner: str, plain: dict[str, Any], usual: bool) -> dict[str, Any]:
    """`plain` learns from the task's reward. So does `default`, if the user has changed that."""
    tuned = plain | {"reward": TUNED_REWARD | (OUTWARD if learner == "ppo" else {})}
    if learner == "ppo" and env.num_clients == 1:
        tuned["entropy_weight"] = 0.05  # With less, a third of the seeds settle on camping.
    default = tuned if usual else plain
    return {"default": default, "accelerator": default | WIDE[learner], "plain": plain}


def _ppo(env: Any) -> dict[str, Any]:
    # One client is soon learnt, and every step of a large fleet holds many decisions.
    brief = env.num_clients == 1 or env.num_chargers >= 4
    return {
        "total_steps": 2_000_000 if brief else 8_000_000,
        "num_envs": 128,
        "rollout_steps": 32,
        "num_epochs": 1,
        "num_minibatches": 16,
        "learning_rate": 6e-3,
        "entropy_weight": 0.015,
        "final_entropy_weight": 0.003,
        "network": NETWORK,
    }


def _dqn() -> dict[str, Any]:
    return {
        "total_steps": 2_000_000,
        "learning_rate": 2e-3,
        "n_step": 10,
        "discount": 0.98,
        "network": NETWORK,
    }
