"""Installs the project into new environments outside the checkout, and uses it as a user would.

    python .ci/check_install.py [CASE ...]

The `git` case installs the last commit; the other installs the files as they are.
"""

import argparse
import dataclasses
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
USAGE = ROOT / ".ci" / "use_install.py"
TIMEOUT = 900  # seconds for one command
TINY_RUN = (
    "--env navigation --env.num-drones 1 --total-steps 2000 --num-envs 8 --episodes 8 "
    "--num-evaluations 0 --out run"
)


@dataclasses.dataclass(frozen=True)
class Case:
    pinned: bool  # False: the newest release of each dependency.
    from_git: bool = False


CASES = {
    "newest": Case(pinned=False),
    "git": Case(pinned=True, from_git=True),
}


class CommandFailed(Exception):
    pass


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    """The output of a command that succeeded, with nothing of the checkout on Python's path."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command,
        cwd=folder,
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )
    if result.returncode:
        raise CommandFailed(f"$ {shlex.join(map(str, command))}\n{result.stdout}")
    return result.stdout


def check(case: Case, wheel: Path, folder: Path) -> str:
    """Returns the versions that were checked."""
    uv, scripts = find_uv_bin(), folder / "venv" / "bin"
    python = scripts / "python"
    folder.mkdir()
    run(folder, uv, "venv", "venv", "--python", sys.executable)

    def install(requirement: str) -> None:
        source = f"git+{ROOT.as_uri()}" if case.from_git else wheel.as_uri()
        pins = ["--constraint", (ROOT / "constraints.txt").as_uri()] if case.pinned else ["-U"]
        run(folder, uv, "pip", "install", "--python", python, *pins, f"{requirement} @ {source}")

    def use(*command: str | Path) -> str:
        return run(
            folder,
            *command,
            JAX_COMPILATION_CACHE_DIR=str(folder.parent / "compilations"),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
            XLA_FLAGS="--xla_backend_optimization_level=0",  # Compiling is most of the time.
            MPLBACKEND="agg",
        )

    install("jaxswarm")
    for command, expected in (("--help", "list"), ("list", "navigation")):
        if expected not in (output := use(scripts / "jaxswarm", command)):
            raise CommandFailed(f"`jaxswarm {command}` does not mention {expected}:\n{output}")
    use(python, "-m", "train.ppo", *TINY_RUN.split())
    use(python, USAGE, "core", "run")
    install("jaxswarm[adapters]")
    return use(python, USAGE, "extras", ROOT / "README.md").splitlines()[-1]


def report(name: str, wheel: Path, scratch: Path) -> bool:
    start = time.monotonic()
    try:
        versions = check(CASES[name], wheel, scratch / name)
    except (CommandFailed, subprocess.TimeoutExpired) as error:
        print(f"{name}: FAILED\n{error}", flush=True)
        return False
    print(f"{name}: works with {versions} ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; default: all")
    names = dict.fromkeys(parser.parse_args().cases or CASES)
    if unknown := names.keys() - CASES.keys():
        parser.error(f"unknown case {min(unknown)!r}")
    with tempfile.TemporaryDirectory(prefix="jaxswarm-install-") as temporary:
        scratch = Path(temporary)
        run(scratch, find_uv_bin(), "build", ROOT, "--python", sys.executable, "--out-dir", scratch)
        (wheel,) = scratch.glob("*.whl")
        with ThreadPoolExecutor(2) as pool:
            passed = list(pool.map(lambda name: report(name, wheel, scratch), names))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
