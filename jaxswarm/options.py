"""Frozen groups of options. Recipes, saved configs and command lines all pass through here."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from flax import struct

from jaxswarm import checks
from jaxswarm.nodes import Node

Check = Callable[..., Any]  # (name, value, *bounds) -> the clean value


def option(default: Any, about: str, check: Check, *bounds: Any, traced: bool = False) -> Any:
    """A field of an `Options` class. A `traced` one is a leaf: changing it never recompiles."""
    metadata = {"about": about, "check": lambda name, value: check(name, value, *bounds)}
    return struct.field(pytree_node=traced, default=default, metadata=metadata)


def optional(check: Check) -> Check:
    """`check`, but `None` passes too."""

    def check_optional(name: str, value: Any, *bounds: Any) -> Any:
        return None if checks.is_none(value) else check(name, value, *bounds)

    return check_optional


def sizes(name: str, value: Any, high: int) -> tuple[int, ...]:
    """A list of up to 32 whole numbers, such as layer widths."""
    thousands = r"\b(\d,\d{3}|16,384)\b"  # 64,128 is two layers, but 1,280 may be one.
    items = checks.items(name, value, thousands)
    if len(items) > 32:
        raise checks.InputError(f"{name} takes at most 32 numbers, not {len(items)}")
    return tuple(checks.integer(name, item, 1, high) for item in items)


def nest(entries: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """`("a.b-c", 1)` as `{"a": {"b_c": 1}}`."""
    options: dict[str, Any] = {}
    for name, value in entries:
        *groups, key = name.replace("-", "_").split(".")
        group = options
        for part in groups:
            group = group.setdefault(part, {})
            if not isinstance(group, dict):
                raise checks.InputError(f"{part} has a value, so it cannot have {name} too")
        if key in group:
            raise checks.InputError(f"{name} is given twice")
        group[key] = value
    return options


def flatten(options: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The reverse of `nest`."""
    for key, value in options.items():
        name = f"{prefix}{key}".replace("-", "_")
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{name}.")
        else:
            yield name, value


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Nested options, with those of `above` in place of the same in `below`."""
    result = dict(below)
    for key, value in above.items():
        both_groups = isinstance(value, Mapping) and isinstance(below.get(key), Mapping)
        result[key] = merged(below[key], value) if both_groups else value
    return result


class Options(Node):
    """Fields are `option`s, nested `Options`, or dictionaries of named numbers."""

    @classmethod
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        """Those that a user can set, and a run saves."""
        every = dataclasses.fields(cls)
        return {field.name: field for field in every if not field.metadata.get("derived")}

    def to_document(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {name: values[name] for name in self.fields()}

    def override(self, values: Mapping[str, Any], prefix: str = "") -> Self:
        """A copy with `values`, each checked, in place of its own."""
        fields, changes = self.fields(), {}
        for key, value in values.items():
            name = checks.choice("option", f"{prefix}{key}", [prefix + known for known in fields])
            current = getattr(self, key)
            if not isinstance(current, Options | dict):
                changes[key] = fields[key].metadata["check"](name, value)
            elif not isinstance(value, Mapping):
                raise checks.InputError(f"{name} is a group: set {name}.NAME, not {value!r}")
            elif isinstance(current, Options):
                changes[key] = current.override(value, f"{name}.")
            else:
                numbers = {k: checks.number(f"{name}.{k}", v) for k, v in value.items()}
                changes[key] = current | numbers
        return self.replace(**changes)

    def describe(self, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
        """Each option's dotted name, value and meaning."""
        for field in self.fields().values():
            name, value = prefix + field.name, getattr(self, field.name)
            if isinstance(value, Options):
                yield from value.describe(f"{name}.")
            elif isinstance(value, dict):
                for key, item in value.items():
                    yield f"{name}.{key}", item, field.metadata["about"]
            else:
                yield name, value, field.metadata["about"]
