"""The scripted flyer. The planners that beat it are in `jaxswarm.planning`."""

from typing import TYPE_CHECKING, Any

from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.envs.navigation import heuristic, rules
from jaxswarm.envs.navigation.observations import Obs
from jaxswarm.envs.sampling import sample_best
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation


class Heuristic(Policy):
    """Follows the rule of thumb that guides tree search, without searching."""

    env: "Navigation"

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        scenario = self.env.scenario
        state = rules.initial_state(scenario).replace(cell=obs.cell, reached=obs.reached)
        return memory, sample_best(key, heuristic.advise(scenario, state)[0], action_mask)
