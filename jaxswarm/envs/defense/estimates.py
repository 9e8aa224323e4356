"""What a controller can work out from its observation. Encoders and baselines share it."""

import functools
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jaxswarm.cpu import once
from jaxswarm.envs.defense import rules
from jaxswarm.envs.defense.arrays import TINY, dot, look_up, norm, rough_arctan2, total
from jaxswarm.envs.defense.scenario import STRAY_COST, drones_per_zone
from jaxswarm.envs.defense.tracks import position_gain

if TYPE_CHECKING:
    from jaxswarm.envs.defense.env import Defense
    from jaxswarm.envs.defense.observations import Obs

WORLD_DIAGONAL = 82500**0.5
HIT_VARIANCE = 0.03  # length²; of the Gaussian bump that best stands in for the hit curve
# The chance that a drone is on its last leg, if its track has turned and if it has not.
LAST_LEG = (0.9, 0.03)
HEADING_SPREAD = 0.8  # radians²; sideways sd times upward sd of any other heading, as fitted


def threat_scores(env: "Defense", obs: "Obs") -> Array:
    """float32[frame, drone] in [-1, 1]: the benchmark's own score. Lower is more urgent."""
    weights = 1 / (env.zones[:, 2] * env.zones[:, 3])
    offsets = jnp.stack(obs.tracks.detections, 1)[:, None] - env.zone_centres[..., None, None]
    distance = (weights[:, None, None] * norm(offsets)).sum(0)
    share = distance / (1 + obs.payload_reported) / (WORLD_DIAGONAL * weights.sum())
    return jnp.where(jnp.stack(obs.tracks.status) == rules.ACTIVE, 2 * jnp.minimum(share, 1) - 1, 1)


def cost_and_distance(env: "Defense", obs: "Obs", position: Array) -> tuple[Array, Array]:
    """float32[drone] each: the expected cost, and distance from `position` to the goal's centre.

    Each goal's distance counts by the cost at stake there.
    """
    if obs.payload is None:
        joint = env.payload_probs[:, None] * env.payload_reports  # [true, reported]
        payload_costs = env.payload_costs @ joint / jnp.maximum(joint.sum(0), TINY)
        payload_cost = look_up(payload_costs, obs.payload_reported)
    else:
        payload_cost = look_up(env.payload_costs, obs.payload)
    costs = [value * payload_cost for value in env.zones[:, 3]] + [jnp.float32(STRAY_COST)]
    centres = [*env.zone_centres.T, env.stray_box.mean(1)]
    odds = _goal_odds(env, obs)
    stakes = [chance * cost for chance, cost in zip(odds, costs, strict=True)]
    distances = [norm(centre[:, None] - position) for centre in centres]
    return total(stakes) / total(odds), dot(stakes, distances) / (total(stakes) + TINY)


def _goal_odds(env: "Defense", obs: "Obs") -> list[Array]:
    """float32[drone] for each zone, then for none: in proportion to the chance of that goal."""
    if obs.zone is not None:
        return [(obs.zone == zone).astype(jnp.float32) for zone in range(env.num_zones + 1)]
    tracks, per_zone = obs.tracks, drones_per_zone(env, obs.num_drones)
    last_leg = jnp.where(tracks.turned, *LAST_LEG)
    vx, vy, vz = tracks.velocity
    slowness = 1 / (vx * vx + vy * vy + TINY)
    # The variance of a fitted slope, as an angle.
    blur = 12 * tracks.variance / tracks.span**3 * slowness + 1e-4
    odds = []
    for centre, radius in zip(env.zone_centres.T, env.zones[:, 2], strict=True):
        x, y, z = centre[:, None] - tracks.position
        nearness = 1 / (x * x + y * y + radius**2 / 4)
        steps = jnp.maximum((x * vx + y * vy) * slowness, 0)  # To the nearest pass.
        # Angles by which the heading misses the centre, squared, and their variances.
        aside = ((x - steps * vx) ** 2 + (y - steps * vy) ** 2) * nearness
        above = (z - steps * vz) ** 2 * nearness
        width = radius**2 / 4 * nearness
        aside_variance, above_variance = width + blur, width * z * z * nearness + blur
        fit = jnp.exp(-(aside / aside_variance + above / above_variance) / 2)
        likelihood = fit * HEADING_SPREAD / jnp.sqrt(aside_variance * above_variance)
        odds.append(per_zone * (1 - last_leg + last_leg * likelihood))
    return [*odds, jnp.full(len(vx), obs.num_drones - env.num_zones * per_zone, jnp.float32)]


def hit_rate(env: "Defense", obs: "Obs", variance: Array, num_samples: Array | float) -> Array:
    """float32[drone]: a shot's mean chance, given the mean of so many independent samples of σ²."""
    prior = list(jnp.log(env.body_probs + TINY))
    if obs.body_reported is not None:
        reports = jnp.log(env.body_reports + TINY)
        prior = [p + look_up(row, obs.body_reported) for p, row in zip(prior, reports, strict=True)]
    logits = [
        p - 3 * num_samples * (jnp.log(noise) + variance / (2 * noise**2))
        for p, noise in zip(prior, env.body_noise, strict=True)
    ]
    top = functools.reduce(jnp.maximum, logits)
    odds = [jnp.exp(logit - top) for logit in logits]
    return dot(odds, mean_hit_probability(env.body_noise)) / total(odds)


def mean_hit_probability(noise: Array) -> Array:
    """float32[body]: the hit curve averaged over a miss distance that is Rayleigh(σ)."""
    edges = jnp.linspace(0, rules.MAX_MISS, 65)
    mass = jnp.diff(-jnp.exp(-(edges**2) / (2 * noise[:, None] ** 2)))
    return mass @ rules.hit_probability((edges[1:] + edges[:-1]) / 2)


def shot_quality(env: "Defense", obs: "Obs") -> Array:
    """float32[effector, drone]: the log of a shot's chance now, over its mean chance.

    An effector aims at the detection, so a shot is better when that lies near the fitted line.
    """
    tracks = obs.tracks
    sight, error = _sight_lines(env, obs), (tracks.detections[-1] - tracks.position)[:, None]
    aside = dot(error, error) - dot(error, sight) ** 2 / (dot(sight, sight) + TINY)
    spread = HIT_VARIANCE + tracks.variance * position_gain(tracks.span)
    return jnp.log((HIT_VARIANCE + tracks.variance) / spread) - aside * (0.5 / spread)


def steps_to_lock(env: "Defense", obs: "Obs") -> Array:
    """float32[effector, drone]: the steps, not rounded, to turn to each newest detection."""
    x, y, z = _sight_lines(env, obs)
    sideways = rules.wrap(rough_arctan2(y, x) - obs.effectors.azimuth[:, None])
    upwards = rough_arctan2(z, jnp.sqrt(x * x + y * y)) - obs.effectors.elevation[:, None]
    return once(rules.turning_steps(sideways, upwards))


def _sight_lines(env: "Defense", obs: "Obs") -> Array:
    """float32[xyz, effector, drone]."""
    return obs.tracks.detections[-1][:, None] - env.effectors.T[..., None]
