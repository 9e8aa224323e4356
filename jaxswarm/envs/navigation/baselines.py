"""The scripted flyers. The planners that search are in `jaxswarm.planning`."""

from typing import TYPE_CHECKING, Any

from jax import Array

from jaxswarm.envs.contract import Policy
from jaxswarm.envs.navigation import heuristic, priorities
from jaxswarm.envs.navigation.observations import Obs
from jaxswarm.envs.sampling import mask_scores
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation


class Heuristic(Policy):
    """Follows the rule of thumb that guides tree search, without searching."""

    env: "Navigation"

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        scores, _ = heuristic.advise(self.env.scenario_of(obs), obs.cell, obs.reached)
        return memory, mask_scores(scores, action_mask).argmax(-1)


class Paths(Policy):
    """Plans each drone's route under slip, and settles conflicts by priority."""

    env: "Navigation"

    @usual_flags
    def act(self, key: Array, memory: Any, obs: Obs, action_mask: Array) -> tuple[Any, Array]:
        return memory, priorities.plan(self.env.scenario_of(obs), obs.cell, obs.reached)
