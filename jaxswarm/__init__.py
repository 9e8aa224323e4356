"""Multi-drone reinforcement-learning tasks and compiled learners in JAX."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxswarm.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Loads the public names on first use, so that `jaxswarm --help` needs no JAX."""
        if name.startswith("_") and name != "__all__":
            raise AttributeError(name)
        if importlib.util.find_spec(f"jaxswarm.{name}"):
            return importlib.import_module(f"jaxswarm.{name}")
        return getattr(importlib.import_module("jaxswarm.public"), name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
