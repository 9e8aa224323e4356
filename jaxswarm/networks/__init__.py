"""Flax modules, and the policy that runs them: features in, [agent, action] scores out."""
