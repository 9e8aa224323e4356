import jax
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# Tests spend most of their time compiling, and need none of the optimised speed.
jax.config.update("jax_disable_most_optimizations", True)
