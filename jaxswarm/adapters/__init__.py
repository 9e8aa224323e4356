"""The tasks behind other libraries' interfaces.

The `gymnasium` and `pettingzoo` modules need the `adapters` extra, so import them by name.
"""

from jaxswarm.adapters.multi_drone import MultiDroneUnc

__all__ = ["MultiDroneUnc"]
