"""The `recharge` task: its settings, and the contract built from its parts."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import (
    DrawStep,
    Env,
    Episode,
    Features,
    Outcome,
    Policy,
    static,
)
from jaxswarm.envs.recharge import (
    baselines,
    heuristic,
    observations,
    rules,
    scenario,
    scoring,
)
from jaxswarm.envs.recharge.rules import State
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MAX_CHARGERS = 64
MAX_CLIENTS = 256
MAX_STEPS = 50_000  # Times MAX_CLIENTS, still a whole number that float32 can count to.
MAX_DRAIN = 0.1
# The mean drain by (chargers, clients), set so that the scripts save most clients but not all.
PRESET_DRAIN = {(1, 1): 0.008, (2, 4): 0.010, (4, 12): 0.008, (8, 32): 0.0068}
CHARGER_SUPPLY = 0.025  # Energy per step that other fleets are asked for, per charger.


class Recharge(Env):
    """Charger drones keep hovering clients alive. `docs/tasks/recharge.md` has the rules.

    Leaves are float32[] unless they say otherwise. Energy is in client batteries, and rates,
    costs and speeds are per step.
    """

    name = "recharge"
    centralised = False
    metrics = scoring.METRICS
    encoders: ClassVar[Mapping[str, Callable[[Any, Any], Features]]] = {
        "entities": observations.entities,
        "flat": observations.flat,
    }
    baselines: ClassVar[Mapping[str, Callable[[Any], Policy]]] = {
        "idle": baselines.Idle,
        "random": lambda env: RandomPolicy(),
        "nearest": lambda env: baselines.Scheduler(env, baselines.distance),
        "lowest_battery": lambda env: baselines.Scheduler(env, baselines.battery),
        "earliest_deadline": lambda env: baselines.Scheduler(env, baselines.deadline),
    }

    weights: dict[str, Array]
    curriculum: Array  # bool[]
    difficulty: Array
    sensing_radius: Array | None
    max_steps: Array  # int32[]
    arena: Array  # Its half-width.
    spawn_radius: Array
    ring: Array  # float32[2]; the least and the greatest distance of a client from the base
    start_battery: Array  # float32[2]; low and high
    drain: Array
    drain_spread: Array
    client_speed: Array
    retention: Array
    acceleration: Array
    capacity: Array
    hover_cost: Array
    thrust_cost: Array
    base_radius: Array
    refill_rate: Array
    transfer_radius: Array
    transfer_rate: Array
    transfer_floor: Array
    efficiency: Array
    need_level: Array
    num_chargers: int = static()
    num_clients: int = static()
    num_dims: int = static()
    num_nearest: int | None = static()
    moving_clients: bool = static()
    reward: str = static()  # Only names the preset that `weights` began as.

    @classmethod
    def create(
        cls,
        *,
        num_chargers: int = 2,
        num_clients: int = 4,
        num_dims: int = 2,
        num_nearest: int | None = None,
        moving_clients: bool = False,
        reward: str = "sound",
        weights: Mapping[str, float] | None = None,
        curriculum: bool = False,
        difficulty: float = 1.0,
        sensing_radius: float | None = None,
        max_steps: int = 1000,
        arena: float = 1.0,
        spawn_radius: float = 0.1,
        ring: tuple[float, float] = (0.5, 0.95),
        start_battery: tuple[float, float] = (0.6, 1.0),
        drain: float | None = None,
        drain_spread: float = 0.25,
        client_speed: float = 0.005,
        retention: float = 0.75,
        acceleration: float = 0.0125,
        capacity: float = 3.0,
        hover_cost: float = 0.002,
        thrust_cost: float = 0.002,
        base_radius: float = 0.15,
        refill_rate: float = 0.15,
        transfer_radius: float = 0.12,
        transfer_rate: float = 0.08,
        transfer_floor: float = 0.15,
        efficiency: float = 0.9,
        need_level: float = 0.8,
    ) -> Self:
        """Energy is in client batteries.

        Args:
            num_chargers: the agents
            num_clients: the drones to keep alive
            num_dims: 2, or 3 for a cube with 27 actions
            num_nearest: entries kept of each observed list; none: all
            moving_clients: clients fly straight, and reflect at walls
            reward: the preset weights of the reward's terms: sound or lazy
            weights: changes to single weights, such as {move: 0}
            curriculum: in training, difficulty rises from 0 to 1
            difficulty: 0 puts the clients near the base, and 1 on their ring
            sensing_radius: entries beyond it are not observed; none: no limit
            max_steps: of an episode
            arena: its half-width
            spawn_radius: chargers start this near the base
            ring: the least and the greatest distance of a client from the base
            start_battery: the range of the clients' first charge
            drain: mean per client and step; none: set by the fleet's size
            drain_spread: each client's drain is within this share of the mean
            client_speed: per step, if clients move
            retention: the share of its velocity that a charger keeps in a step
            acceleration: of a thrust
            capacity: of a charger, in client batteries
            hover_cost: energy per step
            thrust_cost: energy per step with thrust, on top of that
            base_radius: within which a charger refills
            refill_rate: energy per step
            transfer_radius: within which a charger serves a client
            transfer_rate: the most energy given per step
            transfer_floor: the energy that a charger keeps for itself
            efficiency: the share of what is given that arrives
            need_level: energy that arrives below this charge counts as needed
        """

        def real(name: str, value: Any, low: float, high: float) -> Array:
            return jnp.float32(checks.number(name, value, low, high))

        def pair(name: str, value: Any, low: float, high: float) -> Array:
            return jnp.array(checks.span(name, value, checks.number, low, high), jnp.float32)

        num_chargers = checks.integer("num_chargers", num_chargers, 1, MAX_CHARGERS)
        num_clients = checks.integer("num_clients", num_clients, 1, MAX_CLIENTS)
        reward = checks.choice("reward", reward, scoring.REWARDS)
        arena = checks.number("arena", arena, 0.1, 100)
        if checks.is_none(drain):
            scaled = min(CHARGER_SUPPLY * num_chargers / num_clients, MAX_DRAIN)
            drain = PRESET_DRAIN.get((num_chargers, num_clients), scaled)
        env = cls(
            num_chargers=num_chargers,
            num_clients=num_clients,
            num_dims=checks.integer("num_dims", num_dims, 2, 3),
            num_nearest=None
            if checks.is_none(num_nearest)
            else checks.integer("num_nearest", num_nearest, 1, MAX_CLIENTS),
            moving_clients=checks.flag("moving_clients", moving_clients),
            reward=reward,
            weights=_weights(reward, weights),
            curriculum=jnp.bool(checks.flag("curriculum", curriculum)),
            difficulty=real("difficulty", difficulty, 0, 1),
            sensing_radius=None
            if checks.is_none(sensing_radius)
            else real("sensing_radius", sensing_radius, 0, 1000),
            max_steps=jnp.int32(checks.integer("max_steps", max_steps, 1, MAX_STEPS)),
            arena=jnp.float32(arena),
            spawn_radius=real("spawn_radius", spawn_radius, 0, arena),
            ring=pair("ring", ring, 0, arena),
            start_battery=pair("start_battery", start_battery, 0.001, 1),
            drain=real("drain", drain, 1e-6, MAX_DRAIN),
            drain_spread=real("drain_spread", drain_spread, 0, 0.9),
            client_speed=real("client_speed", client_speed, 0, arena),
            retention=real("retention", retention, 0, 0.99),
            acceleration=real("acceleration", acceleration, 1e-4, arena),
            capacity=real("capacity", capacity, 0.001, 100),
            hover_cost=real("hover_cost", hover_cost, 0, 100),
            thrust_cost=real("thrust_cost", thrust_cost, 0, 100),
            base_radius=real("base_radius", base_radius, 0.001, 1000),
            refill_rate=real("refill_rate", refill_rate, 1e-4, 100),
            transfer_radius=real("transfer_radius", transfer_radius, 0.001, 1000),
            transfer_rate=real("transfer_rate", transfer_rate, 0, 100),
            transfer_floor=real("transfer_floor", transfer_floor, 0, 100),
            efficiency=real("efficiency", efficiency, 0.001, 1),
            need_level=real("need_level", need_level, 0, 1),
        )
        if env.moving_clients and env.client_speed > env.top_speed:
            raise checks.InputError(
                f"client_speed must not pass the chargers' top speed, {env.top_speed:.4g}"
            )
        return env

    @property
    def num_agents(self) -> int:
        return self.num_chargers

    @property
    def num_actions(self) -> int:
        return 3**self.num_dims

    @property
    def episode_steps(self) -> int:
        """Unless it is cut short, an episode lasts until its clients have run dry."""
        unaided = min(self.start_battery.tolist()) / self.drain.item()
        return max(1, min(self.max_steps.item(), int(unaided)))

    @property
    def discount(self) -> float:
        return 0.99

    @property
    def top_speed(self) -> Array:
        return self.acceleration / (1 - self.retention)

    @property
    def glide(self) -> Array:
        """Steps: a charger that coasts from now on travels this many times its velocity."""
        return self.retention / (1 - self.retention)

    def initial_state(self, key: Array) -> State:
        return scenario.sample(self, key)

    def transition(self, key: Array, state: State, action: Array) -> tuple[State, Outcome]:
        """`key` is unused, as steps are deterministic."""
        chargers, clients, flows = rules.transition(self, state.chargers, state.clients, action)
        new = state.replace(time=state.time + 1, chargers=chargers, clients=clients)
        terms = scoring.terms(self, state, new, action, flows)
        reward = sum((self.weights[name] * terms[name] for name in scoring.TERMS), jnp.float32(0))
        new = new.replace(tally=scoring.count(self, state, new, action, flows, reward))
        return new, Outcome(reward, terms, acted=state.chargers.alive)

    def ending(self, state: State) -> tuple[Array, Array]:
        """Losing every charger ends nothing, or it would dodge losses."""
        return ~state.clients.alive.any(), state.time >= self.max_steps

    def observe(self, state: State) -> observations.Obs:
        return observations.observe(self, state)

    def measure(self, state: State) -> dict[str, Array]:
        return scoring.metrics(self, state)

    def potential(self, state: State) -> Array:
        return self.weights["potential"] * scoring.potential(self, state)

    @usual_flags
    def global_state(self, state: State) -> Array:
        return observations.global_state(self, state)

    @usual_flags
    def heuristic(self, state: State) -> tuple[Array, Array]:
        return heuristic.advise(self, state)

    @usual_flags
    def at_progress(self, progress: Array) -> Self:
        """With `curriculum` on, the difficulty rises from 0 to 1 over the first half of a run."""
        rising = jnp.minimum(2 * progress, 1)
        return self.replace(difficulty=jnp.where(self.curriculum, rising, self.difficulty))

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        from jaxswarm.envs.recharge import drawing

        return drawing.draw(self, figure, episode)


def _weights(reward: str, changes: Any) -> dict[str, Array]:
    """A preset's weights, with the user's `changes` to single ones."""
    changes = {} if checks.is_none(changes) else changes
    if not isinstance(changes, Mapping):
        raise checks.InputError(f"weights must be a mapping such as {{move: 0}}, not {changes!r}")
    checks.known_keys("reward term", changes, scoring.WEIGHTS)
    chosen = {**scoring.REWARDS[reward], **changes}
    return {
        name: jnp.float32(checks.number(f"the weight of {name}", chosen.get(name, 0), -1e6, 1e6))
        for name in scoring.WEIGHTS
    }
