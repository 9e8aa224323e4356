"""The `moves` encoder: what lies along each of a drone's four moves, by its own map.

All four are described in the same terms, none of which names a side of the grid. So one network
scores them all, from any corner. Unknown cells are taken as free.
"""

import math
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxswarm.envs.contract import Features
from jaxswarm.envs.search import bitplanes, wedges
from jaxswarm.envs.search.bitplanes import MOVES
from jaxswarm.envs.search.routes import HORIZON, MAX_HORIZON, Routes
from jaxswarm.flags import usual_flags

if TYPE_CHECKING:
    from jaxswarm.envs.search.env import Search
    from jaxswarm.envs.search.observations import Obs

MARGINS = np.array([0, 1, 3, 6, 11, 19, 31, MAX_HORIZON])  # moves beyond the nearest unseen cell
LOOKAHEAD = 4  # moves

# Lists of [action, ...] features. The first are the few that the network also weighs directly.
Parts = tuple[list[Array], list[Array]]


@usual_flags
def moves(env: "Search", obs: "Obs") -> Features:
    """Each drone's moves as a set, for any team and grid."""
    horizon = np.clip(3 * env.site.reach if env.site else 0, HORIZON, MAX_HORIZON)
    return jax.vmap(lambda obs: _encode(obs, env.shape, int(horizon)))(obs)


def _encode(obs: "Obs", shape: wedges.Shape, horizon: int) -> Features:
    size, here = obs.seen.shape[-1], obs.position.astype(int)
    vision, radio, team_size, number, _ = obs.context.astype(int)
    passable = bitplanes.whole(size) & ~obs.obstacles
    routes = Routes.from_cell(passable, here, horizon)

    # The drones not known to be broken share out the grid.
    broken = obs.wrecks[:, 0] >= 0
    crew = jnp.maximum(team_size - broken.sum(), 1)
    rank = number - (broken & (np.arange(len(broken)) < number)).sum()
    bearing = (rank + 0.5) / crew  # of its wedge's middle, in right angles

    # Unseen cells count only if they can be reached, and only until the target is known.
    searching = obs.target[0] < 0
    unseen = jnp.where(searching, bitplanes.union(routes.starts) & ~obs.seen, 0)
    goals = jnp.stack([unseen, unseen & wedges.wedge(shape, obs.spawn, rank, crew)])
    nearest = jax.vmap(routes.distance)(goals | bitplanes.box(size, obs.target))
    bands = goals[:, None] & ~routes.farther_than(nearest[:, None] + MARGINS)
    totals = bitplanes.count(bands)  # [goal, margin]

    # Scraps left between two sweeps, or along the border, are dear to come back for.
    on_map = bitplanes.rectangle(shape)  # The rest of the square counts as seen obstacles.
    seen, obstacles = obs.seen & on_map, obs.obstacles & on_map
    near_seen = bitplanes.spread(seen)
    deep = unseen & ~bitplanes.spread(near_seen)
    scraps = unseen & ~bitplanes.spread(bitplanes.spread(deep))

    situation = jnp.hstack(
        [
            ~searching,
            jnp.minimum(vision, 8) / 3 - 1,
            jnp.minimum(radio, 16) / 8 - 1,
            2 / crew - 1,
            jnp.abs(2 * bearing - 1),
            (totals[:, -1] > 0) * jnp.log(jnp.maximum(nearest - vision, 1)) / 2,
            totals[:, -1] * jnp.stack([1, crew]) * (2 / size**2),
            jnp.abs(here - obs.spawn).sum() / size - 1,
        ]
    )
    background = [
        ~searching * jnp.minimum(nearest[0], 128) / 16,
        jnp.log1p(totals.ravel()) / 4,
        bitplanes.count(jnp.stack([unseen & near_seen, scraps])) / (2 * size),
        (obs.others[:, 0] >= 0).sum() / 2,
        crew / team_size,
        bitplanes.count(obstacles) / jnp.maximum(bitplanes.count(seen), 1) * 5 - 1,
        bitplanes.count(seen) * (2 / math.prod(shape)) - 1,
    ]
    direct, rest = zip(
        _unseen_ahead(routes, bands, totals),
        _reveals(routes, unseen, here, vision),
        _target(routes, obs),
        _reveals(routes, scraps, here, vision),
        _past(obs),
        _place(obs, shape, vision),
        _team(obs, bearing, searching * wedges.outward(shape, obs.spawn)),
        strict=True,
    )
    pairs = _columns(*direct)
    return Features(
        vector=jnp.hstack([situation, *background]),
        entities=_columns([pairs, jnp.tile(situation, (len(MOVES), 1))], *rest),
        entity_mask=bitplanes.neighbours_in(passable, here),
        pairs=pairs,
    )


def _unseen_ahead(routes: Routes, bands: Array, totals: Array) -> Parts:
    """How many of each band's cells the move starts a shortest path to, and what share."""
    counts = bitplanes.count(routes.starts[:, None, None] & bands)
    shares = counts / jnp.maximum(totals, 1)
    return [shares[..., 0], shares[..., 3::2]], [
        shares[..., 1],
        shares[..., 2::2],
        jnp.log1p(counts[..., 1::2]) / 3,
    ]


def _reveals(routes: Routes, unseen: Array, here: Array, vision: Array) -> Parts:
    """The unseen cells in sight after 1 to LOOKAHEAD moves, in widths of the view per move.

    First the most over the paths that start with the move and make no detour, then what each
    further move straight on would add, obstacles aside.
    """
    size, offsets = unseen.shape[-1], np.arange(-LOOKAHEAD, LOOKAHEAD + 1)
    columns = bitplanes.columns(size, here[1] + offsets - vision, here[1] + offsets + vision + 1)
    in_row = jax.lax.population_count(unseen & columns[..., None]).sum(-2)
    rows = jnp.abs(np.arange(size) - here[0] - offsets[:, None]) <= vision
    in_sight = (rows[:, None] * in_row).sum(-1) / (2 * vision + 1)  # [row offset, column offset]

    lengths = np.arange(1, LOOKAHEAD + 1)[:, None]
    aside = np.clip(offsets[1:-1], 1 - lengths, lengths - 1)[..., None]
    ahead = lengths[..., None] - np.abs(aside)
    ends = (
        MOVES[:, None, None] * ahead + MOVES[:, None, None, ::-1] * aside
    )  # [action, length, end]
    contains = jax.vmap(jax.vmap(jax.vmap(bitplanes.contains, (None, 0))))
    in_reach = contains(routes.starts[:, None] & ~routes.beyond[:LOOKAHEAD], here + ends)
    gains = in_sight[ends[..., 0] + LOOKAHEAD, ends[..., 1] + LOOKAHEAD]
    most = jnp.where(in_reach, gains, 0).max(-1) / lengths[:, 0]
    return [most], [jnp.diff(gains[..., LOOKAHEAD - 1])]


def _target(routes: Routes, obs: "Obs") -> Parts:
    """Whether the move starts a shortest path to the known target, and the straight line there."""
    offset = jnp.where(obs.target >= 0, obs.target - obs.position, 0)
    longer_side = jnp.abs(_along(offset)) - jnp.abs(_across(offset))
    leads = bitplanes.contains(routes.starts, obs.target)
    return [2 * leads], [jnp.tanh(_along(offset) / 4), jnp.tanh(longer_side / 4)]


def _past(obs: "Obs") -> Parts:
    """Whether the move heads back along the drone's trail, and its visits to the next cell."""
    back = _along(obs.trail - obs.position)
    digits = jax.vmap(bitplanes.neighbours_in, (0, None))(obs.visits, obs.position)
    visits = digits[0] + 2 * digits[1] + 4 * digits[2]
    return [back[0]], [back[1] / 2, back[3] / 3, visits > 0, visits / 3]


def _place(obs: "Obs", shape: wedges.Shape, vision: Array) -> Parts:
    """How far the border is, ahead and at the nearer side, and the spawn's side of the grid."""
    middle, half = (jnp.array(shape) - 1) / 2, (max(shape) - 1) / 2
    centred = obs.position - middle
    ahead = jnp.abs(_along(middle)) - _along(centred)
    aside = _across(middle) - jnp.abs(_across(centred))
    return [], [
        jnp.tanh((ahead - vision) / 3),
        jnp.tanh((aside - vision) / 3),
        ahead / half - 1,
        _across(jnp.abs(obs.position - obs.spawn)) / half - 1,
    ]


def _team(obs: "Obs", bearing: Array, outward: Array) -> Parts:
    """Whether the move leads from the spawn, along its wedge's middle, off it, and to teammates.

    `outward` is 0 once the target is known.
    """
    sine, cosine = jnp.sin(bearing * np.pi / 2), jnp.cos(bearing * np.pi / 2)
    middle, normal = outward * jnp.stack([sine, cosine]), outward * jnp.stack([cosine, -sine])
    astray = jnp.tanh(((obs.position - obs.spawn) * normal).sum() / 6)
    apart = jnp.where((obs.others >= 0) & (outward != 0), obs.others - obs.position, 0).astype(int)
    company = (apart / jnp.maximum(jnp.abs(apart).sum(-1, keepdims=True), 1)).sum(0)
    return [_along(outward), _along(middle), _along(normal) * astray], [
        jnp.full(len(MOVES), jnp.abs(astray)),
        _along(company) / 2,
    ]


def _along(offset: Array) -> Array:
    """[..., action]: the part of each `offset`, [..., 2], that lies along the move."""
    return (offset[..., None, :] * MOVES).sum(-1)


def _across(offset: Array) -> Array:
    """[..., action]: the offset on the axis that the move leaves unchanged."""
    return (offset[..., None, :] * (MOVES == 0)).sum(-1)


def _columns(*groups: list[Array]) -> Array:
    """float32[action, feature]."""
    parts = [part.reshape(len(MOVES), -1) for group in groups for part in group]
    return jnp.concatenate(parts, -1, dtype=jnp.float32)
