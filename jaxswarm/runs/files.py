"""Files that are either whole or absent, and hold data only: loading one never runs code."""

import contextlib
import dataclasses
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import jax
import numpy as np

from jaxswarm.checks import InputError
from jaxswarm.nodes import mismatch, named_leaves

FORMAT_VERSION = 2  # of run folders, checkpoints and policies; all earlier ones are read too
HEADER = "header"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` only once it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing(path), partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):  # A read-only disk refuses even this.
            partial.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in the error of a disk that is full or read-only."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(f"cannot write {path}: {error.strerror}") from error


def writable(path: Path) -> Path:
    """Refuses a bad `path` now, not after the work whose result it is to hold."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} is not a file in an existing folder")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"the folder of {path} is read-only")
    return path


def begins_with(path: Path, text: str) -> bool:
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return file.read(len(text)) == text.encode()


def check_own(path: Path, command: str) -> None:
    """Refuses a file that exists, unless `write_own` wrote it for the same command."""
    if path.exists() and not begins_with(path, _signed(command, {}).removesuffix("\n}")):
        raise InputError(f"{path} exists, and {command} did not write it; choose another name")


def write_own(path: Path, command: str, document: Mapping[str, Any]) -> None:
    """Writes JSON that names its command, in place of that command's earlier output at most."""
    check_own(path, command)
    write_text(path, _signed(command, document) + "\n")


def _signed(command: str, document: Mapping[str, Any]) -> str:
    return json.dumps({"written_by": command, **document}, indent=2, default=dataclasses.asdict)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def stamped(document: Mapping[str, Any]) -> str:
    """JSON that carries the format version."""
    return json.dumps({"format_version": FORMAT_VERSION, **document}, indent=2) + "\n"


def unstamped(path: Path, text: str | bytes) -> dict[str, Any]:
    """The document that `stamped` wrote. Call it inside `reading`."""
    return current(path, json.loads(text))


def current(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    """`document` without its format version, which must be one that this release reads."""
    if (version := document.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {version}; this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade jaxswarm."
        )
    return document


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file causes into one message."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        NotImplementedError,  # zipfile's word for a damaged flag
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{path} is damaged or is not a jaxswarm file ({error!r})") from error


def save_tree(path: Path, header: Mapping[str, Any], tree: Any, compressed: bool = False) -> None:
    """Saves host copies of a pytree's leaves by name, so that any device can load them."""
    arrays = {name: np.asarray(leaf) for name, leaf in named_leaves(tree).items()}
    with atomic(path) as file:
        save = np.savez_compressed if compressed else np.savez
        save(file, allow_pickle=False, **{HEADER: np.bytes_(stamped(header))}, **arrays)


def load_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the named leaves that `save_tree` wrote."""
    with _archive(path) as (header, archive):
        return header, {name: archive[name] for name in archive if name != HEADER}


def load_header(path: Path) -> dict[str, Any]:
    with _archive(path) as (header, _):
        return header


def load_array(path: Path, name: str) -> np.ndarray:
    with _archive(path) as (_, archive):
        return archive[name]


@contextlib.contextmanager
def _archive(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        yield unstamped(path, archive[HEADER].item()), archive


def fill[Tree](like: Tree, arrays: Mapping[str, np.ndarray], problem: str) -> Tree:
    """The tree `like` with `arrays` as its leaves. A mismatch is reported after `problem`."""
    if found := mismatch(like, arrays):
        raise InputError(f"{problem}: {found}")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[n] for n in named_leaves(like)])
