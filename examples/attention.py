"""Your own network and encoder: each charger of `recharge` attends over its teammates.

A charger reads only its own observation, which holds the teammates that it senses. Attention
makes one set of weights serve a fleet of any size.

    python examples/attention.py
    python -m eval.run --import examples/attention.py --env recharge --policy RUN
"""

import argparse
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import jaxswarm


@jaxswarm.register
def with_teammates(env: Any, obs: Any) -> dict[str, Any]:
    """The task's own features of the base and the clients, and a row for each teammate."""
    places, others = env.encoders["entities"](env, obs), obs.others
    distance = jnp.linalg.norm(others.position, axis=-1) / env.arena
    closing = -(others.position * others.velocity).sum(-1) / (env.arena * env.top_speed)
    return {
        "places": places,
        "teammates": jnp.stack([distance, closing, others.energy / env.capacity], -1),
        "sensed": others.energy > 0,  # bool[agent, teammate]
    }


@jaxswarm.register
class TeamAttention(nn.Module):
    width: int = 32

    @nn.compact
    def __call__(self, memory: Any, features: dict[str, Any]) -> tuple[Any, Array, Array]:
        def embed(x: Array) -> Array:
            return nn.relu(nn.Dense(self.width)(x))

        def attention(reader: Array, entries: Array, present: Array) -> Array:
            """[..., agent, entry]: weights that sum to 1, or to 0 where no entry is present."""
            query = nn.Dense(self.width)(reader)[..., None, :]
            logits = (query * entries).sum(-1) / self.width**0.5
            return nn.softmax(jaxswarm.mask_scores(logits, present)) * present

        places = features["places"]
        own, teammates = embed(places.vector), embed(features["teammates"])
        team = (attention(own, teammates, features["sensed"])[..., None] * teammates).sum(-2)
        seen = embed(places.entities) * places.entity_mask[..., None]
        hidden = embed(jnp.concatenate([own, team, seen.mean(-2)], -1))

        # It steers for the places that it then attends to.
        wanted = attention(hidden, seen, places.entity_mask)[..., None]
        gain = 1 + nn.Dense(1, kernel_init=nn.initializers.zeros)(hidden)
        scores = gain * (wanted * places.bearings).sum(-2)
        return memory, scores, nn.Dense(1)(embed(hidden))[..., 0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains it with PPO, and prints its scores.")
    parser.add_argument("--total-steps", default=2_000_000)
    parser.add_argument("--episodes", default=2000)
    parser.add_argument("--seed", default=0)
    parser.add_argument("--out")
    jaxswarm.cpu.split()
    env, options = jaxswarm.make("recharge"), vars(parser.parse_args())
    run = jaxswarm.train(env, "ppo", network=TeamAttention(), encoder=with_teammates, **options)
    run.report.print()


if __name__ == "__main__":
    main()
