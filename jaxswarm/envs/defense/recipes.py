"""The learners' named options for this task."""

from typing import Any

RECIPES: dict[str, dict[str, dict[str, Any]]] = {"ppo": {"default": {}}, "dqn": {"default": {}}}
