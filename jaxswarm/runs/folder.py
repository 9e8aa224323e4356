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
from jaxswarm.evaluation.report import Report
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files, hosts, logs, migrations
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.locks import LEASE_FILE, LOCK_FILE, locked
from jaxswarm.runs.policies import POLICY_FILE, final_policies, save_policy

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
    def create(cls, path: Path | None, config: RunConfig) -> "RunFolder":
        """Starts a folder at `path`, which must be new or empty, or under `runs/`."""
        name = f"{config.env.name}-{config.learner.name}"
        return cls(begin(path, name, CONFIG_FILE, config.to_saved()), config)

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / CONFIG_FILE
        with files.reading(file):
            return cls(path, RunConfig.from_document(files.unstamped(file, file.read_bytes())))

    @property
    def finished(self) -> bool:
        return len(final_policies(self.path)) >= self.config.run.num_seeds

    def results(self) -> Report | None:
        """The final table, once there is one."""
        if not (path := self.path / RESULTS_FILE).exists():
            return None
        with files.reading(path):
            return Report.from_document(self.config.env, files.read_json(path))

    def check_resumable(self) -> None:
        """Refuses to go on where that would lose what was done, or give it a wrong label."""
        policies = [*final_policies(self.path), *self.path.glob("checkpoints/**/policy_*.npz")]
        if not self.checkpoint.exists():
            if self.finished:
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
                    changed = self.config.changes_from(RunConfig.from_document(header))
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
            arrays = migrations.checkpoint(files.load_arrays(self.checkpoint)[1], like)
        return files.fill(like, arrays, problem)

    def save_policy(self, seed: int, steps: int, policy: NetworkPolicy, final: bool) -> None:
        """The final policy, or one from along the way, which goes with the checkpoints."""
        folder = self.path if final else self.checkpoint.parent
        if self.config.run.num_seeds > 1:
            folder /= f"seed_{seed}"
        origin = self.config.to_document() | {"seed": seed, "steps": steps}
        save_policy(folder / (POLICY_FILE if final else f"policy_{steps}.npz"), policy, origin)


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
