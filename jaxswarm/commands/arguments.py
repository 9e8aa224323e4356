"""What all commands share: `--group.name value` options, and their help."""

import argparse
import importlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from jaxswarm import checks
from jaxswarm.checks import InputError
from jaxswarm.commands import process
from jaxswarm.envs.contract import Env
from jaxswarm.envs.registry import TASKS, make, settings_help
from jaxswarm.options import nest
from jaxswarm.runs import files

DEFAULT_TASK = "search"
SHORT = {"network": "network.body", "encoder": "network.encoder"}


def parser(program: str, about: str | None) -> argparse.ArgumentParser:
    """A parser with `--env` and a `--help` that is answered once the task is known."""
    result = argparse.ArgumentParser(program, description=about, add_help=False, allow_abbrev=False)
    result.add_argument("-h", "--help", action="store_true", help="show the options for this task")
    result.add_argument(
        "--env", metavar="TASK", help=f"{', '.join(TASKS)} (default: {DEFAULT_TASK})"
    )
    add_imports(result)
    return result


def add_imports(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file of yours that registers tasks, learners, networks or encoders",
    )


def import_modules(names: Iterable[str]) -> None:
    """Looks for a module in the working directory first, as `python -m` does."""
    for name in names:
        path = Path(name)
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), name)
        if path.suffix == ".py" and not path.is_file():
            raise InputError(f"--import finds no module or file {name}")
        if (place := str(folder.resolve())) not in sys.path:
            sys.path.insert(0, place)
        try:
            found = importlib.import_module(module).__file__
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):  # One that it imports is missing.
                raise
            raise InputError(f"--import finds no module or file {name}") from None
        if path.suffix == ".py" and Path(found or "").resolve() != path.resolve():
            raise InputError(f"--import {name}: another module is named {module}; rename the file")


def add_policies(command: argparse.ArgumentParser, about: str) -> None:
    """`--policy`, and the `--seed` of the episodes that they play."""
    command.add_argument("--policy", nargs="+", action="extend", metavar="NAME_OR_DIR", help=about)
    command.add_argument("--seed", default=0, help="picks the episodes (default: 0)")


def parse(
    command: argparse.ArgumentParser, argv: list[str] | None
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The command's own arguments, and all other options as nested dictionaries."""
    args, rest = command.parse_known_args(argv)
    if args.help:
        process.leave_accelerators_alone()
    process.keep_compiled_programs()
    return args, nested(rest)


def parse_with_settings(
    command: argparse.ArgumentParser, argv: list[str] | None
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """For a command whose only other options are the task's settings, `--env.NAME VALUE`."""
    args, options = parse(command, argv)
    import_modules(args.modules)
    settings = options.pop("env", {})
    for name in options:
        checks.choice("option", name, vars(args))
        raise InputError(f"--{name} takes a value and has no parts; only --env has")
    return args, settings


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
    return nest((SHORT.get(name, name), _value(name, values)) for name, values in entries)


def output_file(text: str) -> Path:
    """An argument type: fails now, not after the work whose results the file is to hold."""
    try:
        return files.writable(Path(text))
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def make_env(task: str | None, settings: dict[str, Any]) -> Env:
    return make(task or DEFAULT_TASK, **settings)


def print_help(
    command: argparse.ArgumentParser, env: Env, options: Iterable[tuple[str, Any, str]] = ()
) -> None:
    """The parser's help, then the task's settings and `options`: (name, default, meaning)."""
    print(command.format_help())
    settings = [(f"env.{name}", *rest) for name, *rest in settings_help(type(env))]
    print(f"settings and options for {env.name}, with their defaults:")
    for name, value, about in [*settings, *options]:
        usage = f"--{name.replace('_', '-')} {value}"
        print(f"  {usage:40} {about}".rstrip())


def _value(name: str, words: list[str]) -> Any:
    text = " ".join(words)
    if name.startswith("sweep.") and len(words) > 1 and re.fullmatch(r"(\[[^][]*\] ?){2,}", text):
        text = "[" + text.replace("] [", "], [") + "]"  # Several lists, one for each run.
    if text.startswith(("[", "{")):
        try:
            return yaml.load(text, yaml.BaseLoader)  # Lists and mappings of plain text.
        except yaml.YAMLError:
            raise InputError(f"--{name} has unbalanced brackets or quotes: {text}") from None
    return words if len(words) > 1 else text if words else "true"
