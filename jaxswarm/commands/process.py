"""A command's process: its output, its cache of compiled programs, and how it ends."""

import contextlib
import io
import os
import re
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs

from jaxswarm import flags
from jaxswarm.checks import InputError
from jaxswarm.evaluation.cells import WORKER
from jaxswarm.runs import hosts

CACHE_BYTES = 2**30
GRACE_SECONDS = 1.5  # for Python to answer a Ctrl-C by itself


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with one line, not a traceback, for failures that are not our bugs."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows is not UTF-8.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _prompt_interrupts(), flags.usual():
            yield
    except (InputError, OSError, FloatingPointError) as error:
        print(f"error: {error}", file=sys.stderr)
        hosts.leave(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as stop:
        print(str(stop) or "interrupted", file=sys.stderr)
        # An orderly exit would wait for a compilation whose result nobody needs.
        busy = any(thread.name.startswith(WORKER) for thread in threading.enumerate())
        hosts.leave(128 + getattr(stop, "signal_number", signal.SIGINT), at_once=busy)
    except Exception as error:
        if not hosts.several():
            raise
        traceback.print_exception(error, limit=-1, chain=False)
        print("error: the job failed, or lost a process. Go on with --resume.", file=sys.stderr)
        hosts.leave(1)


@contextlib.contextmanager
def _prompt_interrupts() -> Iterator[None]:
    """Answers Ctrl-C while XLA compiles or computes, when Python runs no signal handler.

    Training has a handler of its own while it has something to save, and is then left alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    (reader, writer), over, raised = socket.socketpair(), threading.Event(), threading.Event()

    def interrupt(*_: Any) -> None:
        raised.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with reader:
            while number := reader.recv(1):
                unanswered = raised.is_set() or signal.getsignal(signal.SIGINT) is interrupt
                if number[0] == signal.SIGINT and unanswered and not over.wait(GRACE_SECONDS):
                    os.write(2, b"\ninterrupted\n")
                    os._exit(128 + signal.SIGINT)

    writer.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    wakeup, handler = signal.set_wakeup_fd(writer.fileno()), signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        over.set()
        signal.signal(signal.SIGINT, handler)
        signal.set_wakeup_fd(wakeup)
        writer.close()


def leave_accelerators_alone() -> None:
    """For a command that computes nothing: JAX would reserve most of a GPU's memory."""
    jax.config.update("jax_platforms", "cpu")


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, so that the next command starts sooner."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jaxswarm")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        _mend_cache(folder)


def _mend_cache(folder: Path) -> None:
    """A process that was killed while writing leaves an entry that JAX never replaces."""
    with contextlib.suppress(OSError):
        for entry in folder.glob("*-cache"):  # One without its time of use fails every write.
            entry.with_name(entry.name.removesuffix("cache") + "atime").touch()
    show = warnings.showwarning

    def drop_or_show(message: Any, *details: Any, **more: Any) -> None:
        unread = re.match(
            r"Error reading persistent compilation cache entry for '(.+?)'", str(message)
        )
        if not unread:
            return show(message, *details, **more)
        with contextlib.suppress(OSError):  # JAX names only the function, and now compiles it anew.
            for entry in folder.glob(f"{unread[1]}-*"):
                entry.unlink()
        return None

    warnings.showwarning = drop_or_show
