"""Pictures of states, episodes and runs. None needs a display, or touches pyplot."""

from jaxswarm.viewing.comparison import compare
from jaxswarm.viewing.film import Film, show, watch
from jaxswarm.viewing.recording import record, worst_episode

__all__ = ["Film", "compare", "record", "show", "watch", "worst_episode"]
