import atexit
import os
import shutil
import tempfile

import jax
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# Several processes would each reserve most of a GPU. `make check-gpu` sets this to "".
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))

# Tests spend most of their time compiling, and need none of the optimised speed. Set in the
# environment, so that the commands that tests start get it too. On a GPU, the optimised code is
# what needs checking.
UNOPTIMISED = os.environ["JAX_PLATFORMS"] == "cpu"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(int(UNOPTIMISED))
jax.config.update("jax_disable_most_optimizations", UNOPTIMISED)

# One cache for all the processes of a test run, and not the user's own.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = tempfile.mkdtemp(prefix="jaxswarm-tests-")
    jax.config.update("jax_compilation_cache_dir", cache)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"  # for the commands
    atexit.register(shutil.rmtree, cache, ignore_errors=True)


@pytest.fixture
def optimised():
    """For tests that play so many steps that optimising costs less time than it saves."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", UNOPTIMISED)
