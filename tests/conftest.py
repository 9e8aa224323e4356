import atexit
import os
import shutil
import tempfile

import jax
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# Tests spend most of their time compiling, and need none of the optimised speed. Set in the
# environment, so that the commands that tests start get it too.
flags = ["--xla_backend_optimization_level=0", os.environ.get("XLA_FLAGS", "")]
if jax.__version_info__ < (0, 11):
    flags.append("--xla_cpu_use_fusion_emitters=false")  # Twice as fast; since removed.
os.environ["XLA_FLAGS"] = " ".join(flags)

# One cache for all the processes of a test run, and not the user's own.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache = tempfile.mkdtemp(prefix="jaxswarm-tests-")
    jax.config.update("jax_compilation_cache_dir", cache)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"  # for the commands
    atexit.register(shutil.rmtree, cache, ignore_errors=True)
