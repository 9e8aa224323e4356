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
from jaxswarm.runs import files
from jaxswarm.runs.config import RunConfig
from jaxswarm.runs.policies import POLICY_FILE, save_policy

CONFIG_FILE = "config.json"
PACKAGES = ("jaxswarm", "jax", "jaxlib", "flax", "optax", "distrax", "numpy")


class RunFolder:
    def __init__(self, path: Path, config: RunConfig) -> None:
        self.path, self.config = path, config
        self.checkpoint = path / "checkpoints" / "latest.npz"

    @classmethod
    def create(cls, path: Path | None, config: RunConfig) -> "RunFolder":
        """Starts a folder at `path`, which must be new or empty, or under `runs/`."""
        path = path or _claim_new_path(config)
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise InputError(
                f"{path} is not empty, and a run never overwrites. "
                f"Choose another --out, or go on with --resume {path}"
            )
        folder = cls(path, config)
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
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"another process is training in {self.path}") from None
        with lock:
            yield

    @property
    def finished(self) -> bool:
        return any(self.path.glob(POLICY_FILE)) or any(self.path.glob(f"seed_*/{POLICY_FILE}"))

    def save_checkpoint(self, states: Any, seconds: float) -> None:
        self.checkpoint.parent.mkdir(exist_ok=True)
        files.save_tree(self.checkpoint, {"seconds": seconds}, states)

    def load_checkpoint(self, like: Any) -> tuple[Any, float]:
        """The learner's states, and the seconds spent on them so far."""
        header, arrays = files.load_arrays(self.checkpoint)
        problem = f"{self.checkpoint} does not fit {CONFIG_FILE}"
        return files.fill(like, arrays, problem), header["seconds"]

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


def _claim_new_path(config: RunConfig) -> Path:
    stem = f"{config.env.name}-{config.learner.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path
