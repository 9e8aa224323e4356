import pytest
from probes import Probe
from running import SMALL

import jaxswarm
from jaxswarm.commands import training
from jaxswarm.envs.registry import TASKS


@pytest.fixture(scope="module", autouse=True)
def probe_task():
    jaxswarm.register(Probe)
    yield
    del TASKS["probe"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "ppo"
    training.main("ppo", [*SMALL.split(), "--out", str(folder)])
    return folder
