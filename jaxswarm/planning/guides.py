"""What tree search knows before it has searched: a task's heuristic, or a trained DQN."""

from typing import Any

from jax import Array

from jaxswarm.envs.contract import GOES_ON, LUCK, Env, TimeStep
from jaxswarm.learners.dqn import DQN
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.nodes import Node


class Guide(Node):
    """Rewards and values are the whole team's. This one asks the task's own heuristic."""

    def advise(self, env: Env, state: Any, ts: TimeStep) -> tuple[Array, Array]:
        """Each action's worth up to a constant, float32[agent, action], and the state's value."""
        return env.heuristic(state)

    def reward(self, env: Env, before: TimeStep, ts: TimeStep) -> Array:
        """float32[]: what the search maximises."""
        reward = ts.reward - ts.terms.get(LUCK, 0)
        return reward[0] if env.centralised else reward.sum()

    def discount(self, env: Env) -> Array | float:
        return env.discount


class LearnedGuide(Guide):
    """Searches in the reward and the discount that the DQN learned, so that its values fit."""

    learner: DQN
    policy: NetworkPolicy

    def advise(self, env: Env, state: Any, ts: TimeStep) -> tuple[Array, Array]:
        scores, value = self.policy.outputs(self.policy.encode(ts.obs))
        best = self.policy.best(scores, ts.action_mask)
        return scores, self.learner.q_value(env, (scores, value), best).sum(
            where=ts.stream[: env.num_streams] == GOES_ON
        )

    def reward(self, env: Env, before: TimeStep, ts: TimeStep) -> Array:
        # The learner bootstraps at a time-out, but here nothing follows: no Φ may be paid for it.
        ts = ts.replace(potential=ts.potential * ~ts.done)
        return self.learner.learning_reward(env, before.potential, ts).sum()

    def discount(self, env: Env) -> Array:
        return self.learner.gamma(env)
