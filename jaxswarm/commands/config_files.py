"""`--config FILE`: a training command's options, written in YAML or saved by a run."""

from pathlib import Path
from typing import Any

from jaxswarm.checks import InputError
from jaxswarm.options import flatten, merged, nest
from jaxswarm.runs import files
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.folder import CONFIG_FILE
from jaxswarm.yaml_files import read_mapping


def read(path: Path, learner: str, given: dict[str, Any]) -> dict[str, Any]:
    """The file's options under those `given` on the command line. The task is at `env.name`."""
    path = path / CONFIG_FILE if path.is_dir() else path
    document = read_mapping(path)
    if "format_version" in document:
        if "recipe" in given:
            raise InputError(f"{path} sets every option, so --recipe would change nothing")
        with files.reading(path):
            document = _as_options(RunConfig.from_document(files.current(path, document)))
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
    if (named := options.pop("learner", learner)) != learner:
        raise InputError(f"{path} is for {named}, not for {learner}")
    if not isinstance(options.get("env", {}), dict):
        raise InputError(f"{path}: env must be a task's name, or its `name` and settings")
    return merged(options, given)


def _as_options(config: RunConfig) -> dict[str, Any]:
    saved = config.to_document()
    # A term that today's recipe has and the run had not must weigh nothing.
    today = type(config.learner).recipe(config.env, "default").reward
    return {
        "learner": saved["learner"],
        "env": {"name": saved["task"], **saved["settings"]},
        **saved["options"],
        **saved["run"],
        "reward": dict.fromkeys(today, 0) | config.learner.reward,
    }
