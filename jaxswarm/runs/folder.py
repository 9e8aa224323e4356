"""A run's folder: its config, its checkpoint and its policies."""

import contextlib
import importlib.metadata
import itertools
import platform
import time
from pathlib import Path
from typing import Any

import jax

from jaxswarm.checks import InputError
from jaxswarm.envs.contract import Env
from jaxswarm.evaluation.report import Report
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files, hosts, logs, migrations
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.locks import LEASE_FILE, LOCK_FILE, locked
from jaxswarm.runs.policies import final_policies, save_policy

CONFIG_FILE = "config.json"
RESULTS_FILE = "results.json"
SWEEP_FILE = "runs.json"  # in a sweep's folder, beside a run folder for each combination
SAVED_MARK = ".checkpointed"  # Tells a run that lost its checkpoint from one killed before it.
PACKAGES = ("jaxswarm", "jax", "jaxlib", "flax", "optax", "distrax", "numpy")


class RunFolder:
    def __init__(self, path: Path, config: RunConfig) -> None:
        self.path, self.config = path, config
        self.checkpoint = path / "checkpoints" / "latest.npz"

    @classmethod
    def create(cls, path: Path | None, config: RunConfig) -> RunFolder:
        """Starts a folder at `path`, which must be new or empty, or under `runs/`."""
        name = f"{config.env.name}-{config.learner.name}"
        return cls(begin(path, name, CONFIG_FILE, config.to_saved()), config)

    @classmethod
    def open(cls, path: Path) -> RunFolder:
        with files.reading(path / CONFIG_FILE):
            return cls(path, RunConfig.from_document(read_config(path)))

    @property
    def finished(self) -> bool:
        """Whether each seed has a final policy, with all its steps."""
        done = [
            self._steps(path) >= self.config.learner.total_steps
            for path in final_policies(self.path)
        ]
        return sum(done) >= self.config.run.num_seeds

    def _steps(self, policy: Path) -> int:
        with files.reading(policy):
            return int(files.load_header(policy)["steps"])

    def _done(self) -> int:
        """The steps that the checkpoint has behind it."""
        if not self.checkpoint.exists():
            return 0
        updates = files.load_array(self.checkpoint, "num_updates")
        return int(updates.max()) * self.config.learner.steps_per_update

    def lengthen(self, total_steps: Any) -> None:
        """Changes the budget, on disk too. The caller holds the lock."""
        config, self.config = self.config, self.config.lengthened(total_steps)
        if self.config.learner.total_steps < min(done := self._done(), config.learner.total_steps):
            raise InputError(f"total_steps counts from the run's start, and {done:,} are done")
        self.check_resumable()
        if hosts.leads() and self.config.changes_from(config):
            files.write_text(self.path / CONFIG_FILE, files.stamped(self.config.to_saved()))

    def shelve_ending(self, steps: int) -> None:
        """Moves the policies and the table of an end before `steps` in with the checkpoints."""
        for policy in final_policies(self.path):
            if (earlier := self._steps(policy)) < steps:
                shelf = self.checkpoint.parent / policy.parent.relative_to(self.path)
                with files.writing(shelf):
                    shelf.mkdir(exist_ok=True)
                    if (table := self.path / RESULTS_FILE).exists():
                        table.replace(self.checkpoint.with_name(f"results_{earlier}.json"))
                    policy.replace(shelf / f"policy_{earlier}.npz")

    def check_resumable(self) -> None:
        """Refuses to go on where that would lose what was done, or give it a wrong label."""
        policies = [*final_policies(self.path), *self.path.glob("checkpoints/**/policy_*.npz")]
        if not self.checkpoint.exists():
            if final_policies(self.path):
                raise InputError(f"{self.path} is finished, and has no checkpoint left to resume")
            if self._had_checkpoint():
                raise InputError(
                    f"{self.checkpoint} is missing, so the run cannot go on. To repeat it in a "
                    f"new folder, give --config {self.path}"
                )
        # A checkpoint of format 1 does not hold the config, but its run's policies do.
        for path in filter(Path.exists, [self.checkpoint, *policies]):
            if "options" in (header := files.load_header(path)):
                with files.reading(path):
                    saved = RunConfig.from_document(header)
                changed = self.config.changes_from(saved)
                budget, earlier = self.config.learner.total_steps, saved.learner.total_steps
                if budget > earlier or (budget < earlier and budget >= self._done()):
                    changed.remove("options.total_steps")
                if changed:
                    raise InputError(
                        f"{self.path / CONFIG_FILE} was edited since {path.name} was saved: "
                        f"{', '.join(changed)}. Undo that, or begin a new run with --config"
                    )
                break

    def _had_checkpoint(self) -> bool:
        """Format 1 left no mark, but its log shows whether a checkpoint was long due."""
        seconds = [record.get("seconds", 0) for record in logs.read(self.path, "train")] or [0]
        overdue = seconds[-1] - seconds[0] > 2 * self.config.run.checkpoint_seconds
        return overdue or (self.path / SAVED_MARK).exists()

    def prepare(self) -> None:
        """For training from the start."""
        with files.writing(self.checkpoint.parent):
            self.checkpoint.parent.mkdir(exist_ok=True)
        files.write_text(self.path / "versions.json", files.stamped(versions()))

    @property
    def saved_seconds(self) -> float | None:
        """The time spent up to the checkpoint, if there is one."""
        if not self.checkpoint.exists():
            return None
        with files.reading(self.checkpoint):
            return float(files.load_header(self.checkpoint)["seconds"])

    def save_checkpoint(self, states: Any, seconds: float) -> None:
        files.save_tree(self.checkpoint, self.config.to_document() | {"seconds": seconds}, states)
        with files.writing(self.path):
            (self.path / SAVED_MARK).touch()

    def load_checkpoint(self, like: Any) -> Any:
        """The learner's states, [seed, ...], on the host."""
        problem = f"{self.checkpoint} does not fit {CONFIG_FILE}"
        with files.reading(self.checkpoint):
            saved = files.load_arrays(self.checkpoint)[1]
            arrays = migrations.checkpoint(saved, like, self.config.env)
        return files.fill(like, arrays, problem)

    def save_policy(self, seed: int, steps: int, policy: NetworkPolicy, name: str = "") -> None:
        """The final or the best policy, by its file's name. Others go with the checkpoints."""
        folder = self.path if name else self.checkpoint.parent
        if self.config.run.num_seeds > 1:
            folder /= f"seed_{seed}"
        origin = self.config.to_document() | {"seed": seed, "steps": steps}
        save_policy(folder / (name or f"policy_{steps}.npz"), policy, origin)


def read_config(folder: Path) -> dict[str, Any]:
    with files.reading(file := folder / CONFIG_FILE):
        return files.unstamped(file, file.read_bytes())


def read_results(folder: Path, env: Env) -> Report | None:
    """A run's final table, once there is one."""
    if not (path := folder / RESULTS_FILE).exists():
        return None
    with files.reading(path):
        return Report.from_document(env, files.read_json(path))


def versions() -> dict[str, Any]:
    """The software and hardware in use."""
    found: dict[str, Any] = {"python": platform.python_version(), "platform": platform.platform()}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found | {"devices": [device.device_kind for device in jax.devices()]}


def begin(path: Path | None, name: str, file: str, document: dict[str, Any]) -> Path:
    """Claims a folder with one file, so that a kill leaves it either empty or ready to resume."""
    path = claim(path, name)
    if hosts.leads():
        with locked(path):
            claim(path, name)  # Another run may have taken it just now.
            files.write_text(path / file, files.stamped(document))
    return path


def claim(path: Path | None, name: str) -> Path:
    """An empty folder: `path`, or a new one under `runs/` that starts with `name`."""
    if path is None and hosts.several():
        raise InputError("a job of several processes needs --out, on storage that all can read")
    if path and not hosts.leads():
        return path
    with files.writing(path or Path("runs")):
        path = path or _new_path(f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
        path.mkdir(parents=True, exist_ok=True)
    leftovers = {LOCK_FILE, LEASE_FILE, *(f".{file}.partial" for file in (CONFIG_FILE, SWEEP_FILE))}
    if any(entry.name not in leftovers for entry in path.iterdir()):
        begun = (path / CONFIG_FILE).exists() or (path / SWEEP_FILE).exists()
        advice = "Choose another --out" + f", or go on with --resume {path}" * begun
        raise InputError(f"{path} is not empty, and jaxswarm never overwrites a folder. {advice}")
    return path


def _new_path(stem: str) -> Path:
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path
