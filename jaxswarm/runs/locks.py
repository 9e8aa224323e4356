"""Keeping a second process out of a folder, in a way that a killed process cannot prolong."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxswarm.checks import InputError
from jaxswarm.runs import files, hosts

LOCK_FILE, LEASE_FILE = ".lock", ".lease"
LEASE_SECONDS = 10.0


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if hosts.leads():
            with files.writing(folder):
                try:
                    stack.enter_context(_acquire(folder))
                except filelock.Timeout:
                    raise InputError(f"another process is training in {folder}") from None
        yield


def _acquire(folder: Path) -> filelock.AcquireReturnProxy:
    try:  # The system frees this lock however the process ends.
        return filelock.FileLock(folder / LOCK_FILE, fallback_to_soft=False).acquire(timeout=0)
    except filelock.Timeout:
        raise
    except OSError:  # Many cluster file systems have no flock. A lease runs out unless renewed.
        lease = filelock.SoftFileLease(folder / LEASE_FILE, lease_duration=LEASE_SECONDS)
        return lease.acquire(timeout=1.5 * LEASE_SECONDS)
