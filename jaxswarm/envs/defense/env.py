"""The `defense` task: its settings, and the contract around its rules."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm import checks
from jaxswarm.envs.contract import (
    DrawStep,
    Env,
    Episode,
    Features,
    Metric,
    Outcome,
    Policy,
    static,
)
from jaxswarm.envs.defense import baselines, noise, observations, rules
from jaxswarm.envs.defense.rules import State
from jaxswarm.envs.defense.scenario import NUM_DRAWS, STEP_TIME, draw_swarm
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

MAX_DRONES = 4096
MAX_ROWS = 16  # Zones, effectors, and classes of speed, payload or body.
MAX_LENGTH = 1000.0  # Coordinates; beyond this float32 would blur the miss distance.
HORIZONS = (10, 25, 50, 100, 200, 400)  # Steps to arrival by which a critic sorts the cost.


class Defense(Env):
    """One controller assigns fixed effectors to scripted drones; an arrival costs damage.

    The agents are the effectors. Action i picks the drone in slot i; `noisy` mode adds a last
    action, hold.
    """

    name: ClassVar[str] = "defense"
    centralised: ClassVar[bool] = True
    ending_share: ClassVar[float] = 1 / 128
    metrics: ClassVar[Mapping[str, Metric]] = {
        "damage": Metric(lower_is_better=True, low=0, high=100),
        "tracking": Metric(low=0, high=1),
        "utilization": Metric(low=0, high=1),
        "length": Metric(shown=False, low=1),
    }
    encoders: ClassVar[Mapping[str, Callable[[Any, Any], Features]]] = {
        "sets": observations.sets,
        "published": observations.published,
        "threats": observations.threats,
    }
    baselines: ClassVar[Mapping[str, Callable[[Any], Policy]]] = {
        "random": baselines.Random,
        "classic": baselines.Classic,
        "assignment": baselines.Assignment,
    }

    num_drones: Array  # int32[(low, high)]
    zones: Array  # float32[zone, (x, y, radius, value)]
    effectors: Array  # float32[effector, xyz]
    speeds: Array  # float32[speed]; length per unit of time
    speed_probs: Array  # float32[speed]
    payload_costs: Array  # float32[payload]; multiplies the zone's value
    payload_probs: Array  # float32[payload]
    payload_reports: Array  # float32[true payload, reported payload]; probabilities
    body_noise: Array  # float32[body]; σ of a detection, length
    body_probs: Array  # float32[body]
    body_reports: Array  # float32[true body, reported body]; probabilities
    start_box: Array  # float32[xyz, (low, high)]
    via_box: Array  # float32[xyz, (low, high)]
    stray_box: Array  # float32[xyz, (low, high)]; the goals of drones bound for no zone
    observation: str = static()
    num_slots: int = static()

    @classmethod
    def create(
        cls,
        observation: str = "noisy",
        num_drones: Any = 50,
        num_slots: Any = None,
        zones: Any = ((-30, -50, 10, 2), (-30, 50, 30, 5), (-60, -10, 20, 10)),
        effectors: Any = ((0, -60, 0), (0, -20, 0), (0, 20, 0), (0, 60, 0)),
        speeds: Any = (10, 20, 30),
        speed_probs: Any = (0.4, 0.4, 0.2),
        payload_costs: Any = (1, 3, 9),
        payload_probs: Any = (0.6, 0.3, 0.1),
        payload_reports: Any = ((0.8, 0.1, 0.1), (0.3, 0.4, 0.3), (0.1, 0.2, 0.7)),
        body_noise: Any = (0.25, 0.5, 0.75),
        body_probs: Any = (0.3, 0.4, 0.3),
        body_reports: Any = ((0.8, 0.1, 0.1), (0.1, 0.8, 0.1), (0.1, 0.1, 0.8)),
        start_box: Any = ((95, 100), (-100, 100), (25, 50)),
        via_box: Any = ((-20, 80), (-100, 100), (10, 45)),
        stray_box: Any = ((-100, 0), (-100, 100), (0, 50)),
    ) -> Self:
        """The defaults are the benchmark's.

        Args:
            observation: noisy, or published: the source's, which gives more away
            num_drones: in the swarm; a pair is drawn from for each episode
            num_slots: pads the swarm to this size; none: the most drones
            zones: x, y, radius and value of each
            effectors: x, y and z of each
            speeds: the drones' classes of speed
            speed_probs: the chance of each
            payload_costs: by class of payload; multiplies a zone's value
            payload_probs: the chance of each
            payload_reports: by true payload, the chance of each report
            body_noise: by class of body, the spread of a detection
            body_probs: the chance of each
            body_reports: by true body, the chance of each report
            start_box: where drones start: low and high for x, y and z
            via_box: where their waypoints lie
            stray_box: where those bound for no zone fly to
        """
        low, high = checks.span("num_drones", num_drones, checks.integer, 1, MAX_DRONES)
        num_slots = high if checks.is_none(num_slots) else num_slots
        zones = _table("zones", zones, (None, 4), -MAX_LENGTH, MAX_LENGTH)
        for size in np.asarray(zones)[:, 2:].flat:
            checks.number("a zone's radius and value", size, 0.01, MAX_LENGTH)
        speeds = _table("speeds", speeds, (None,), 1, 1000)
        payload_costs = _table("payload_costs", payload_costs, (None,), 0.01, 1000)
        body_noise = _table("body_noise", body_noise, (None,), 0.01, 10)
        payloads, bodies = len(payload_costs), len(body_noise)
        return cls(
            observation=checks.choice("observation", observation, ("noisy", "published")),
            num_slots=checks.integer("num_slots", num_slots, high, MAX_DRONES),
            num_drones=jnp.array([low, high], jnp.int32),
            zones=zones,
            effectors=_table("effectors", effectors, (None, 3), -MAX_LENGTH, MAX_LENGTH),
            speeds=speeds,
            speed_probs=_probs("speed_probs", speed_probs, (len(speeds),)),
            payload_costs=payload_costs,
            payload_probs=_probs("payload_probs", payload_probs, (payloads,)),
            payload_reports=_probs("payload_reports", payload_reports, (payloads, payloads)),
            body_noise=body_noise,
            body_probs=_probs("body_probs", body_probs, (bodies,)),
            body_reports=_probs("body_reports", body_reports, (bodies, bodies)),
            start_box=_box("start_box", start_box),
            via_box=_box("via_box", via_box),
            stray_box=_box("stray_box", stray_box),
        )

    @property
    def noisy(self) -> bool:
        return self.observation == "noisy"

    @property
    def num_agents(self) -> int:
        return len(self.effectors)

    @property
    def num_actions(self) -> int:
        return self.num_slots + self.noisy

    @property
    def num_zones(self) -> int:
        return len(self.zones)

    @property
    def zone_centres(self) -> Array:
        """float32[xyz, zone]."""
        return jnp.pad(self.zones[:, :2].T, ((0, 1), (0, 0)))

    @property
    def episode_steps(self) -> int:
        """Until the swarm has flown to the farthest zone, or each drone has had a shot."""
        start, zones, speeds = jax.device_get((self.start_box, self.zones, self.speeds))
        way = np.linalg.norm(start[:2].mean(1) - zones[:, :2], axis=-1).max()
        shots = rules.CYCLE * min(self.num_drones.tolist()) / self.num_agents
        return max(1, int(min(way / (speeds.mean() * STEP_TIME), shots)))

    @property
    def discount(self) -> float:
        return 0.998

    def initial_state(self, key: Array) -> State:
        traits, errors = noise.sample(key, (NUM_DRAWS, self.num_slots), (3, self.num_slots))
        swarm = draw_swarm(self, traits)
        return rules.initial_state(swarm, self.num_agents, swarm.noise * errors)

    def transition(self, key: Array, state: State, action: Array) -> tuple[State, Outcome]:
        draw, errors = noise.sample(key, (self.num_agents,), (3, self.num_slots))
        if not self.noisy:  # The published task has no hold, by any number.
            action = jnp.clip(action, 0, state.swarm.size - 1)
        new = rules.transition(state, self.effectors.T, action, draw, state.swarm.noise * errors)
        return new, self.outcome(state, new)

    def outcome(self, old: State, new: State) -> Outcome:
        """What the step from `old` to `new` paid the controller."""

        def newly(status: int) -> Array:
            became = (new.status == status) & (old.status != status)
            return jnp.where(became, new.swarm.cost, 0).sum()

        return Outcome(-newly(rules.ARRIVED), {"stopped": newly(rules.STOPPED)})

    def ending(self, state: State) -> tuple[Array, bool]:
        return state.terminated, False

    def observe(self, state: State) -> observations.Obs:
        return observations.observe(self, state)

    def allowed_actions(self, state: State) -> Array:
        return jnp.append(state.status == rules.ACTIVE, True)[: self.num_actions]

    def potential(self, state: State) -> Array:
        return -rules.cost_share(state, rules.ACTIVE)

    def measure(self, state: State) -> dict[str, Array]:
        effector_steps = jnp.maximum(state.time, 1) * self.num_agents
        return {
            "damage": 100 * rules.cost_share(state, rules.ARRIVED),
            "tracking": state.num_locked / effector_steps,
            "utilization": state.num_busy / effector_steps,
            "length": state.time,
        }

    @usual_flags
    def global_state(self, state: State) -> Array:
        """The cost still in flight, by true noise and time to arrival. Fits any swarm size."""
        swarm = state.swarm
        cost = jnp.where(state.status == rules.ACTIVE, swarm.cost, 0)
        due = swarm.paths.arrival_time - state.time <= jnp.array(HORIZONS)[:, None]
        body = swarm.noise == self.body_noise[:, None]
        return 4 * ((body * cost) @ due.T.astype(jnp.float32)).ravel()

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        from jaxswarm.envs.defense import drawing

        return drawing.draw(self, figure, episode)


def _table(name: str, value: Any, shape: tuple[int | None, ...], low: float, high: float) -> Array:
    """float32 numbers in [low, high]. A first axis of None takes 1 to MAX_ROWS entries."""
    try:
        cells = np.array(value, dtype=object, ndmin=1)
    except ValueError:  # Nested arrays of unequal shapes.
        cells = np.empty(0, object)
    rows = shape[0] or min(max(len(cells), 1), MAX_ROWS)
    if cells.shape != (rows, *shape[1:]):
        wanted = " lists of ".join(str(size or f"1 to {MAX_ROWS}") for size in shape)
        raise checks.InputError(f"{name} must be a list of {wanted} numbers, not {value}")
    numbers = [checks.number(name, cell, low, high) for cell in cells.flat]
    return jnp.asarray(np.reshape(numbers, cells.shape), jnp.float32)


def _probs(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Distributions along the last axis."""
    probs = _table(name, value, shape, 0, 1)
    if not np.allclose(np.sum(np.asarray(probs), -1), 1, atol=1e-4):
        raise checks.InputError(f"{name} must sum to 1{' in each row' * (len(shape) > 1)}: {value}")
    return probs


def _box(name: str, value: Any) -> Array:
    box = _table(name, value, (3, 2), -MAX_LENGTH, MAX_LENGTH)
    if (np.diff(box) < 0).any():
        raise checks.InputError(f"{name} must give (low, high) for x, y and z, not {value}")
    return box
