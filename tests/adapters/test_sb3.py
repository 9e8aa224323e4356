"""Skipped unless Stable-Baselines3 is installed, which no extra does: it needs PyTorch."""

import runpy

import pytest
from locations import ROOT

from jaxswarm.adapters.gymnasium import GymEnv

env_checker = pytest.importorskip("stable_baselines3.common.env_checker")


@pytest.mark.filterwarnings("error::UserWarning")
def test_its_own_check_passes():
    env_checker.check_env(GymEnv("navigation", num_drones=2))


def test_the_example_learns():
    main = runpy.run_path(str(ROOT / "examples" / "train_with_sb3.py"))["main"]
    results = main(["--num-drones=1", "--total-steps=50000", "--episodes=200", "--seed=1"])
    assert results["sb3"]["success"].mean() > 0.8 > 0.2 > results["random"]["success"].mean()
