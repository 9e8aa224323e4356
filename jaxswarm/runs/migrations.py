"""Configs and checkpoints of earlier formats, brought up to date."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxswarm.nodes import named_leaves

Arrays = dict[str, np.ndarray]  # a checkpoint's leaves by name, [seed, ...]


def config(document: Mapping[str, Any]) -> dict[str, Any]:
    """How a run uses the machine was once among the learner's options."""
    options = dict(document["options"])
    moved = {
        name: options.pop(name) for name in ("max_devices", "optimise_code") if name in options
    }
    return {**document, "options": options, "run": document.get("run", {}) | moved}


def settings(document: Mapping[str, Any]) -> dict[str, Any]:
    """A goal out of reach was once accepted without a word."""
    found = dict(document["settings"])
    if document["task"] == "navigation" and isinstance(found.get("scenario"), Mapping):
        found["scenario"] = {"allow_unreachable": True, **found["scenario"]}
    return found


def checkpoint(arrays: Arrays, like: Any, env: Any) -> Arrays:
    """`like` has the shapes of today's states."""
    for name, leaf in named_leaves(like).items():
        # Sums once kept no rounding error, and DQN had not even an empty memory.
        if (name.startswith("worlds/") and name.endswith("/rounding")) or not leaf.size:
            arrays.setdefault(name, np.zeros(leaf.shape, leaf.dtype))
        if name == "policy/env/scenario/prospects":  # Routes were once straight lines.
            arrays.setdefault(name, np.broadcast_to(env.scenario.prospects, leaf.shape))
        # Only the logs of the episodes in play read this.
        if name == "worlds/state/scenario/num_reachable":
            arrays.setdefault(name, arrays["worlds/state/scenario/num_free"])
    return arrays if "worlds/resting" in arrays else _from_format_1(arrays)


def _from_format_1(arrays: Arrays) -> Arrays:
    """No world ever rested, and each lane of a replay had its next row in a place of its own."""
    arrays["worlds/resting"] = np.zeros(arrays["worlds/potential"].shape[:2], bool)
    if (heads := arrays.get("replay/head")) is not None:
        for rows in (array for name, array in arrays.items() if name.startswith("replay/rows/")):
            for lane, head in np.ndenumerate(heads):
                rows[lane] = np.roll(rows[lane], -head, axis=0)
        arrays["replay/head"] = np.zeros_like(heads)
    return arrays
