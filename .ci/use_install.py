"""What `check_install.py` runs inside each new environment.

python use_install.py core RUN_FOLDER
python use_install.py extras README
"""

import json
import platform
import re
import sys
from importlib import metadata, util
from pathlib import Path

import jax
import numpy as np

import jaxswarm
from jaxswarm.envs.registry import TASKS

LOADED_ON_IMPORT = {name.partition(".")[0] for name in sys.modules}


def core(run_folder: str) -> None:
    """Without any extra."""
    assert Path(jaxswarm.__file__).is_relative_to(sys.prefix), "this is not the installed copy"
    assert not util.find_spec("gymnasium"), "gymnasium must come with the extra only"
    from jaxswarm.adapters import MultiDroneUnc

    env, scenario = jaxswarm.make("navigation", num_drones=1), Path("scenario.yaml")
    scenario.write_text(json.dumps(env.settings()["scenario"]), encoding="utf-8")
    model = MultiDroneUnc(scenario)
    assert model.simulate(model.reset(), 0)[1] == -1

    jaxswarm.load_policy(run_folder, env)
    for name in TASKS:
        env = jaxswarm.make(name)
        policy = jaxswarm.load_policy("pretrained", env)
        episodes = jaxswarm.evaluate(env, policy, jax.random.key(0), num_episodes=1)
        assert np.isfinite(episodes[next(iter(env.metrics))]).all(), name


def extras(readme: str) -> None:
    """With the `adapters` extra. The README's blocks run in order, as in one session."""
    from gymnasium.utils.env_checker import check_env
    from pettingzoo.test import parallel_api_test

    from jaxswarm.adapters.gymnasium import GymEnv, GymVectorEnv
    from jaxswarm.adapters.pettingzoo import ParallelEnv

    check_env(GymEnv("navigation"))  # Draws a frame too.
    parallel_api_test(ParallelEnv("navigation"))
    worlds = GymVectorEnv("navigation", 2)
    worlds.reset(seed=0)
    assert worlds.step(worlds.action_space.sample())[0] in worlds.observation_space

    text, names = Path(readme).read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert blocks, "the README has no Python code"
    for block in blocks:
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # For true line numbers.
        exec(compile(lines_above + block[1], readme, "exec"), names)


if __name__ == "__main__":
    heavy = LOADED_ON_IMPORT & {"matplotlib", "distrax", "orbax", "gymnasium", "pettingzoo"}
    assert not heavy, f"`import jaxswarm` loads {', '.join(sorted(heavy))}"
    {"core": core, "extras": extras}[sys.argv[1]](sys.argv[2])
    versions = [f"{name} {metadata.version(name)}" for name in ("jax", "flax", "numpy")]
    print(", ".join([f"Python {platform.python_version()}", *versions]))
