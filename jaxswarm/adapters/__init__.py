"""Our tasks behind other libraries' interfaces, and theirs behind ours.

The modules `gymnasium`, `pettingzoo`, `gymnax` and `jaxmarl` need extras, so import them by name.
"""

from jaxswarm.adapters.multi_drone import MultiDroneUnc

__all__ = ["MultiDroneUnc"]
