"""Frozen groups of options. Recipes, saved configs and command lines all pass through here."""

import ast
import contextlib
import copy
import dataclasses
import functools
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from flax import struct

from jaxswarm import checks
from jaxswarm.nodes import Node

Check = Callable[..., Any]  # (name, value, *bounds) -> the clean value
THOUSANDS = r"\b(\d,\d{3}|16,384)\b"  # 64,128 is two layers, but 1,280 may be one.


def option(
    default: Any, about: str, check: Check, *bounds: Any, traced: bool = False, alias: str = ""
) -> Any:
    """A field of an `Options` class. A `traced` one is a leaf: changing it never recompiles."""
    metadata = {"about": about, "check": lambda name, value: check(name, value, *bounds)}
    return struct.field(pytree_node=traced, default=default, metadata=metadata | {"alias": alias})


def derived(default: Any, traced: bool = False) -> Any:
    """A field of an `Options` class that no user sets, and no run saves."""
    return struct.field(pytree_node=traced, default=default, metadata={"derived": True})


def check_of(field: dataclasses.Field[Any]) -> Check:
    """The check of an `option`, or for a user's plain field, one that suits its type."""
    if "check" in field.metadata:
        return field.metadata["check"]
    written = field.type if isinstance(field.type, str) else inspect.formatannotation(field.type)
    kind = written.removesuffix(" | None")
    check = _typed(kind, field.default)
    return optional(check) if field.default is None or kind != written else check


def _typed(kind: str, default: Any) -> Check:
    """The check for an annotation, by its text."""
    outer, _, inner = kind.removesuffix("]").partition("[")
    outer = outer.rpartition(".")[2].lower()
    if outer in ("tuple", "sequence", "list") or type(default) is tuple:
        return lambda name, x: _plain(
            name, checks.items(name, x, THOUSANDS) if isinstance(x, str) else x
        )
    if outer == "literal":
        choices = {str(choice): choice for choice in ast.literal_eval(f"[{inner}]")}
        return lambda name, x: choices[checks.choice(name, str(x), choices)]
    typed: dict[str, Check] = {
        "bool": checks.flag,
        "int": functools.partial(checks.integer, low=-(2**31)),
        "float": checks.number,
        "str": lambda name, value: str(value),
    }
    return typed.get(kind, _plain)


def is_plain(value: Any) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    return value is None or isinstance(value, bool | int | float | str)


def _plain(name: str, value: Any) -> Any:
    """A value of unknown type: text that reads as a number is one, and lists are tuples."""
    if not is_plain(value):
        raise checks.InputError(f"{name} must be a number, text or a list, not {value!r:.200}")
    if isinstance(value, tuple | list):
        return tuple(_plain(name, item) for item in value)
    for convert in (int, float) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return convert(value)
    return None if checks.is_none(value) else value


def optional(check: Check) -> Check:
    """`check`, but `None` passes too."""

    def check_optional(name: str, value: Any, *bounds: Any) -> Any:
        return None if checks.is_none(value) else check(name, value, *bounds)

    return check_optional


def sizes(name: str, value: Any, high: int) -> tuple[int, ...]:
    """A list of up to 32 whole numbers, such as layer widths."""
    items = checks.items(name, value, THOUSANDS)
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
    """Fields are `option`s, nested `Options`, or dictionaries of named numbers.

    A subclass may write a field as `name: float = 0.5`, and give an inherited one a new default.
    """

    def __init_subclass__(cls) -> None:
        inherited = (
            {f.name: f for f in dataclasses.fields(cls)} if cls.__bases__ != (Options,) else {}
        )
        types = get_annotations(cls, format=Format.FORWARDREF)
        for name, value in list(vars(cls).items()):
            if isinstance(value, dataclasses.Field) or "ClassVar" in str(types.get(name)):
                continue
            if name in inherited:
                types.setdefault(name, inherited[name].type)
                setattr(cls, name, _with_default(inherited[name], value))
            elif name in types:
                traced = types[name] in (float, "float")
                setattr(cls, name, struct.field(pytree_node=traced, default=value))
        cls.__annotations__ = types
        super().__init_subclass__()

    @classmethod
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        """Those that a user can set, and a run saves."""
        every = dataclasses.fields(cls)
        return {field.name: field for field in every if not field.metadata.get("derived")}

    def to_document(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.fields()}
        return {
            name: x.to_document() if isinstance(x, Options) else x for name, x in values.items()
        }

    def override(self, values: Mapping[str, Any], prefix: str = "") -> Self:
        """A copy with `values`, each checked, in place of its own."""
        fields, changes = self.fields(), {}
        for key, value in values.items():
            name = checks.choice("option", f"{prefix}{key}", [prefix + known for known in fields])
            current = getattr(self, key)
            if not isinstance(current, Options | dict):
                changes[key] = check_of(fields[key])(name, value)
            elif not isinstance(value, Mapping):
                raise checks.InputError(f"{name} is a group: set {name}.NAME, not {value!r}")
            elif isinstance(current, Options):
                changes[key] = current.override(value, f"{name}.")
            else:
                numbers = {k: checks.number(f"{name}.{k}", v) for k, v in value.items()}
                changes[key] = current | numbers
        return self.replace(**changes)

    def rechecked(self) -> Self:
        """The same options, for an object that was built with no checks."""
        values = {name: getattr(self, name) for name in self.fields()}
        built = {name: x for name, x in values.items() if isinstance(x, Options)}
        given = {name: x for name, x in values.items() if name not in built}
        return type(self)(**built).override(given)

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
                yield name, value, field.metadata.get("about", "")


def _with_default(field: dataclasses.Field[Any], value: Any) -> Any:
    """`field` with another default. That of a group is changed entry by entry."""
    if field.default_factory is dataclasses.MISSING:
        return dataclasses.field(
            default=check_of(field)(field.name, value), metadata=field.metadata
        )
    group = field.default_factory()
    if isinstance(group, Options):
        group = group.override(value, f"{field.name}.")
    else:
        group |= {name: checks.number(name, x) for name, x in value.items()}
    return dataclasses.field(default_factory=lambda: copy.copy(group), metadata=field.metadata)
