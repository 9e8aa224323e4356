"""Checks on what users pass in. Each returns the clean value or raises `InputError`.

Numbers and flags may come as text, which is how command lines and files deliver them.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # 2.000 is two thousand to many.
HOW_TO_WRITE = "Write numbers with a decimal point and no separators, as in 0.01 or 1000"


class InputError(ValueError):
    """Something a user gave is wrong. Commands show the message without a traceback."""


def number(name: str, value: Any, low: float = -1e30, high: float = 1e30) -> float:
    """A number in [low, high]. The default bounds keep it finite in float32."""
    try:
        result = float(str(value))  # Through text, so that True is not 1.
    except ValueError:
        hint = f". {HOW_TO_WRITE}." if re.search(r"\d\D+\d", str(value)) else ""
        raise InputError(f"{name} must be a number, not {value!r}{hint}") from None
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
    if isinstance(value, str) and DOTTED_THOUSANDS.fullmatch(value.strip()):
        raise InputError(f"{name} must be a whole number, and {value} is ambiguous: drop the point")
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
    return value is None or (isinstance(value, str) and value.lower() in ("none", "null"))


def items(name: str, value: Any, one_number: str) -> list[Any]:
    """The entries of a sequence, of text such as "1, 4", or of a single value.

    Refuses what may be one number in pieces: an entry such as 024, or text without brackets in
    which the pattern `one_number` is found.
    """
    if isinstance(value, str):
        entries: list[Any] = value.strip("()[] ").replace(",", " ").split()
        unclear = value.strip()[:1] not in "([" and bool(re.search(one_number, value))
    else:
        entries, unclear = list(np.array(value, dtype=object, ndmin=1)), False
    if unclear or any(re.match(r"0\d", str(entry)) for entry in entries[1:]):
        raise InputError(
            f"{name}: {value!r} could be one number or several. {HOW_TO_WRITE}, "
            "and several in brackets, as in [1, 4]."
        )
    return entries


def span[T: (int, float)](
    name: str, value: Any, check: Callable[..., T], low: T, high: T
) -> tuple[T, T]:
    """One value or a (low, high) pair, as a pair. `check` is `integer` or `number`."""
    ends = [check(name, end, low, high) for end in items(name, value, r"\d,\d|\d[^ ,\S]\d")]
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
