"""Charger drones ferry energy from a base to hovering clients."""

from jaxswarm.envs.recharge.env import Recharge

__all__ = ["Recharge"]
