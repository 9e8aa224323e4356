import pytest

from jaxswarm.envs.registry import TASKS


@pytest.fixture(autouse=True, scope="module")
def _no_foreign_tasks_left():
    """`from_gymnax` and `from_jaxmarl` register tasks, which other tests would find listed."""
    yield
    for name in [name for name in TASKS if name.startswith(("gymnax-", "jaxmarl-"))]:
        del TASKS[name]
