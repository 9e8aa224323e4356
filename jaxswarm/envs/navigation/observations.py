"""What the controller sees, and its encoders."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.navigation import routes, rules, traffic
from jaxswarm.envs.navigation.scenario import Scenario
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.navigation.env import Navigation

NUM_BINS = 10  # per axis, whatever the grid
ROUNDS = 2  # in which drones give way, before their intentions are shown


class Obs(struct.PyTreeNode):
    """The whole team. `env.scenario_of(obs)` has the map and the goals."""

    cell: Array  # int32[agent]; `env.scenario.positions` gives (x, y, z)
    reached: Array  # bool[agent]
    drawn: dict[str, Array] = struct.field(default_factory=dict)  # as in `State`


@usual_flags
def team(env: "Navigation", obs: Obs) -> Features:
    """One row for the controller: each drone's arrival, position and offset to its goal.

    Where episodes draw their goals or their map, also what each move loses along its route.
    """
    scenario = env.scenario_of(obs)
    parts = [obs.reached, *_View(scenario, obs).whereabouts()]
    if env.draws:
        parts.append(jnp.tanh(traffic.Traffic(scenario, obs.cell, obs.reached).regret / 2).ravel())
    return Features(vector=jnp.concatenate(parts)[None])


@usual_flags
def egocentric(env: "Navigation", obs: Obs) -> Features:
    """A row per drone, as wide for any team and any grid. Zero once the drone has arrived."""
    view = _View(env.scenario_of(obs), obs)
    parts = [view.own(), *view.position_bins(), *view.terrain(), *view.traffic()]
    return Features(vector=jnp.concatenate(parts, -1) * view.flying[:, None])


@usual_flags
def moves(env: "Navigation", obs: Obs) -> Features:
    """Each drone's moves as a set, so that what is learned of one move holds for all."""
    view, steps = _View(env.scenario_of(obs), obs), env.scenario.moves
    heading = sum(along[:, None] * steps[:, axis] for axis, along in enumerate(view.to_goal))
    heading /= jnp.maximum(view.steps_left, 1)[:, None]
    columns = [heading, *view.terrain(), *view.traffic()]
    each = jnp.stack([column.astype(jnp.float32) for column in columns], -1)
    return Features(
        vector=view.own() * view.flying[:, None],
        entities=each,
        entity_mask=jnp.broadcast_to(view.flying[:, None], heading.shape),
        pairs=each,
    )


@usual_flags
def along_routes(env: "Navigation", obs: Obs) -> Features:
    """Each drone's moves as a set: what they lose along its route, and whom they would meet.

    Nothing in it names a place, a direction or a size, so one network serves every scenario.
    """
    scenario, drones = env.scenario_of(obs), jnp.arange(env.num_agents)
    team, crash = traffic.Traffic(scenario, obs.cell, obs.reached), routes.crash_steps(scenario)
    plans, earlier = team.intentions(ROUNDS), traffic.earlier(env.num_agents)
    met = team.encounters(plans, drones)
    slip_steps = crash * team.slip  # float32[agent]; what one given slip would cost, if it crashed

    def risk(flags: Array) -> Array:
        return jnp.log1p((flags * slip_steps[:, None, None]).sum(0))

    columns = [
        jnp.tanh(2 * team.regret),
        jnp.minimum(jnp.log1p(team.regret), 4) / 2,
        team.blocked,
        plans[:, None] == jnp.arange(env.num_actions),
        (met.crash & earlier).any(0),
        (met.crash & ~earlier).any(0),
        (met.in_reach & earlier).any(0),
        (met.in_reach & ~earlier).any(0),
        met.same_way.any(0),
        *map(risk, met[1:]),
    ]
    each = jnp.stack(columns, -1, dtype=jnp.float32)
    steps = routes.distance(scenario, obs.cell)
    own = [
        jnp.ones(env.num_agents),
        jnp.log1p(steps) / 2,
        jnp.exp(-steps / crash),
        steps / jnp.maximum(steps.max(), 1),
        jnp.log1p(slip_steps),
        jnp.full(env.num_agents, jnp.log1p(team.flying.sum()) - 1),
        jnp.full(env.num_agents, team.flying.mean()),
    ]
    return Features(
        vector=jnp.stack(own, -1) * team.flying[:, None],
        entities=each,
        entity_mask=team.flying[:, None] & ~team.blocked,
        pairs=each,
        prior=-columns[0],
    )


class _View:
    """The groups of features, and what they share: each repeat would be compiled again."""

    def __init__(self, scenario: Scenario, obs: Obs) -> None:
        self.scenario, self.cell, self.flying = scenario, obs.cell, ~obs.reached
        self.axes = range(3 if scenario.change_altitude else 2)  # those along which drones move
        self.position = scenario.coordinates(obs.cell)
        self.to_goal = rules.offset(scenario, obs.cell, scenario.goal_cells)
        self.steps_left = rules.steps(self.to_goal)

    def own(self) -> Array:
        """float32[agent, feature]: where a drone is, how far it has to go, and who else flies."""
        own = [
            *self.whereabouts(),
            *(jnp.clip(self.to_goal[axis] / 2, -1, 1) for axis in self.axes),
            self.steps_left * (2 / max(self.scenario.grid_size)),
            self._slipperiness(self.cell),
            jnp.full(self.flying.shape, self.flying.sum() / len(self.flying)),
        ]
        return jnp.stack(own, -1)

    def whereabouts(self) -> list[Array]:
        """float32[agent] each: the position and the offset to the goal, in halves of the grid."""
        parts = []
        for axis in self.axes:
            scale = 2 / self.scenario.grid_size[axis]
            parts += [self.position[axis] * scale - 1, self.to_goal[axis] * scale]
        return parts

    def position_bins(self) -> list[Array]:
        """float32[agent, bin] per axis: soft one-hot codes, on which lanes are learned quickly."""
        parts, sides = [], self.scenario.grid_size
        for axis in self.axes:
            place = self.position[axis] * ((NUM_BINS - 1) / max(sides[axis] - 1, 1))
            parts.append(jnp.maximum(1 - jnp.abs(place[:, None] - jnp.arange(NUM_BINS)), 0))
        return parts

    def terrain(self) -> list[Array]:
        """[agent, move] each: off the grid, into an obstacle, steps gained, and the slip there."""
        scenario, moves = self.scenario, np.arange(self.scenario.num_moves, dtype=np.int32)
        inside = (rules.inside_bits(scenario, self.position)[:, None] >> moves) & 1
        end, bounces = rules.fly(scenario, self.cell[:, None], inside == 0, moves)
        left = [along[:, None] - scenario.moves[:, axis] for axis, along in enumerate(self.to_goal)]
        gain = self.steps_left[:, None] - rules.steps(left)
        return [inside - 1, bounces, gain, self._slipperiness(end)]

    def traffic(self) -> list[Array]:
        """int32[agent, move] each: whether a flying teammate could enter the move's cell, and
        whether one that heads straight for its goal would end 0, 1 or 2 steps from it."""
        # Offsets from each teammate, [teammate, agent, move]. One on another level is no danger.
        apart = [along[:, None] - along[:, None, None] for along in self.position]
        near = rules.teammates(len(self.cell)) & (self.scenario.change_altitude | (apart[2] == 0))
        now = [apart[axis] + self.scenario.moves[:, axis] for axis in self.axes]
        soon = [now[axis] - jnp.sign(self.to_goal[axis])[:, None, None] for axis in self.axes]
        within_reach = self.flying[:, None, None] & (rules.steps(now) == 1)
        # As the bits of one number, so that one loop over the teammates finds all four.
        flags = within_reach | (2 << jnp.minimum(rules.steps(soon), 3))  # The fifth is unread.
        flags = jax.lax.reduce_or(near * flags, (0,))
        return [flags >> bit & 1 for bit in range(4)]

    def _slipperiness(self, cell: Array) -> Array:
        """float32[...]: the weight of slipping, scaled to about 1 beside a benchmark obstacle."""
        alpha = self.scenario.alpha
        return 3 * alpha / (rules.clearance_at(self.scenario, cell) + alpha)
