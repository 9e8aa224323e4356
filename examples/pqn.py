"""Your own algorithm: PQN with value decomposition, which is Q-learning without a replay.

PQN (Gallici et al., 2025) learns Q(λ) targets from fresh rollouts of many worlds, and LayerNorm
stands in for a target network. As in VDN (Sunehag et al., 2018), the team's Q-value is the sum of
its agents', and one TD error trains them all.

    python examples/pqn.py
    python -m train.dqn --import examples/pqn.py --learner PQN --env recharge --encoder flat
"""

import argparse
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import jaxswarm

# What `search` is learned from: new cells until the target is known, and then nearing it.
SEARCH_REWARD = {
    "task": 0,
    "exploration": 0.02,
    "approach": 0.3,
    "step": -0.1,
    "revisit": -0.1,
    "found": 3,
    "team_credit": 0.015,
}


@jaxswarm.register
class QNetwork(nn.Module):
    """Its scores are Q-values, so the value that it returns goes unused."""

    num_actions: int
    widths: tuple[int, ...] = (128, 64)

    @nn.compact
    def __call__(self, memory: Any, features: jaxswarm.Features) -> tuple[Any, Array, Array]:
        hidden = features.vector  # [..., agent, feature]
        for width in self.widths:
            hidden = nn.relu(nn.LayerNorm()(nn.Dense(width)(hidden)))
        q = nn.Dense(self.num_actions, kernel_init=nn.initializers.zeros)(hidden)
        return memory, q, q.max(-1)


@jaxswarm.register
class PQN(jaxswarm.Learner):
    total_steps: int = 4_000_000
    rollout_steps: int = 16
    learning_rate: float = 2e-3
    max_grad_norm: float = 10.0
    network: Any = QNetwork

    num_minibatches: int = 8
    q_lambda: float = 0.65
    epsilon: float = 0.5
    final_epsilon: float = 0.01
    epsilon_share: float = 0.2  # of the run, over which it falls

    def explore(self, state: Any, draws: Array, scores: Array, action_mask: Array) -> Array:
        fallen = jnp.minimum(self.progress(state) / self.epsilon_share, 1)
        explores = draws[1] < jaxswarm.linear(self.epsilon, self.final_epsilon, fallen)
        greedy = jaxswarm.mask_scores(scores, action_mask).argmax(-1)
        return jnp.where(explores, jaxswarm.pick_allowed(draws[0], action_mask), greedy)

    def update(self, state: jaxswarm.LearnerState) -> tuple[jaxswarm.LearnerState, Any]:
        collect_key, fit_key = jax.random.split(state.key)
        state, rollout, stats = self.collect(collect_key, state)
        batch = rollout, self.targets(state, rollout)
        state, losses = self.fit(fit_key, state, batch, self.loss, 1, self.num_minibatches)
        return state, stats | losses

    def targets(self, state: jaxswarm.LearnerState, rollout: jaxswarm.Rollout) -> Array:
        """float32[time, env, stream]: λ-returns that bootstrap from the best allowed actions."""
        env = state.policy.env

        def best(q: Array, action_mask: Array) -> Array:
            allowed = action_mask | ~action_mask.any(-1, keepdims=True)
            return by_stream(env, jaxswarm.mask_scores(q, allowed).max(-1))

        value = best(rollout.scores, rollout.action_mask)
        last_value = best(self.next_outputs(state)[0], state.worlds.action_mask)
        return value + rollout.advantages(value, last_value, self.gamma(env), self.q_lambda)

    def loss(self, policy: jaxswarm.NetworkPolicy, batch: Any) -> tuple[Array, dict[str, Array]]:
        rollout, targets = batch
        q, _ = rollout.outputs(policy)  # [time, env, agent, action]
        taken = (q * jax.nn.one_hot(rollout.action, q.shape[-1])).sum(-1)
        errors = jnp.where(rollout.valued, by_stream(policy.env, taken) - targets, 0)
        loss = jaxswarm.masked_mean(errors.sum(-1) ** 2, rollout.valued.any(-1))
        return loss, {"td_loss": loss}


def by_stream(env: jaxswarm.Env, values: Array) -> Array:
    """[..., stream] from [..., agent]. One controller has a single stream, the team's."""
    return values.sum(-1, keepdims=True) if env.centralised else values


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains PQN on search, and prints its scores.")
    parser.add_argument("--total-steps", default=PQN().total_steps)
    parser.add_argument("--episodes", default=2000)
    parser.add_argument("--seed", default=0)
    parser.add_argument("--out")
    jaxswarm.cpu.split()
    run = jaxswarm.train(
        jaxswarm.make("search"),
        PQN,
        # A little noise frees a drone that its best moves would keep in a loop.
        network={"encoder": "egocentric", "temperature": 0.02},
        reward=SEARCH_REWARD,
        discount=0.95,
        **vars(parser.parse_args()),
    )
    run.report.print()


if __name__ == "__main__":
    main()
