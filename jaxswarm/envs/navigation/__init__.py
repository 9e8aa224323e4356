"""Drones on a 3D grid with slip, moved by one controller."""

from jaxswarm.envs.navigation.env import Navigation

__all__ = ["Navigation"]
