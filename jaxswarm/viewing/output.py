"""Checks on the file that a picture is to go to."""

from collections.abc import Collection
from pathlib import Path

from jaxswarm.checks import InputError
from jaxswarm.runs import files


def claim(path: Path, suffixes: Collection[str], overwrite: bool) -> Path:
    """`path`, if a picture of one of these kinds can go there and replace nothing unasked."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in one of: {', '.join(suffixes)}")
    if files.writable(path).exists() and not overwrite:
        raise InputError(f"{path} exists; choose another --out, or add --overwrite")
    return path
