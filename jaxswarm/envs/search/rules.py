"""The deterministic rules: a round is one turn for each drone, in order.

Drones never block each other, so a round's faults and moves are known before it is played.
What each turn meets follows from them, along a `turn` axis, and only fusion needs a loop.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxswarm.envs import sums
from jaxswarm.envs.search import bitplanes
from jaxswarm.envs.search.bitplanes import MOVES
from jaxswarm.envs.search.scenario import Scenario

# The task's reward is this weighted sum of a turn's events.
REWARDS = {
    "step": -0.3,
    "bump": -0.02,
    "revisit": -0.05,
    "crowding": -0.5,
    "new_cells": 0.02,
    "found": 200.0,
}
TRAIL_LENGTH = 4  # Earlier positions that a drone remembers.
MAX_UNROLLED = 4  # Larger teams loop, to bound the compilation time.


class Beliefs(struct.PyTreeNode):
    """What the radio shares."""

    seen: Array  # plane[agent]
    broken: Array  # uint32[agent]; bit j is set if drone j is known to be broken


class State(struct.PyTreeNode):
    scenario: Scenario
    position: Array  # int32[agent, 2]
    alive: Array  # bool[agent]; false for wrecks and for padding
    beliefs: Beliefs
    visits: Array  # plane[agent, digit]; the binary digits of how often it entered each cell
    trail: Array  # int8[agent, TRAIL_LENGTH, 2]; earlier positions, newest first
    discovered: Array  # plane; the free cells that anyone has seen
    entered: Array  # plane; by any drone
    entered_twice: Array  # plane; by two drones or more
    turns: Array  # int32[]; elapsed, the skipped ones too
    found: Array  # bool[]
    episode_return: Array  # float32[]
    rounding: Array  # float32[]; see `sums.add`
    collisions: Array  # int32[]
    revisits: Array  # int32[]; summed over drones

    @property
    def done(self) -> Array:
        out_of_time = self.turns >= self.scenario.team_size * self.scenario.max_rounds
        return self.found | out_of_time | ~self.alive.any()


class Snapshots(struct.PyTreeNode):
    """What each drone knew of the shared world at the end of its own turn."""

    beliefs: Beliefs
    others: Array  # int8[agent, agent, 2]; the live teammates in its sight, -1 for the rest


def initial_state(
    scenario: Scenario, num_agents: int, num_digits: int, known: Array | int = 0
) -> tuple[State, Snapshots]:
    """The team on its spawn, having seen the plane `known`. `num_digits` must hold the largest
    possible count of visits."""
    size = scenario.free.shape[-1]
    spawn = bitplanes.box(size, scenario.spawn)
    seen = bitplanes.box(size, scenario.spawn, scenario.vision_radius) | known
    first_digit = (np.arange(num_digits) == 0)[:, None, None]
    state = State(
        scenario=scenario,
        position=jnp.tile(scenario.spawn, (num_agents, 1)),
        alive=jnp.arange(num_agents) < scenario.team_size,
        beliefs=Beliefs(jnp.tile(seen, (num_agents, 1, 1)), jnp.zeros(num_agents, jnp.uint32)),
        visits=jnp.tile(jnp.where(first_digit, spawn, 0), (num_agents, 1, 1, 1)),
        trail=jnp.tile(bitplanes.compact(scenario.spawn, size), (num_agents, TRAIL_LENGTH, 1)),
        discovered=seen & scenario.free,
        entered=spawn,
        entered_twice=jnp.where(scenario.team_size > 1, spawn, 0),
        turns=jnp.int32(0),
        found=jnp.bool(False),
        episode_return=jnp.float32(0),
        rounding=jnp.float32(0),
        collisions=jnp.int32(0),
        revisits=jnp.int32(0),
    )
    others = _sightings(size, state.position, state.alive & ~np.eye(num_agents, dtype=bool))
    return state, Snapshots(state.beliefs, others)


def transition(
    state: State, action: Array, fault_draw: Array, num_turns: Array | None = None
) -> tuple[State, Snapshots, dict[str, Array]]:
    """One round, given int32[agent] actions and float32[agent] uniform draws for the faults.

    Returns the new state, the drones' snapshots and the events of `REWARDS`, float32[agent].
    `num_turns` stops the round early, to show what a later drone would meet.
    """
    scenario, size, drones = state.scenario, state.entered.shape[-1], np.arange(len(action))
    before, me = drones[:, None] > drones, drones[:, None] == drones  # bool[turn, agent]

    # Faults and moves. A turn is due unless an earlier one ended the episode.
    survives = state.alive & (fault_draw >= scenario.fault_prob)
    destination = state.position + jnp.asarray(MOVES)[action]
    passable = jax.vmap(bitplanes.contains, (None, 0))(scenario.free, destination)
    finds = survives & (destination == scenario.target).all(-1)
    due = ~state.done & (drones < (scenario.team_size if num_turns is None else num_turns))
    due &= ~(before & finds).any(-1) & jnp.where(before, survives, state.alive).any(-1)
    taken, moved = due & survives, due & survives & passable
    alive = jnp.where(due, survives, state.alive)
    position = jnp.where(moved[:, None], destination, state.position)

    # The team as each turn leaves it.
    position_then = jnp.where((before | me)[..., None], position, state.position)
    alive_then = jnp.where(before | me, alive, state.alive)
    gap = jnp.abs(position_then - position[:, None])
    in_sight = gap.max(-1) <= scenario.vision_radius
    in_reach = in_sight | (gap.sum(-1) <= scenario.comm_range)
    wrecks = _as_bits(in_reach & ~alive_then & (drones < scenario.team_size))
    sharing = taken * (alive_then & ~me & (gap.sum(-1) == 0)).sum(-1)
    linked = jax.vmap(_component, (0, 0, 0, None))(
        position_then, alive_then, me, scenario.comm_range
    )

    sight = _boxes(size, position, scenario.vision_radius, taken)
    beliefs, own_beliefs = _fuse(state.beliefs, Beliefs(sight, wrecks), taken[:, None] & linked)
    undiscovered = scenario.free & ~state.discovered
    new_cells = bitplanes.count(sight & undiscovered & ~bitplanes.earlier(sight))

    entering = _boxes(size, position, 0, moved)
    visits, earlier_visits = jax.vmap(_count_visit)(state.visits, entering)
    first_visits = jnp.where(earlier_visits[:, None, None] == 0, entering, 0)
    followed = first_visits & (state.entered | bitplanes.earlier(first_visits))
    trail = jnp.concatenate(
        [bitplanes.compact(state.position[:, None], size), state.trail[:, :-1]], 1
    )

    events = {
        "step": taken,
        "bump": taken & ~moved,
        "revisit": earlier_visits,
        "crowding": moved * sharing,
        "new_cells": new_cells,
        "found": moved & finds,
    }
    events = {name: event.astype(jnp.float32) for name, event in events.items()}
    total, rounding = sums.add(state.episode_return, state.rounding, reward(events).sum())
    state = state.replace(
        position=position,
        alive=alive,
        beliefs=beliefs,
        visits=visits,
        trail=jnp.where(moved[:, None, None], trail, state.trail),
        discovered=state.discovered | bitplanes.union(sight) & scenario.free,
        entered=state.entered | bitplanes.union(entering),
        entered_twice=state.entered_twice | bitplanes.union(followed),
        turns=state.turns + due.sum(),
        found=state.found | (moved & finds).any(),
        episode_return=jnp.where(due.any(), total, state.episode_return),
        rounding=jnp.where(due.any(), rounding, state.rounding),
        collisions=state.collisions + sharing.sum(),
        revisits=state.revisits + (earlier_visits > 0).sum(),
    )
    others = _sightings(size, position_then, in_sight & alive_then & ~me)
    return state, Snapshots(own_beliefs, others), events


def reward(events: dict[str, Array]) -> Array:
    """float32[agent]."""
    return jnp.asarray(sum(weight * events[name] for name, weight in REWARDS.items()))


def metrics(state: State) -> dict[str, Array]:
    team_size, path = state.scenario.team_size, state.scenario.shortest_path
    finder_turns = (state.turns + team_size - 1) // team_size
    values = {
        "success": state.found,
        "spl": state.found * path / jnp.maximum(path, finder_turns),
        "time_to_find": state.turns / team_size,
        "coverage": bitplanes.count(state.discovered) / state.scenario.num_free,
        "reachable": state.scenario.num_reachable / state.scenario.num_free,
        "drones_lost": team_size - state.alive.sum(),
        "episode_return": state.episode_return,
        "collisions": state.collisions,
        "revisits": state.revisits / team_size,
        "overlap": bitplanes.count(state.entered_twice) / bitplanes.count(state.entered),
    }
    return {name: value.astype(jnp.float32) for name, value in values.items()}


def _fuse(beliefs: Beliefs, news: Beliefs, linked: Array) -> tuple[Beliefs, Beliefs]:
    """In each turn, the drones `linked`, bool[turn, agent], pool what they know with its `news`.

    Other groups were fused by earlier turns and have gained nothing since. Returns the beliefs
    after the round, and each drone's after its own turn.
    """

    def share(known: Array, new: Array) -> tuple[Array, Array]:
        def turn(known: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            drone, new, group = inputs
            group = group.reshape(-1, *[1] * new.ndim)
            pooled = jnp.bitwise_or.reduce(jnp.where(group, known, 0))
            known = jnp.where(group, new | pooled, known)
            return known, known[drone]

        turns = jnp.arange(len(known)), new, linked
        return jax.lax.scan(turn, known, turns, unroll=len(known) <= MAX_UNROLLED)

    seen, own_seen = share(beliefs.seen, news.seen)
    broken, own_broken = share(beliefs.broken, news.broken)
    return Beliefs(seen, broken), Beliefs(own_seen, own_broken)


def _component(position: Array, alive: Array, seed: Any, comm_range: Array) -> Array:
    """bool[agent]: the live drones that relays join to those of `seed`."""
    distance = jnp.abs(position[:, None] - position).sum(-1)
    links = _as_bits((distance <= comm_range) & alive & alive[:, None])
    hops = len(alive) - 1
    return jax.lax.fori_loop(
        0, hops, lambda _, group: links & _as_bits(group) != 0, seed, unroll=hops < MAX_UNROLLED
    )


def _count_visit(visits: Array, entering: Array) -> tuple[Array, Array]:
    """Adds 1 to the count of the cell in `entering`, if any. Also returns its earlier count."""
    digits = np.arange(len(visits))
    earlier = (bitplanes.count(visits & entering) << digits).sum()
    flips = (earlier ^ (earlier + 1)) >> digits & 1
    return visits ^ jnp.where(flips[:, None, None], entering, 0), earlier


def _boxes(size: int, position: Array, radius: Array | int, wanted: Array) -> Array:
    """plane[agent]: the box around each drone, or nothing where it is not `wanted`."""
    return jax.vmap(bitplanes.box, (None, 0, 0))(size, position, jnp.where(wanted, radius, -1))


def _sightings(size: int, position: Array, visible: Array) -> Array:
    return bitplanes.compact(jnp.where(visible[..., None], position, -1), size)


def _as_bits(members: Array) -> Array:
    """uint32[...] from bool[..., agent]."""
    return (members.astype(jnp.uint32) << np.arange(members.shape[-1], dtype=np.uint32)).sum(-1)
