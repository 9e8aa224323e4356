"""The `search` task under the contract."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm import checks
from jaxswarm.envs import generators, maps
from jaxswarm.envs.contract import (
    BOOTSTRAPS,
    DrawStep,
    Env,
    Episode,
    Metric,
    TimeStep,
    compiled,
    keywords,
    plain,
    shared_stream,
    static,
)
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.envs.search import autonav, bitplanes, moves, observations, rules, scenario
from jaxswarm.envs.search.baselines import Frontier, Nearest
from jaxswarm.envs.search.rules import Snapshots, State
from jaxswarm.envs.search.sites import Site
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MAX_DRONES = 32  # A set of drones is one word.
MAX_GRID_SIZE = maps.MAX_SIDE
MAX_ROUNDS = 100_000
MAX_DENSITY = 0.9
MIN_VISIT_DIGITS = 8  # Enough for 500 rounds, so that all usual budgets share one shape.
USUAL_STEPS = 16  # Episodes on large grids are longer, but a smaller stock saves little.
USUAL_SIDE, USUAL_DENSITY, USUAL_ROUNDS = 32, 0.2, 200
WALLED_IN = 0.41  # Past this density, the free cells fall apart into small pockets.

Span = float | tuple[float, float]


class Search(Env):
    """Drones look for one target on an unknown map. Each array is a (low, high) pair."""

    num_drones: Array  # int32[2]
    vision_radius: Array  # int32[2]; cells, Chebyshev
    comm_range: Array  # int32[2]; cells, Manhattan
    density: Array  # float32[2]
    fault_prob: Array  # float32[2]; per own turn
    max_rounds: Array  # int32[2]
    grid_size: int = static()
    auto_nav: bool = static()
    num_slots: int = static()
    num_visit_digits: int = static()
    site: Site | None = None

    name = "search"
    centralised = False
    ending_share = 1 / 64
    metrics: ClassVar = {
        "success": Metric(binary=True),
        "spl": Metric(low=0, high=1),
        "time_to_find": Metric(defined_by="success", lower_is_better=True, low=0),
        "coverage": Metric(low=0, high=1),
        "reachable": Metric(low=0, high=1),
        "drones_lost": Metric(lower_is_better=True, low=0),
        "episode_return": Metric(shown=False),
        "collisions": Metric(shown=False, lower_is_better=True, low=0),
        "revisits": Metric(shown=False, lower_is_better=True, low=0),
        "overlap": Metric(shown=False, lower_is_better=True, low=0, high=1),
    }
    encoders: ClassVar = {
        "compass": observations.compass,
        "egocentric": observations.egocentric,
        "planes": observations.planes,
        "moves": moves.moves,
    }
    baselines: ClassVar = {
        "random": lambda env: RandomPolicy(),
        "nearest": Nearest,
        "frontier": Frontier,
    }

    @classmethod
    def create(
        cls,
        num_drones: Span = 3,
        vision_radius: Span = 3,
        comm_range: Span = 5,
        density: Span | None = None,
        fault_prob: Span = 0.0,
        max_rounds: Span | None = None,
        grid_size: int | None = None,
        auto_nav: bool = False,
        map: Any = None,
        spawn: Any = None,
        target: Any = None,
    ) -> Self:
        """Each of the first six may be a (low, high) pair, which is drawn from for each episode.

        Args:
            num_drones: the team's size
            vision_radius: in cells, diagonals too
            comm_range: of the radio, in moves
            density: the chance that a cell is an obstacle; 0.2 by default
            fault_prob: a drone's chance of breaking in each of its turns
            max_rounds: of an episode; 200, and on a map at least 400 for every 1,024 cells
            grid_size: cells a side; 32 by default
            auto_nav: fly a drone to the target once it knows where that is
            map: a .map or text file, an array, or a generator: scattered, rooms, maze or mixed
            spawn: [row, column] on a fixed map; none: the free cell nearest to a random corner
            target: likewise; none: any cell within reach
        """
        site, grid_size = _site(map, spawn, target, density, grid_size)
        density = USUAL_DENSITY if checks.is_none(density) else density
        if checks.is_none(max_rounds):  # Walls make for detours, so a map gets twice as many.
            areas = 2 * math.prod(site.shape) / USUAL_SIDE**2 if site else 1
            max_rounds = math.ceil(USUAL_ROUNDS * max(areas, 1))
            if site and not site.generator:  # Thrice the longest route, however narrow the map.
                max_rounds = max(max_rounds, 6 * site.reach)

        def pair(
            name: str, value: Any, check: Callable[..., Any], low: float, high: float
        ) -> Array:
            dtype = np.int32 if check is checks.integer else np.float32
            return jax.device_put(np.array(checks.span(name, value, check, low, high), dtype))

        drones = pair("num_drones", num_drones, checks.integer, 1, MAX_DRONES)
        rounds = pair("max_rounds", max_rounds, checks.integer, 1, MAX_ROUNDS)
        most_visits = rounds.tolist()[1] // 2 + 1  # Entering a cell again takes two moves.
        return cls(
            num_drones=drones,
            vision_radius=pair("vision_radius", vision_radius, checks.integer, 0, MAX_GRID_SIZE),
            comm_range=pair("comm_range", comm_range, checks.integer, 0, 2 * MAX_GRID_SIZE),
            density=pair("density", density, checks.number, 0, MAX_DENSITY),
            fault_prob=pair("fault_prob", fault_prob, checks.number, 0, 1),
            max_rounds=rounds,
            grid_size=grid_size,
            auto_nav=checks.flag("auto_nav", auto_nav),
            num_slots=drones.tolist()[1],
            num_visit_digits=max(MIN_VISIT_DIGITS, most_visits.bit_length()),
            site=site,
        )

    def settings(self) -> dict[str, Any]:
        names = [name for name in keywords(type(self)) if name not in ("map", "spawn", "target")]
        if self.site:
            unused = generators.unused(self.site.generator)
            names = [name for name in names if name not in unused]
        found = {name: plain(getattr(self, name)) for name in names}
        return found | (self.site.settings() if self.site else {})

    @property
    def shape(self) -> tuple[int, ...]:
        """The map's rows and columns. Planes are square, with `grid_size` of each."""
        return self.site.shape if self.site else (self.grid_size,) * 2

    @property
    def num_agents(self) -> int:
        return self.num_slots

    @property
    def num_actions(self) -> int:
        return len(bitplanes.MOVES)

    @property
    def episode_steps(self) -> int:
        """The target lies about a side of the grid away, unless obstacles wall the spawn in."""
        if max(self.density.tolist()) > WALLED_IN:
            return 1
        lifetime = 1 / max(*self.fault_prob.tolist(), 1 / USUAL_STEPS)
        return min(self.grid_size // 2, *self.max_rounds.tolist(), int(lifetime))

    @property
    def discount(self) -> float:
        return 0.97

    # A round may end in any drone's turn, and each drone observes from its own. So the rules
    # skip the turns after the end, and this task writes `reset` and `step` itself.

    @compiled
    def reset(self, key: Array) -> tuple[State, TimeStep]:
        return self.start(scenario.sample(self, key))

    @compiled
    def step(self, key: Array, state: State, action: Array) -> tuple[State, TimeStep]:
        return self.play_round(state, action, jax.random.uniform(key, (self.num_agents,)))

    @usual_flags
    def start(self, drawn: scenario.Scenario) -> tuple[State, TimeStep]:
        """`reset` on a scenario of your choosing."""
        known = self.site.outside() if self.site else 0
        state, snapshots = rules.initial_state(drawn, self.num_agents, self.num_visit_digits, known)
        events = {name: jnp.zeros(self.num_agents) for name in rules.REWARDS}
        return state, _report(state, state, snapshots, events, jnp.zeros(self.num_agents, bool))

    @usual_flags
    def play_round(self, state: State, action: Array, fault_draw: Array) -> tuple[State, TimeStep]:
        """`step` with its noise given: a drone breaks if its `fault_draw` is below the rate."""
        action = self.checked_action(action)
        steered = jnp.zeros(self.num_agents, bool)
        if self.auto_nav:
            action, steered = autonav.steer(state, action, fault_draw)
        new, snapshots, events = rules.transition(state, action, fault_draw)
        return new, _report(state, new, snapshots, events, (events["step"] > 0) & ~steered)

    @usual_flags
    def global_state(self, state: State) -> Array:
        drawn, size = state.scenario, self.grid_size
        cells = jnp.abs(jnp.vstack([state.position, drawn.target]) - drawn.spawn)
        distance = jnp.abs(state.position - drawn.target).sum(-1)
        coverage = bitplanes.count(state.discovered) / drawn.num_free
        return jnp.hstack([cells.ravel() / size, distance / size, state.alive, coverage])

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        from jaxswarm.envs.search import drawing

        return drawing.draw(self, figure, episode)


def _site(source: Any, spawn: Any, target: Any, density: Any, size: Any) -> tuple[Site | None, int]:
    """The site that these settings of `Search.create` describe, and the side of its planes."""
    generator = generators.SCATTERED if checks.is_none(source) else generators.named(source)
    generators.refuse_unused(generator, density=density, grid_size=size)
    if not generator:
        site = Site.of_map(source, spawn, target)
        return site, max(site.shape)
    if not (checks.is_none(spawn) and checks.is_none(target)):
        raise checks.InputError("spawn and target need a fixed map")
    size = checks.integer(
        "grid_size", USUAL_SIDE if checks.is_none(size) else size, 2, MAX_GRID_SIZE
    )
    return None if generator == generators.SCATTERED else Site((size, size), size, generator), size


def _report(
    before: State, state: State, snapshots: Snapshots, events: dict[str, Array], acted: Array
) -> TimeStep:
    drawn, obs = state.scenario, observations.observe(state, snapshots)
    knew_target = bitplanes.contains(before.beliefs.seen, drawn.target)
    gaps = [jnp.abs(each.position - drawn.target).sum(-1) for each in (before, state)]
    credited = state.found & ~before.found & state.alive & (events["found"] == 0)
    extras = {
        "team_credit": credited * rules.REWARDS["found"],
        "exploration": ~knew_target * events["new_cells"],
        "approach": knew_target * (gaps[0] - gaps[1]),
    }
    stream = shared_stream(state.found, state.done, len(acted))
    return TimeStep(
        obs=obs,
        action_mask=jax.vmap(bitplanes.neighbours_in, (None, 0))(drawn.free, state.position),
        reward=rules.reward(events),
        terms=events | {name: term.astype(jnp.float32) for name, term in extras.items()},
        potential=jnp.zeros(len(acted)),
        acted=acted,
        stream=jnp.where(state.alive, stream, BOOTSTRAPS),
        terminated=state.found,
        truncated=state.done & ~state.found,
        metrics=rules.metrics(state),
    )
