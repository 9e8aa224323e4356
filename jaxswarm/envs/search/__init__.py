"""Cooperative grid search with random faults."""

from jaxswarm.envs.search.env import Search

__all__ = ["Search"]
