"""Checks on what users pass in. Each returns the clean value or raises `InputError`.

Numbers and flags may come as text, which is how command lines and files deliver them.
"""

import difflib
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", int, float)


class InputError(ValueError):
    """Something a user gave is wrong. Commands show the message without a traceback."""


def number(name: str, value: Any, low: float = -1e30, high: float = 1e30) -> float:
    """A number in [low, high]. The default bounds keep it finite in float32."""
    try:
        result = float(str(value))  # Through text, so that True is not 1.
    except ValueError:
        raise InputError(f"{name} must be a number, not {value!r}") from None
    if not low <= result <= high:
        raise InputError(f"{name} must be between {low:.10g} and {high:.10g}, not {value}")
    return result


def positive(name: str, value: Any, high: float = 1e30) -> float:
    """A number in (0, high]."""
    if number(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value}")
    return number(name, value, 1e-30, high)


def integer(name: str, value: Any, low: float = 0, high: float = 2**31 - 1) -> int:
    """A whole number in [low, high]; `1e7` and `10_000_000` count."""
    result = number(name, value, low, high)
    if not result.is_integer():
        raise InputError(f"{name} must be a whole number, not {value}")
    return int(result)


def flag(name: str, value: Any) -> bool:
    """True or false, in any of YAML's spellings."""
    text = str(value).lower()
    if text not in ("true", "yes", "on", "false", "no", "off"):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return text in ("true", "yes", "on")


def is_none(value: Any) -> bool:
    return str(value).lower() in ("none", "null")


def items(value: Any) -> list[Any]:
    """The entries of a sequence, of text such as "1, 4", or of a single value."""
    if isinstance(value, str):
        return list(value.strip("()[] ").replace(",", " ").split())
    return list(np.array(value, dtype=object, ndmin=1))


def span(name: str, value: Any, check: Callable[..., T], low: T, high: T) -> tuple[T, T]:
    """One value or a (low, high) pair, as a pair. `check` is `integer` or `number`."""
    ends = [check(name, end, low, high) for end in items(value)]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise InputError(f"{name} must be one value or a (low, high) pair, not {value}")
    return ends[0], ends[-1]


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of `options`; the message names the nearest."""
    if isinstance(value, str) and value in options:
        return value
    near = difflib.get_close_matches(str(value), options, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    raise InputError(f"unknown {name} {value!r}.{hint} Choose from: {', '.join(options)}")


def known_keys(name: str, keys: Iterable[Any], options: Collection[str]) -> None:
    """Refuses the first of `keys` that is not among `options`."""
    for key in keys:
        choice(name, key, options)


def random_key(key: Any) -> None:
    if isinstance(key, int):
        raise InputError(f"key must be a JAX key, such as jax.random.key({key})")
