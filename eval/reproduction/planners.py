"""The slow rows of the `navigation` table. The package stores their episodes."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxswarm.envs.registry import make
from jaxswarm.evaluation.cells import Cell, play
from jaxswarm.evaluation.episodes import final_key
from jaxswarm.planning import exact
from jaxswarm.policies.loading import load_policy
from jaxswarm.runs import files
from jaxswarm.runs.folder import versions
from jaxswarm.runs.loop import train

STORED_FILE = Path(__file__).with_name("planners.npz")
COMMAND = "python -m eval.reproduce --env navigation --full"
TEAMS = (1, 2, 3, 4)
LARGEST_SOLVED_TEAM = 3
EPISODES = {"optimal": 10_000, "dqn": 10_000, "hybrid": 500, "mcts": 200, "online_ppo": 40}


@dataclasses.dataclass(frozen=True)
class Planners:
    """Whole episodes, not summaries, so that any later policy can be paired with them."""

    origin: dict[str, Any]  # the command, the versions, the budgets and the exact optima
    episodes: dict[tuple[int, str], dict[str, np.ndarray]]  # (team, method) -> metric -> values
    stored: bool = False  # whether they were read from a file

    @classmethod
    def compute(cls, counts: Mapping[str, int] = EPISODES, teams: Sequence[int] = TEAMS) -> Self:
        """Plays each method in `counts`, after training the DQN that two of them need."""
        episodes: dict[tuple[int, str], dict[str, np.ndarray]] = {}
        optima, budgets = {}, {}
        for team in teams:
            env = make("navigation", num_drones=team)
            with tempfile.TemporaryDirectory() as run:
                train(env, "dqn", out=run, episodes=0, num_evaluations=0)
                policies: dict[str, Any] = {
                    "dqn": load_policy(run, env),
                    "hybrid": load_policy("hybrid", env, run=run),
                    "mcts": load_policy("mcts", env),
                    "online_ppo": load_policy("online_ppo", env),
                }
            if team <= LARGEST_SOLVED_TEAM:
                policies["optimal"] = solved = exact.optimal(env)
                optima[str(team)] = float(solved.q_values(env.reset(final_key(0))[0]).max())
            budgets[str(team)] = {
                "hybrid": policies["hybrid"].options.simulations,
                "mcts": policies["mcts"].options.simulations,
                "online_ppo": policies["online_ppo"].learner.total_steps,
            }
            cells = [Cell(env, {}, name, policy, counts[name]) for name, policy in policies.items()]
            episodes |= {(team, each.name): each.episodes for each in play(cells, final_key(0))}
        origin = {"command": COMMAND, "versions": versions(), "optima": optima, "budgets": budgets}
        return cls(origin, episodes)

    @classmethod
    def load(cls, path: Path = STORED_FILE) -> Self:
        origin, arrays = files.load_arrays(path)
        episodes: dict[tuple[int, str], dict[str, np.ndarray]] = {}
        for name, values in arrays.items():
            team, method, metric = name.split("/")
            episodes.setdefault((int(team), method), {})[metric] = values
        return cls(origin, episodes, stored=True)

    def save(self, path: Path) -> None:
        """Compressed, since episodes repeat a few values: a tenth of the size."""
        arrays = {
            f"{team}/{method}/{metric}": values
            for (team, method), episodes in self.episodes.items()
            for metric, values in episodes.items()
        }
        files.save_tree(path, self.origin, arrays, compressed=True)
