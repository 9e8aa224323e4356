"""Plays our policies and scripts at the sources' points, into rows of the table of results."""

import dataclasses
import datetime
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from eval.reproduction.planners import Planners
from eval.reproduction.points import POINTS, POOLED, REFERENCE, SEARCH_HEADLINES, SWEEPS, label
from jaxswarm import cpu
from jaxswarm.envs.contract import Env, Policy
from jaxswarm.envs.registry import make
from jaxswarm.envs.sampling import RandomPolicy
from jaxswarm.envs.search import bitplanes
from jaxswarm.evaluation.cells import Cell, Episodes, Played, compared, play, split
from jaxswarm.evaluation.episodes import final_key, start_episode
from jaxswarm.evaluation.intervals import bootstrap
from jaxswarm.evaluation.table import Point, Row, Table
from jaxswarm.networks.policy import acting_shapes
from jaxswarm.policies.loading import load_policy
from jaxswarm.runs.folder import versions
from jaxswarm.runs.policies import PRETRAINED, load_trained

OURS = PRETRAINED
MAPS = "maps"  # In a row's place for a policy: the instances themselves.
SCRIPTS = {
    "search": ("frontier", "nearest", "random"),
    "navigation": ("paths", "heuristic"),
    "defense": ("assignment", "classic", "random"),
    "recharge": ("earliest_deadline", "nearest", "lowest_battery", "idle"),
}
EPISODES = {"search": 2000, "navigation": 10_000, "defense": 2000, "recharge": 2000}
FEWER_EPISODES = 500  # For a script, where it only stands beside a published sweep.
KEPT_BY_EPISODE = {"defense": ("damage", "tracking", "utilization")}  # for the pictures


def prepare(tasks: Sequence[str], most: int) -> tuple[list[Cell], dict[str, Any]]:
    """The cells, of at most `most` episodes each, and how each task's policies were made."""
    cells = []
    origins: dict[str, Any] = {task: {} for task in tasks}
    for task in tasks:
        loaded: dict[Any, Policy] = {}
        for point in POINTS[task]:
            env = make(task, **point)
            # Loading traces the network. Where only leaves differ, one policy serves.
            leaves, structure = jax.tree.flatten(env)
            if (shape := (structure, *map(np.shape, leaves))) not in loaded:
                loaded[shape], header = load_trained(OURS, env)
                origins[task][label(task, point)] = _origin(loaded[shape], header)
            cells.append(Cell(env, point, OURS, loaded[shape], min(EPISODES[task], most)))
            for name, count in _scripts(task, point).items():
                script = load_policy(name, env)
                cells.append(Cell(env, point, name, script, min(count, most)))
    return cells, origins


def measure(cells: Sequence[Cell], origins: dict[str, Any], planners: Planners) -> Table:
    """Plays what `prepare` gave. The table's `about` has an entry for each task."""
    # The largest fleets take longest: started last, they would keep one core busy alone.
    order = sorted(cells, key=lambda cell: -cell.env.num_agents * (cell.env.name == "recharge"))
    results = dict(zip(order, play(order, final_key(0)), strict=True))
    setup = {"date": str(datetime.date.today()), "cores": cpu.num_cores(), "versions": versions()}
    about = {}
    rows: list[Row] = []
    for task, policies in origins.items():
        about[task] = setup | {"policies": policies}
        played = [results[cell] for cell in cells if cell.env.name == task]
        if task == "navigation":
            played = [_with_successes(each) for each in (*played, *_planned(planners))]
            about[task]["planners"] = planners.origin | {"stored": planners.stored}
        rows += map(_with_values, compared(played), played, strict=True)
        if task == "search":
            rows += [*split(list(_pooled(played)), "drones_lost"), *_maps(played)]
    return Table(about, rows)


def _scripts(task: str, point: Point) -> dict[str, int]:
    """The scripts to play at a point, with their episodes."""
    names, count = SCRIPTS[task], EPISODES[task]
    if task == "search" and point != REFERENCE:
        return {names[0]: count if point in SEARCH_HEADLINES else FEWER_EPISODES}
    if task == "recharge" and point != POINTS[task][0]:
        names = names[:-1]  # The source's idle policy was on one client.
    return dict.fromkeys(names, count)


def _origin(policy: Any, header: dict[str, Any]) -> dict[str, Any]:
    weights = jax.tree.leaves(acting_shapes(policy.env, policy.config))
    reward = header["options"].get("reward", {})
    return {name: header[name] for name in ("command", "commit", "seed", "steps", "hardware")} | {
        "learner": header["learner"],
        "encoder": policy.config.encoder,
        "body": policy.config.body,
        "parameters": sum(leaf.size for leaf in weights),
        "reward": {term: weight for term, weight in reward.items() if weight},
    }


def _planned(planners: Planners) -> Iterator[Played]:
    for (team, name), episodes in planners.episodes.items():
        yield Played(make("navigation", num_drones=team), {"num_drones": team}, name, episodes)


def _with_successes(played: Played) -> Played:
    """Adds the means that the source took over successful episodes only."""
    episodes = played.episodes
    mask = np.where(episodes["success"], 1, np.nan)
    added = {
        "return_if_success": mask * episodes["discounted_return"],
        "length_if_success": mask * episodes["length"],
    }
    return dataclasses.replace(played, episodes=episodes | added)


def _with_values(row: Row, played: Played) -> Row:
    kept = KEPT_BY_EPISODE.get(row.task, ())
    values = {name: played.episodes[name].astype(float).round(3).tolist() for name in kept}
    return dataclasses.replace(row, values=values)


def _pooled(played: Sequence[Played]) -> Iterator[Played]:
    """Each instance once, at the fault rates above 0 in turn, so that episodes are independent."""
    for name in OURS, SCRIPTS["search"][0]:
        parts = [p for p in played if p.name == name and p.point in SWEEPS["fault_prob"][1:]]
        count = min(len(part.episodes["success"]) for part in parts)
        episodes: Episodes = {
            metric: np.concatenate(
                [
                    part.episodes[metric][turn : count : len(parts)]
                    for turn, part in enumerate(parts)
                ]
            )
            for metric in parts[0].episodes
        }
        yield Played(parts[0].env, POOLED, name, episodes)


def _maps(played: Sequence[Played]) -> Iterator[Row]:
    """What the instances of the density sweep are like."""
    for each in played:
        if each.name == OURS and each.point in SWEEPS["density"]:
            count = len(each.episodes["success"])
            found = _map_statistics(each.env, final_key(0), jnp.arange(count))
            figures = {name: bootstrap(np.asarray(values)) for name, values in found.items()}
            yield Row("search", each.point, MAPS, count, figures)


@jax.jit
def _map_statistics(env: Env, key: Array, episodes: Array) -> dict[str, Array]:
    """float32[episode] each."""

    def of_episode(episode: Array) -> dict[str, Array]:
        drawn = start_episode(env, RandomPolicy(), key, episode)[0].state.scenario
        size = drawn.free.shape[-1]
        spawn = bitplanes.box(size, drawn.spawn)
        reached = bitplanes.flood(spawn, drawn.free)
        return {
            "free": drawn.num_free / size**2,
            "reachable": bitplanes.count(reached) / drawn.num_free,
            "shortest_path": drawn.shortest_path.astype(jnp.float32),
        }

    return jax.vmap(of_episode)(episodes)
