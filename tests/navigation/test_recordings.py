"""Every outcome that the original simulator can give in recorded states, with its probability."""

import collections
import functools
import itertools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from locations import RECORDINGS
from navigation.scenarios import public

import jaxswarm
from jaxswarm.envs.navigation import rules

pytestmark = pytest.mark.recordings

CASES = [
    pytest.param(case, id=f"{path.stem}-{case['id']}")
    for path in sorted((RECORDINGS / "navigation").glob("*.json"))
    for case in json.loads(path.read_text(encoding="utf-8"))["cases"]
]
BUILT_IN = {f"table_{num_drones}": num_drones for num_drones in range(1, 5)}
BATCH = 128  # Joint moves per call: one shape, so that a scenario compiles once.


@functools.cache
def scenario_of(name):
    env = (
        jaxswarm.make("navigation", num_drones=BUILT_IN[name]) if name in BUILT_IN else public(name)
    )
    return env.scenario


@jax.jit
def slips(scenario, rows, action):
    cell = scenario.cells(rows[:, :3])
    return rules.clearance_at(scenario, cell), rules.move_probabilities(scenario, cell, action)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def result(scenario, rows, move):
    """One outcome in the order of the recording's columns, flattened."""
    start = rules.initial_state(scenario)
    state = start.replace(cell=scenario.cells(rows[:, :3]), reached=rows[:, 3] == 1)
    state, outcome = rules.transition(scenario, state, move)
    rows = jnp.column_stack([scenario.positions(state.cell), state.reached])
    counts = (outcome.obstacle_hits, outcome.drone_hits)
    return jnp.hstack(
        [rows.ravel(), outcome.reward, state.terminated, *counts, state.reached.all()]
    )


@pytest.mark.parametrize("case", CASES)
def test_outcomes_and_probabilities(case):
    scenario, rows = scenario_of(Path(case["scenario"]).stem), np.array(case["state"])
    clearance, table = jax.device_get(slips(scenario, rows, np.array(case["drone_actions"])))
    np.testing.assert_allclose(clearance, case["distance"], atol=1e-5)

    # An arrived drone's move must not matter, so one stands for all.
    table = np.where(rows[:, 3:], np.eye(table.shape[1])[-1], table)
    moves = np.array(list(itertools.product(*map(np.flatnonzero, table))))
    ours = collections.defaultdict(float)
    for first in range(0, len(moves), BATCH):
        batch = moves[first : first + BATCH]
        outcomes = result(scenario, rows, np.resize(batch, (BATCH, len(rows)))).tolist()
        for move, outcome in zip(batch, outcomes, strict=False):
            ours[tuple(outcome)] += table[range(len(rows)), move].prod()

    theirs = {
        (*itertools.chain(*state), *np.float32(rest).tolist()): probability
        for state, *rest, probability, _ in case["outcomes"]
    }
    assert ours == pytest.approx(theirs, abs=1e-6)
