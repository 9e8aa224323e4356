"""Names for tasks, learners, networks, encoders and optimizers.

A run folder holds data only, so it records each of its parts by name. Loading imports nothing.
"""

import functools
import re
import secrets
from collections.abc import Collection
from typing import Any, Self

import flax.linen as nn
import optax

from jaxswarm import checks

KINDS = ("task", "learner", "network", "encoder", "optimizer")
REGISTERED: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
MADE_UP = r"-[0-9a-f]{8}\b"  # how a name ends that `part` had to make up


class Part(str):
    """A name that carries its value. Two are equal only if their values are the same object, so
    a class that a notebook defines anew is compiled anew."""

    value: Any

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        part = cls(name)
        part.value = value
        return part

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, other) is True and getattr(other, "value", self.value) is self.value

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def register(value: Any = None, /, *, name: str | None = None) -> Any:
    """Makes a part known by name to the commands, and to run folders in other processes.

    Works as a call, as `@register` and as `@register(name=...)`.

    Args:
        value: A subclass of `Env` or of `Learner`, a Flax module or its class, an encoder
            function, or an optax optimizer.
        name: By default a task's or a learner's `name`, and else that of the class or function.
            An optimizer needs one.

    Returns:
        `value`.
    """
    if value is None:
        return functools.partial(register, name=name)
    kind = _kind(value)
    if not (name := name or _own_name(value)):
        raise checks.InputError(f"this {kind} has no name of its own: register(..., name=NAME)")
    if kind == "task" and name != value.name:
        raise checks.InputError(f"a task goes by its own `name`, which is {value.name!r}")
    REGISTERED[kind][name] = value
    return value


def part(kind: str, given: Any, taken: Collection[str] = ()) -> Part:
    """The part of that name, or the `given` value under its name.

    A value that nobody registered is registered now, so that this process can open its runs. It
    gets its own name if that is free and tells it apart, and else one that nothing else can have.
    """
    table = REGISTERED[kind]
    if isinstance(given, Part):
        return given
    if isinstance(given, str):
        return Part.of(given, table[known(kind, given, [*taken, *table])])
    if _kind(given) != kind:
        raise checks.InputError(f"{given!r:.200} is no {kind}")
    for name, value in reversed(table.items()):
        if value is given and name not in taken:
            return Part.of(name, given)
    name = _own_name(given) or ""
    if not name or name in table or name in taken or getattr(given, "__closure__", None):
        name = f"{name or kind}-{secrets.token_hex(4)}"
    table[name] = given
    return Part.of(name, given)


def adopt(kind: str, name: str | None, value: Any) -> None:
    """Registers `value` under the name that a saved run has for it, if that name is free."""
    if not name or _kind(value) != kind:
        raise checks.InputError(f"this run has no such {kind}: {value!r:.200}")
    if isinstance(value, nn.Module) and name == type(value).__name__:
        value = type(value)  # The run has its fields.
    held = REGISTERED[kind].setdefault(name, value)
    if held is not value and not re.search(MADE_UP, name):
        raise checks.InputError(f"this run's {kind} is {name}, which is another")


def known(kind: str, name: Any, names: Collection[str]) -> str:
    """`checks.choice`, with what to do about a user's own."""
    try:
        return checks.choice(kind, name, names)
    except checks.InputError as error:
        raise checks.InputError(
            f"{error}. If it is your own, import the module that registers it (--import MODULE), "
            f"or call jaxswarm.register(..., name={name!r})."
        ) from None


def _kind(value: Any) -> str:
    if isinstance(value, type) and hasattr(value, "_registered_as"):
        return value._registered_as
    if isinstance(value, nn.Module) or (isinstance(value, type) and issubclass(value, nn.Module)):
        return "network"
    if isinstance(value, optax.GradientTransformation):
        return "optimizer"
    if callable(value):
        return "encoder"
    raise checks.InputError(
        f"{value!r:.200} is no class of task or learner, no Flax module, no encoder function and "
        "no optax optimizer"
    )


def _own_name(value: Any) -> str | None:
    if hasattr(value, "_registered_as"):
        return value.name
    name = getattr(value, "__name__", "")
    return name if name.isidentifier() else None  # A lambda's is not.
