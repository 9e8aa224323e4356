"""`--config FILE`: a training command's options, written in YAML or saved by a run."""

from pathlib import Path
from typing import Any

from jaxswarm.checks import InputError
from jaxswarm.envs.registry import chosen_settings, make
from jaxswarm.learners.learner import grouped
from jaxswarm.options import flatten, merged, nest
from jaxswarm.runs import files
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import CONFIG_FILE
from jaxswarm.yaml_files import read_mapping


def read(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The file's options under those `given` on the command line. The task is at `env.name`."""
    path = path / CONFIG_FILE if path.is_dir() else path
    # A run's own may be far larger than the files that people write.
    saved = files.begins_with(path, '{\n  "format_version"')
    document = files.read_json(path) if saved else read_mapping(path)
    if "format_version" in document:
        if "recipe" in given:
            raise InputError(f"{path} sets every option, so --recipe would change nothing")
        with files.reading(path):
            config = RunConfig.from_document(files.current(path, document))
        document = _as_options(path, config, given)
    # To sweep an option replaces its value in the file, and to set it replaces its sweep.
    rivals = {
        name.removeprefix("sweep.") if name.startswith("sweep.") else f"sweep.{name}"
        for name, _ in flatten(given)
    }
    entries = [(name, value) for name, value in flatten(document) if name not in rivals]
    try:
        options = nest(("env.name" if (n, type(v)) == ("env", str) else n, v) for n, v in entries)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(options.get("env", {}), dict):
        raise InputError(f"{path}: env must be a task's name, or its `name` and settings")
    return merged(grouped(options), given)


def _as_options(path: Path, config: RunConfig, given: dict[str, Any]) -> dict[str, Any]:
    """A run's values, less those that would be others in a new run with the `given` settings."""
    env, changes = config.env, dict(given.get("env", {}))
    if changes.pop("name", env.name) != env.name:
        raise InputError(f"{path} is a run of {env.name}, and --env cannot change that")
    recipe = str(config.recipe) if config.recipe in config.learner.recipes(env) else "default"
    kind, settings = type(config.learner), env.settings()
    before = after = dict(flatten(kind.recipe(env, recipe).to_document()))
    if changes:
        settings = chosen_settings(env)
        changed = make(env.name, **merged(settings, changes))
        after = dict(flatten(kind.recipe(changed, recipe).to_document()))

    # A reward term that one side lacks weighs nothing there.
    saved = dict(flatten(config.learner.to_document()))
    named = {name.removeprefix("sweep.") for name, _ in flatten(given)}
    options = {}
    for name in (name for name in before | saved if name in saved or name.startswith("reward.")):
        value, was, follows = saved.get(name, 0), before.get(name, 0), after.get(name, 0)
        if was == follows:
            options[name] = value
        elif value not in (was, follows) and name not in named:
            raise InputError(
                f"the recipe's {name} changes with these settings, from {was} to {follows}, and "
                f"{path} has {value}. Choose one with --{name.replace('_', '-')}."
            )
    network = {name: options.pop(name) for name in list(options) if name.startswith("network.")}
    if "body" in given.get("network", {}):  # Another network has other fields.
        kept = config.learner.network.override({"body": given["network"]["body"]}).to_document()
        network = {f"network.{name}": value for name, value in kept.items()}
    return {
        "learner": config.to_document()["learner"],
        "recipe": recipe,
        "env": {"name": env.name, **settings},
        **options,
        **({} if "init_from" in given else network),  # That brings its own.
        **config.run.to_document(),
    }
