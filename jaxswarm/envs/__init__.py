"""The contract, and the tasks that keep it."""

from jaxswarm.envs.defense import Defense
from jaxswarm.envs.navigation import Navigation
from jaxswarm.envs.recharge import Recharge
from jaxswarm.envs.registry import register
from jaxswarm.envs.search import Search

register(Search)
register(Defense)
register(Navigation)
register(Recharge)

__all__ = ["register"]
