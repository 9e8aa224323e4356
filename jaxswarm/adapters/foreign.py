"""Another library's environment as a task of ours: what gymnax's and JaxMARL's have in common."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from jaxswarm import checks, registry
from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env, Metric, Outcome
from jaxswarm.envs.registry import TASKS
from jaxswarm.flags import usual_flags
from jaxswarm.nodes import is_key, named_leaves, static


class Report(NamedTuple):
    """What their reset or step came to."""

    state: Any
    obs: Sequence[Any]  # a pytree of arrays for each agent
    reward: ArrayLike = 0.0  # [agent]
    out: ArrayLike = False  # bool[agent]; done, though the episode may go on
    done: ArrayLike = False
    timed_out: ArrayLike = False  # whether, if it is done, that is by the step limit
    world: Any = None  # their global state, if they have one


class State(struct.PyTreeNode):
    theirs: Any
    obs: Array  # float32[agent, feature]; flattened, and padded with zeros
    world: Array | None  # float32[feature]
    out: Array  # bool[agent]
    done: Array  # bool[]
    timed_out: Array  # bool[]
    returns: Array  # float32[agent]
    length: Array  # int32[]


class Foreign(Env):
    """An environment of another library.

    Settings:
        variant: tells apart environments of one name that were built with other arguments
        params: the environment's parameters, by name
    """

    params: dict[str, Array]  # the leaves of theirs
    structure: Any = static()  # of theirs
    other: Any = static()
    variant: str = static()
    action_counts: tuple[int, ...] = static()  # of each agent

    library: ClassVar[str]
    # What `create` can rebuild, by variant. A run folder holds data only, and so no environment.
    wrapped: ClassVar[dict[str, Any]]
    metrics: ClassVar = {"episode_return": Metric(), "length": Metric(low=1)}
    cheap_reset = True  # Their own steps draw a start each time.

    @classmethod
    @usual_flags
    def wrap(cls, other: Any, params: Any, action_spaces: Sequence[Any]) -> Env:
        """The task, under a name by which this process can open its runs."""
        for space in action_spaces:
            if not hasattr(space, "n"):
                raise InputError(
                    f"from_{cls.library} takes Discrete actions only, and those of {other.name} "
                    f"are a {type(space).__name__}"
                )
        name = re.sub(r"[^\w.-]", "_", f"{cls.library}-{other.name}")
        if name not in TASKS:
            members = {"name": name, "wrapped": {}, "__module__": cls.__module__}
            registry.register(type(name, (cls,), members | {"__doc__": Foreign.__doc__}))
        task: Any = TASKS[name]
        variant = _digest([other, jax.tree.map(lambda _: None, params)])  # Leaves are settings.
        counts = tuple(int(space.n) for space in action_spaces)
        task.wrapped.pop(variant, None)  # The latest comes last.
        leaves, structure = _arrays(named_leaves(params)), jax.tree.structure(params)
        task.wrapped[variant] = task(leaves, structure, other, variant, counts)
        return task.wrapped[variant]

    @classmethod
    def create(cls, variant: str | None = None, params: Mapping[str, Any] | None = None) -> Self:
        """One that was wrapped in this process, by default the latest, with other `params`."""
        if (env := cls.wrapped.get(variant or next(reversed(cls.wrapped)))) is None:
            raise InputError(
                f"this is a {cls.name} that was built with other arguments (variant {variant}): "
                f"call from_{cls.library} on the same environment first"
            )
        leaves, params = env.params, params or {}
        checks.known_keys(f"{cls.name} parameter", params, leaves)
        changed = {name: _like(leaves[name], name, value) for name, value in params.items()}
        return env.replace(params=leaves | changed)

    @property
    def their_params(self) -> Any:
        like = jax.tree.unflatten(self.structure, range(self.structure.num_leaves))
        return jax.tree.unflatten(self.structure, [self.params[n] for n in named_leaves(like)])

    @property
    def num_agents(self) -> int:
        return len(self.action_counts)

    @property
    def num_actions(self) -> int:
        return max(self.action_counts)

    def their_reset(self, key: Array) -> Report:
        raise NotImplementedError

    def their_step(self, key: Array, state: State, action: Array) -> Report:
        """Without their auto-reset, which would lose the last observation."""
        raise NotImplementedError

    def initial_state(self, key: Array) -> State:
        return self._state(self.their_reset(key), jnp.zeros(self.num_agents), jnp.int32(0))

    def transition(self, key: Array, state: State, action: Array) -> tuple[State, Outcome]:
        action = jnp.where(action < np.array(self.action_counts), action, 0)  # Padding plays 0.
        report = self.their_step(key, state, action)
        reward = jnp.asarray(report.reward, jnp.float32).reshape(self.num_agents)
        new = self._state(report, state.returns + reward, state.length + 1)
        # An agent that is out keeps its stream, since the team's reward may still reach it.
        return new, Outcome(reward, acted=~state.out)

    def ending(self, state: State) -> tuple[Array, Array]:
        return state.done & ~state.timed_out, state.done & state.timed_out

    def observe(self, state: State) -> Array:
        return state.obs

    def measure(self, state: State) -> dict[str, Array]:
        return {"episode_return": state.returns.mean(), "length": state.length}

    def allowed_actions(self, state: State) -> ArrayLike:
        return np.arange(self.num_actions) < np.array(self.action_counts)[:, None]

    def global_state(self, state: State) -> Array:
        return state.obs.ravel() if state.world is None else state.world

    def _state(self, report: Report, returns: Array, length: Array) -> State:
        return State(
            theirs=_arrays(report.state),
            obs=padded([_vector(obs) for obs in report.obs]),
            world=None if report.world is None else _vector(report.world),
            out=jnp.full(self.num_agents, report.out, bool),
            done=jnp.asarray(report.done, bool).reshape(()),
            timed_out=jnp.asarray(report.timed_out, bool).reshape(()),
            returns=returns,
            length=length,
        )


def padded(rows: Sequence[Array], width: int = 0) -> Array:
    """[row, entry]: the rows, with zeros up to the longest or to `width`."""
    width = max(width, *map(len, rows))
    return jnp.stack([jnp.pad(row, (0, width - len(row))) for row in rows])


def _vector(tree: Any) -> Array:
    return jnp.concatenate([jnp.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=jnp.float32)


def _arrays(tree: Any) -> Any:
    """Without Python's numbers and weak types, in which their resets and steps may differ."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), tree)


def _like(leaf: Array, name: str, value: Any) -> Array:
    """A parameter's `value`, which may be text, with the shape of `leaf`."""
    if np.shape(value) != leaf.shape:
        raise InputError(f"{name} must have the shape {leaf.shape}, not {value!r:.200}")
    if leaf.dtype == bool:
        return jnp.array([checks.flag(name, x) for x in np.ravel(value)]).reshape(leaf.shape)
    numbers = np.reshape(
        [checks.number(name, x, -np.inf, np.inf) for x in np.ravel(value)], leaf.shape
    )
    # A default such as 1 does not make its parameter a whole number.
    return jnp.asarray(numbers, jnp.float32 if (numbers != numbers.round()).any() else leaf.dtype)


def _digest(other: Any) -> str:
    """The same in every process for environments that were built alike."""
    return hashlib.sha256("\n".join(_contents(other, ())).encode()).hexdigest()[:12]


def _contents(value: Any, within: tuple[int, ...]) -> Iterator[str]:
    """Every number and name that an object holds, its functions' closures included."""
    parts: Any = ()
    value = inspect.unwrap(value) if callable(value) else value
    if id(value) in within:
        return
    if value is None or isinstance(value, str | int | float):
        yield repr(value)
    elif isinstance(value, Array | np.ndarray | np.generic):
        yield repr((jax.random.key_data(jnp.asarray(value)) if is_key(value) else value).tolist())
    elif isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, list | tuple):
        parts = value
    elif inspect.isfunction(value):
        parts = [inspect.getclosurevars(value).nonlocals]
    elif not (inspect.isclass(value) or inspect.ismodule(value)):
        parts = [type(value).__name__, getattr(value, "__dict__", None)]
    for part in parts:
        yield from _contents(part, (*within, id(value)))
