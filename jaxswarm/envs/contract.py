"""What every task offers, and all that learners, planners and evaluation may rely on.

Everything here describes one world. Callers add `vmap` and `scan`, and keep the axis order
[time, env, agent, ...].
"""

import dataclasses
import functools
import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.flags import usual_flags
from jaxswarm.nodes import Node, mismatch, named_leaves, strong
from jaxswarm.nodes import static as static  # Tasks mark their fields with it.
from jaxswarm.options import check_of

if TYPE_CHECKING:
    from matplotlib.figure import SubFigure

# What becomes of an agent's stream of values after a step (`TimeStep.stream`).
GOES_ON = 0
BOOTSTRAPS = 1  # Cut short by something that is not the agent's doing: estimate the rest.
ENDS = 2  # Nothing follows: the rest is worth 0.

# A term of this name has mean 0 whatever the action, and follows the noise of the return.
# Subtracting it changes no expectation, and lets a planner tell actions apart much sooner.
LUCK = "luck"

FEATURE_BOUND = 25.0  # No encoder's output may be larger in size, at any setting.


def compiled[F: Callable[..., Any]](function: F) -> F:
    """`jax.jit` that keeps the signature, so that a bare call in a notebook is fast too."""
    return usual_flags(cast(F, jax.jit(function)))


class TimeStep(struct.PyTreeNode):
    """What `reset` and `step` report. Where one controller decides, every agent's entry of
    `reward`, `terms`, `potential` and `stream` is the team's.

    `acted` and `stream` together tell a learner what the step was to each agent:

    | acted | stream     | example                       | meaning                             |
    |-------|------------|-------------------------------|-------------------------------------|
    | true  | any        |                               | an ordinary step                    |
    | false | GOES_ON    | a dead charger                | a step of value, but no decision    |
    | false | BOOTSTRAPS | a fault, a wreck, padding     | no step: the last one bootstraps    |
    | false | ENDS       | a teammate found it first     | no decision, but a last reward      |
    """

    obs: Any  # A compact pytree. Encoders expand it.
    action_mask: Array  # bool[agent, action]; true = allowed
    reward: Array  # float32[agent]; the task's own, unshaped
    terms: dict[str, Array]  # float32[agent] each; unweighted, for a recipe to weigh
    potential: Array  # float32[agent]; Φ of the new state, for the learner to shape with
    acted: Array  # bool[agent]; whether the action took effect
    stream: Array  # int8[agent]; GOES_ON, BOOTSTRAPS or ENDS
    terminated: Array  # bool[]
    truncated: Array  # bool[]; never together with `terminated`
    metrics: dict[str, Array]  # float32[] each; finite; of the episode so far

    @property
    def done(self) -> Array:
        """bool[]: terminated or truncated."""
        return self.terminated | self.truncated


def shared_stream(terminated: Array, truncated: Array, num_agents: int) -> Array:
    """int8[agent]: the streams of agents that all last as long as the episode."""
    stream = jnp.where(terminated, ENDS, jnp.where(truncated, BOOTSTRAPS, GOES_ON))
    return jnp.full(num_agents, stream, jnp.int8)


class Features(struct.PyTreeNode):
    """What an encoder makes of an observation: float32 of order 1, ready for a network.

    A `row` axis has one entry per agent, or a single one that a controller's agents share.
    """

    vector: Array  # [row, feature]
    entities: Array | None = None  # [row, entity, feature]; a set, in any order
    entity_mask: Array | None = None  # bool[row, entity]; true = present
    pairs: Array | None = None  # [agent, entity, feature]; where action e picks entity e
    bearings: Array | None = None  # [agent, entity, action]; how well a move heads for it
    planes: Array | None = None  # [row, height, width, channel]
    local_planes: Array | None = None  # [row, height, width, channel]; centred on the agent
    # int32[agent, action], if the view is mirrored: the view's own name for each of the task's
    # actions. A task's default encoder has none, so that its features suit any algorithm.
    action_order: Array | None = None
    prior: Array | None = None  # [agent, action]; a first guess at the scores, to be corrected


@dataclasses.dataclass(frozen=True)
class Metric:
    """How to summarise one entry of `TimeStep.metrics` over episodes."""

    binary: bool = False  # 0 or 1 per episode, so a Wilson interval applies
    defined_by: str | None = None  # the binary metric that must be 1 for this one to count
    shown: bool = True  # whether tables have a column for it; JSON always has it
    lower_is_better: bool = False
    low: float = -math.inf  # No episode's value is less, so no interval reaches below it.
    high: float = math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, 1) if self.binary else (self.low, self.high)

    def defined(self, metrics: Mapping[str, Any]) -> Any:
        """Where this one counts, given all the metrics of one episode or of many."""
        return metrics[self.defined_by] > 0 if self.defined_by else np.True_


class Policy(Node):
    """Chooses actions. A pytree, so that new weights need no new compilation."""

    # If true, `act` gets the task's state in place of `obs`. The docs mark each such policy.
    reads_state: ClassVar[bool] = False
    # In evaluation. None suits the device; a policy that fills it with fewer names their number.
    episodes_at_once: ClassVar[int | None] = None

    def for_env(self, env: Env) -> Self:
        """This policy with `env` in place of the task that it holds, whose settings it reads.

        Raises `InputError` if it cannot serve `env`. Evaluating, sweeping and watching call it.
        """

        def is_part(node: Any) -> bool:
            return isinstance(node, Env | Policy) and node is not self

        def rebind(node: Any) -> Any:
            if isinstance(node, Policy):
                return node.for_env(env)
            if isinstance(node, Env) and node.name not in env.lineage():
                raise InputError(f"this policy is for {node.name}, not for {env.name}")
            return env if isinstance(node, Env) else node

        return jax.tree.map(rebind, self, is_leaf=is_part)

    def view(self, state: Any, ts: TimeStep) -> Any:
        """What `act` gets as `obs`. Planners take both the state and the time step."""
        return state if self.reads_state else ts.obs

    def init(self, key: Array) -> Any:
        """The memory at the start of an episode."""
        return ()

    def act(self, key: Array, memory: Any, obs: Any, action_mask: Array) -> tuple[Any, Array]:
        """The new memory and the action, int32[agent]."""
        raise NotImplementedError

    def metrics(self, memory: Any) -> dict[str, Array]:
        """float32[] each: the policy's own figures for an episode, such as a search's depth."""
        return {}


@dataclasses.dataclass(frozen=True)
class Episode:
    """What a drawing may show, as NumPy arrays. Entry t is the world after t steps.

    Only `states` is sure to be there: a state that is drawn alone has no more than that.
    """

    states: Sequence[Any]
    steps: Sequence[TimeStep] = ()
    policy: Policy | None = None
    memories: Sequence[Any] = ()  # the policy's, as its next `act` gets them
    actions: Sequence[Any] = ()  # int32[agent] each; entry t leads from state t to the next


# Adds to a drawing's axes what is to be seen after that many steps (see `Env.draw`).
DrawStep = Callable[[int], None]


class Outcome(NamedTuple):
    """What `Env.transition` may report in place of a bare reward.

    Each array is [agent], or one value for all agents.
    """

    reward: ArrayLike
    terms: Mapping[str, ArrayLike] | None = None  # named parts, unweighted, for a recipe to weigh
    acted: ArrayLike = True  # whether the agent's action took effect


def _random_policy(env: Env) -> Policy:
    from jaxswarm.envs.sampling import RandomPolicy  # Only now, since that module imports this.

    return RandomPolicy()


def _as_it_is(env: Env, obs: Array) -> Features:
    if not hasattr(obs, "shape") or obs.ndim != 2:
        raise InputError(
            f"{env.name}'s observe must return one array, [agent, feature], unless the task has "
            "an encoder of its own"
        )
    return Features(obs)


class Env(Node):
    """A task with its settings. Fields that fix shapes are `static`; the rest are leaves.

    A task defines `num_agents`, `num_actions` and `metrics`, and for one world `initial_state`,
    `transition`, `ending`, `observe` and `measure`. From these come `reset` and `step`, which it
    may also write itself. The other members are optional.
    """

    name: ClassVar[str]  # by default, that of the class
    # True: one controller decides, and values are the team's. False: each agent has its own.
    centralised: ClassVar[bool] = False
    metrics: ClassVar[Mapping[str, Metric]]  # The first is the headline.
    # Functions of (env, obs), whose results a network reads. The first is the default.
    encoders: ClassVar[Mapping[str, Callable[[Any, Any], Any]]] = {"plain": _as_it_is}
    # Scripts for the final table, as functions of the task.
    baselines: ClassVar[Mapping[str, Callable[[Any], Policy]]] = {"random": _random_policy}
    # A hint: true where a start for every world costs less than picking out the finished ones.
    cheap_reset: ClassVar[bool] = False
    # A hint: `AutoReset.step` makes starts for this share at a time, about what ends in a step.
    ending_share: ClassVar[float] = 1 / 32
    _registered_as: ClassVar[str] = "task"

    def __init_subclass__(cls) -> None:
        cls.name = getattr(cls, "name", cls.__name__)
        super().__init_subclass__()

    @classmethod
    def create(cls, *unnamed: Any, **settings: Any) -> Self:
        """Checks the keywords of `make` and builds the task. By default they are its fields."""
        if unnamed:
            raise InputError(f"give the settings of {cls.name} by name")
        fields, values = {field.name: field for field in dataclasses.fields(cls)}, {}
        checks.known_keys(f"{cls.name} setting", settings, fields)
        for name, field in fields.items():
            factory = field.default_factory
            default = field.default if factory is dataclasses.MISSING else factory()
            if (value := settings.get(name, default)) is dataclasses.MISSING:
                raise InputError(f"{cls.name} needs the setting {name}")
            value = check_of(field)(name, value)
            is_leaf = field.metadata.get("pytree_node", True) and value is not None
            if is_leaf and isinstance(value, str):
                raise InputError(f"{name} is text, so {cls.name} must declare it `static`")
            values[name] = strong(jnp.asarray(value)) if is_leaf else value
        return cls(**values)

    def settings(self) -> dict[str, Any]:
        """Plain values with which `make` rebuilds this task, whatever files have moved."""
        return {name: plain(getattr(self, name)) for name in keywords(type(self))}

    def changes_from(self, settings: Mapping[str, Any]) -> list[str]:
        own = self.settings()
        return [name for name in own | dict(settings) if settings.get(name) != own.get(name)]

    @property
    def num_agents(self) -> int:
        """The length of the agent axis."""
        raise _missing(self, "num_agents")

    @property
    def num_actions(self) -> int:
        """Each agent's action is a whole number below this."""
        raise _missing(self, "num_actions")

    @property
    def num_streams(self) -> int:
        """How many streams of values a world has: the team's, or one for each agent."""
        return 1 if self.centralised else self.num_agents

    @property
    def episode_steps(self) -> int:
        """A hint: at most the mean length of an episode. It is read outside `jit`.

        A rollout draws one start for every so many of its steps before it begins, and worlds rest
        if those run out. At 1 it draws one within every step, which always suffices.
        """
        return 1

    @property
    def discount(self) -> float | Array:
        """The γ of learners and planners, unless a recipe sets its own."""
        return 0.99

    @compiled
    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        """Starts an episode in one world. Returns its state, and a `TimeStep` that pays nothing."""
        state = strong(self.initial_state(key))
        _, outcome = jax.eval_shape(
            _transition, self, jax.random.key(0), state, jnp.zeros(self.num_agents, int)
        )
        return state, self.time_step(state, jax.tree.map(jnp.zeros_like, outcome))

    @compiled
    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, TimeStep]:
        """Advances one world by `action`, int32[agent]. Returns its state and a `TimeStep`.

        A finished episode is absorbing: its state, flags and metrics stay, and it pays nothing.
        """
        new = _transition(self, key, state, self.checked_action(action))
        over, still = (
            jnp.logical_or(*self.ending(state)),
            (state, jax.tree.map(jnp.zeros_like, new[1])),
        )
        state, outcome = jax.tree.map(functools.partial(jnp.where, over), still, new)
        return state, self.time_step(state, outcome)

    def initial_state(self, key: Array) -> Any:
        """The state at the start of an episode: any pytree of arrays, with no key in it."""
        raise _missing(self, "initial_state")

    def transition(self, key: Array, state: Any, action: Array) -> tuple[Any, Outcome | ArrayLike]:
        """The next state of an unfinished episode, and its reward or an `Outcome`."""
        raise _missing(self, "transition")

    def ending(self, state: Any) -> tuple[ArrayLike, ArrayLike]:
        """Whether the episode has terminated, and whether it is truncated. The first wins a tie."""
        raise _missing(self, "ending")

    def observe(self, state: Any) -> Any:
        """What a policy may read. For the default encoder, float32[agent, feature] of order 1."""
        raise _missing(self, "observe")

    def measure(self, state: Any) -> Mapping[str, ArrayLike]:
        """A number for each of `metrics`, of the episode so far."""
        raise _missing(self, "measure")

    def allowed_actions(self, state: Any) -> ArrayLike:
        """The action mask, bool[agent, action] or [action]. By default, all are allowed."""
        return True

    def potential(self, state: Any) -> ArrayLike:
        """Φ, float32[agent] or one for all, with which learners shape rewards. By default 0."""
        return 0.0

    def time_step(self, state: Any, outcome: Outcome) -> TimeStep:
        def each(value: ArrayLike, dtype: Any = jnp.float32) -> Array:
            return jnp.full(self.num_agents, value, dtype)

        def paid(value: ArrayLike) -> Array:
            return each(jnp.mean(value) if self.centralised and jnp.ndim(value) else value)

        flags, measured = self.ending(state), self.measure(state)
        if not isinstance(flags, tuple | list) or [jnp.shape(flag) for flag in flags] != [(), ()]:
            raise InputError(
                f"{self.name}'s ending must return (terminated, truncated), each one flag for "
                "the whole team"
            )
        if missing := self.metrics.keys() - measured.keys():
            raise InputError(f"{self.name}'s measure gives no {min(missing)}, one of its metrics")
        terminated, truncated = (jnp.asarray(flag, bool) for flag in flags)
        truncated &= ~terminated
        shape = self.num_agents, self.num_actions
        return TimeStep(
            obs=self.observe(state),
            action_mask=jnp.full(shape, self.allowed_actions(state), bool),
            reward=paid(outcome.reward),
            terms={name: paid(term) for name, term in (outcome.terms or {}).items()},
            potential=paid(self.potential(state)),
            acted=each(outcome.acted, bool),
            stream=shared_stream(terminated, truncated, self.num_agents),
            terminated=terminated,
            truncated=truncated,
            metrics={name: jnp.asarray(x, jnp.float32) for name, x in measured.items()},
        )

    @usual_flags
    def shapes(self) -> tuple[Any, TimeStep]:
        """The shapes and dtypes of a state and a time step. Compiles nothing."""
        return jax.eval_shape(lambda: self.reset(jax.random.key(0)))

    def checked_action(self, action: Any) -> Array:
        """`action` as int32[agent]. Any other shape would be broadcast without a word."""
        action = jnp.asarray(action)
        if action.shape != (self.num_agents,) or not jnp.issubdtype(action.dtype, jnp.integer):
            raise InputError(
                f"an action is {self.num_agents} integers, one for each agent, "
                f"not {action.dtype}{list(action.shape)}"
            )
        return action.astype(jnp.int32)

    def global_state(self, state: Any) -> Array:
        """float32[feature]: what a central critic may see in training. Nothing else needs it."""
        raise InputError(
            f"a central critic needs the global state; give {type(self).__name__} a method "
            "global_state(state)"
        )

    @classmethod
    def lineage(cls) -> list[str]:
        """Its name, and those of the tasks that it extends. Their policies may serve it too."""
        return [vars(kind)["name"] for kind in cls.__mro__ if "name" in vars(kind)]

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether the task has its own version of an optional method."""
        return getattr(cls, method) is not getattr(Env, method)

    def heuristic(self, state: Any) -> tuple[Array, Array]:
        """A guess for tree search, in units of the team's return: each action's worth up to a
        constant, float32[agent, action], and the state's value. Zeros make rollouts random."""
        return jnp.zeros((self.num_agents, self.num_actions)), jnp.float32(0)

    def at_progress(self, progress: Array) -> Self:
        """The curriculum: the task to train on when `progress`, 0 to 1, of a run is done.

        It serves `reset` and `step` only. Encoders and evaluation get the task as it was made.
        """
        return self

    def recipes(self, learner: str) -> Mapping[str, Mapping[str, Any]]:
        """Your own recipes for the learner of that name: options, by the recipe's name.

        "default" applies unless another is named. In a subclass of a built-in task, they go on
        top of that task's.
        """
        return {"default": {}}

    def draw(self, figure: "SubFigure", episode: Episode) -> DrawStep:
        """Draws the axes, the legend and whatever else stays put, and returns what draws the rest.

        That function only adds artists to those axes, for steps in any order. The viewer takes
        them away after each frame. Import matplotlib here, so that training never loads it.
        """
        raise InputError(
            f"{self.name} has no drawing; give {type(self).__name__} a method "
            "draw(figure, episode), as jaxswarm.Env.draw describes"
        )


def keywords(task: type[Env]) -> dict[str, Any]:
    """The settings that `make` takes for a task, and their defaults."""
    own = getattr(task.create, "__func__", None) is not vars(Env)["create"].__func__
    taken = inspect.signature(task.create if own else task, annotation_format=Format.FORWARDREF)
    return {name: parameter.default for name, parameter in taken.parameters.items()}


@jax.jit  # So that `reset`, which needs its shapes, and `step` share one trace.
def _transition(env: Env, key: Array, state: Any, action: Array) -> tuple[Any, Outcome]:
    new, outcome = env.transition(key, state, action)
    new = strong(new)
    if problem := mismatch(state, named_leaves(new)):
        raise InputError(
            f"{env.name}'s transition must keep the state's shapes and dtypes: {problem}"
        )
    return new, outcome if isinstance(outcome, Outcome) else Outcome(outcome)


def _missing(env: Env, member: str) -> InputError:
    return InputError(f"{type(env).__name__} must define {member}, as every task does")


def plain(value: Any) -> Any:
    """A setting as JSON holds it."""
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if value is None or isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.dtype == np.float32:  # Through text, so that 0.2 is not 0.20000000298.
        array = array.astype(str).astype(float)
    return array.tolist()
