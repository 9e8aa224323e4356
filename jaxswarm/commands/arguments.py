"""What all commands share: `--group.name value` options, and how failures are shown."""

import argparse
import contextlib
import inspect
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import TASKS, make
from jaxswarm.options import nest

DEFAULT_TASK = "search"


def parser(program: str, about: str | None) -> argparse.ArgumentParser:
    """A parser with `--env` and a `--help` that is answered once the task is known."""
    result = argparse.ArgumentParser(program, description=about, add_help=False, allow_abbrev=False)
    result.add_argument("-h", "--help", action="store_true", help="show the options for this task")
    result.add_argument(
        "--env", metavar="TASK", help=f"{', '.join(TASKS)} (default: {DEFAULT_TASK})"
    )
    return result


def parse(
    command: argparse.ArgumentParser, argv: list[str] | None
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and all other options as nested dictionaries."""
    args, rest = command.parse_known_args(argv)
    return args, nested(rest)


def nested(words: list[str]) -> dict[str, Any]:
    """`--a.b-c 1 2 --flag` as `{"a": {"b_c": ["1", "2"]}, "flag": "true"}`."""
    entries: list[tuple[str, list[str]]] = []
    for word in words:
        if word.startswith("--"):
            name, *value = word[2:].split("=", 1)
            entries.append((name, value))
        elif entries:
            entries[-1][1].append(word)
        else:
            raise InputError(f"{word!r} follows no option; options look like --name value")
    return nest((name, _value(name, values)) for name, values in entries)


def output_file(text: str) -> Path:
    """An argument type: fails now, not after the work whose results the file is to hold."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{path} is not a file in an existing folder")
    return path


def make_env(task: str | None, options: dict[str, Any]) -> Env:
    """Builds the task, taking its settings out of `options`."""
    return make(task or DEFAULT_TASK, **options.pop("env", {}))


def print_help(
    command: argparse.ArgumentParser, env: Env, options: Iterable[tuple[str, Any, str]] = ()
) -> None:
    """The parser's help, then the task's settings and `options`: (name, default, meaning)."""
    print(command.format_help())
    parameters = inspect.signature(env.create).parameters.values()
    settings = [(f"env.{parameter.name}", parameter.default, "") for parameter in parameters]
    print(f"settings and options for {env.name}, with their defaults:")
    for name, value, about in [*settings, *options]:
        usage = f"--{name.replace('_', '-')} {value}"
        print(f"  {usage:40} {about}".rstrip())


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with one line, not a traceback, for failures that are not our bugs."""
    try:
        yield
    except (InputError, OSError, FloatingPointError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as stop:
        print(str(stop) or "interrupted", file=sys.stderr)
        sys.exit(128 + getattr(stop, "signal_number", signal.SIGINT))


def _value(name: str, words: list[str]) -> Any:
    text = " ".join(words)
    if text.startswith(("[", "{")):
        try:
            return yaml.load(text, yaml.BaseLoader)  # Lists and mappings of plain text.
        except yaml.YAMLError:
            raise InputError(f"--{name} has unbalanced brackets or quotes: {text}") from None
    return words if len(words) > 1 else text if words else "true"
