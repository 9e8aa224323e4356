"""Zone defence: an abstract benchmark of which scripted drone each effector should take next."""

from jaxswarm.envs.defense.env import Defense

__all__ = ["Defense"]
