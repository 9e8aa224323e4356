"""A run's folder: its config, its checkpoint and its policies."""

import contextlib
import importlib.metadata
import itertools
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

from jaxswarm.checks import InputError
from jaxswarm.networks.policy import NetworkPolicy
from jaxswarm.runs import files, hosts, migrations
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.policies import POLICY_FILE, final_policies, save_policy

CONFIG_FILE = "config.json"
RESULTS_FILE = "results.json"
SWEEP_FILE = "runs.json"  # in a sweep's folder, beside a run folder for each combination
PACKAGES = ("jaxswarm", "jax", "jaxlib", "flax", "optax", "distrax", "numpy")


class RunFolder:
    def __init__(self, path: Path, config: RunConfig) -> None:
        self.path, self.config = path, config
        self.checkpoint = path / "checkpoints" / "latest.npz"

    @classmethod
    def create(cls, path: Path | None, config: RunConfig) -> "RunFolder":
        """Starts a folder at `path`, which must be new or empty, or under `runs/`."""
        path = claim(path, f"{config.env.name}-{config.learner.name}")
        folder = cls(path, config)
        if hosts.leads():
            with files.writing(path):
                folder.checkpoint.parent.mkdir()  # Fails if another run has just taken the folder.
            files.write_text(path / CONFIG_FILE, files.stamped(config.to_document()))
            files.write_text(path / "versions.json", files.stamped(versions()))
        return folder

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / CONFIG_FILE
        with files.reading(file):
            return cls(path, RunConfig.from_document(files.unstamped(file, file.read_bytes())))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second process out. The system frees the lock however this one ends."""
        if not hosts.leads():
            yield
            return
        with files.writing(self.path):
            try:
                lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
            except filelock.Timeout:
                raise InputError(f"another process is training in {self.path}") from None
        with lock:
            yield

    @property
    def finished(self) -> bool:
        return bool(final_policies(self.path))

    @property
    def saved_seconds(self) -> float | None:
        """The time spent up to the checkpoint, if there is one."""
        if not self.checkpoint.exists():
            return None
        with files.reading(self.checkpoint):
            return float(files.load_header(self.checkpoint)["seconds"])

    def save_checkpoint(self, states: Any, seconds: float) -> None:
        self.checkpoint.parent.mkdir(exist_ok=True)
        files.save_tree(self.checkpoint, {"seconds": seconds}, states)

    def load_checkpoint(self, like: Any) -> Any:
        """The learner's states, [seed, ...], on the host."""
        problem = f"{self.checkpoint} does not fit {CONFIG_FILE}"
        with files.reading(self.checkpoint):
            arrays = migrations.checkpoint(files.load_arrays(self.checkpoint)[1])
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


def claim(path: Path | None, name: str) -> Path:
    """An empty folder: `path`, or a new one under `runs/` that starts with `name`."""
    if path is None and hosts.several():
        raise InputError("a job of several processes needs --out, on storage that all can read")
    if path and not hosts.leads():
        return path
    with files.writing(path or Path("runs")):
        path = path or _new_path(f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
        path.mkdir(parents=True, exist_ok=True)
    if any(path.iterdir()):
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
