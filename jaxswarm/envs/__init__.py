"""The contract, and the tasks that keep it."""

from jaxswarm.envs.defense import Defense
from jaxswarm.envs.navigation import Navigation
from jaxswarm.envs.recharge import Recharge
from jaxswarm.envs.search import Search
from jaxswarm.registry import register

register(Search)
register(Defense)
register(Navigation)
register(Recharge)

__all__ = ["register"]
