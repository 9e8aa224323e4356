"""Tuned learner options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jaxswarm.envs.recharge.scoring import REWARDS

if TYPE_CHECKING:
    from jaxswarm.envs.recharge.env import Recharge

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
        "n_step": 10,
    },
}


def recipes(env: Recharge, learner: str) -> dict[str, dict[str, Any]]:
    """`plain` learns from the task's reward. So does `default`, if the user has changed that."""
    plain = {"ppo": _ppo, "dqn": _dqn}[learner](env)
    usual = all(weight == REWARDS["sound"].get(name, 0) for name, weight in env.weights.items())
    tuned = plain | {"reward": TUNED_REWARD}
    if learner == "ppo" and env.num_clients == 1:
        tuned["entropy_weight"] = 0.05  # With less, a third of the seeds settle on camping.
    default = tuned if usual else plain
    wide = default | WIDE[learner]
    if learner == "ppo" and usual:  # Without a pull, so few updates leave the chargers at the base.
        wide["reward"] = TUNED_REWARD | {"potential": 0.15}
    return {"default": default, "accelerator": wide, "plain": plain}


def _ppo(env: Recharge) -> dict[str, Any]:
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


def _dqn(env: Recharge) -> dict[str, Any]:
    return {
        "total_steps": 2_000_000,
        "learning_rate": 2e-3,
        "n_step": 5,
        "network": NETWORK,
    }
