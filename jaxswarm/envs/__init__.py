"""The contract, and the tasks that keep it."""

from jaxswarm.envs.registry import register

__all__ = ["register"]
