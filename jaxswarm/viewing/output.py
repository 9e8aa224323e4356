"""Checks on the file that a picture is to go to."""

import os
from collections.abc import Collection
from pathlib import Path

from jaxswarm.checks import InputError


def claim(path: Path, suffixes: Collection[str], overwrite: bool) -> Path:
    """Refuses a bad `path` now, not after the work whose result it is to hold."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of: {', '.join(suffixes)}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} is not a file in an existing folder")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"the folder of {path} is read-only")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another --out, or add --overwrite")
    return path
