"""Running the commands, in this process and in others."""

import os
import subprocess
import sys

import pytest
from locations import ROOT

from jaxswarm.runs import files

SMALL = "--env probe --total-steps 4e4 --num-envs 16 --rollout-steps 4"
SMALL += " --episodes 50 --num-evaluations 2"


def python(program, *argv, **environment):
    """A process of its own, where `probe` is a task."""
    program = f"import sys, jaxswarm, probes; jaxswarm.register(probes.Probe)\n{program}"
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests"])),
        "JAX_PLATFORMS": "cpu",
    }
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, argv)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def launch(learner, *argv, **environment):
    program = f"from jaxswarm.commands import training; training.main({learner!r}, sys.argv[1:])"
    return python(program, *argv, **environment)


def refusal(capsys, command, *arguments):
    with pytest.raises(SystemExit) as stop:
        command(*arguments)
    assert stop.value.code
    return capsys.readouterr().err


def weights(path):
    return files.load_arrays(path)[1]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
