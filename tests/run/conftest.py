from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import warpenvs
from warpenvs.envs.registry import entries
from warpenvs.run.train.config import TrainConfig
from warpenvs.run.train.training import train


class Slider(warpenvs.Task):
    """Push a mass to a goal. It has a group of two axes, one named as an export's output is, and one for a critic."""

    xml_file = str(Path(__file__).with_name("slider.xml"))
    frame_skip = 5
    bonus = warpenvs.Tunable(0.5)
    goals = warpenvs.Tunable([-1.0, 1.0])
    tick = warpenvs.Tunable(1)

    def variables(self):
        return {"goal": 0.0, "action": np.zeros(2)}

    def reset(self, sim, rng):
        sim.vars.goal = rng.uniform(*self.goals)

    def reward(self, sim, action):
        return {"near": -abs(sim.qpos[0] - sim.vars.goal), "bonus": self.bonus, "clock": 0.1 * self.tick * sim.steps}

    def info(self, sim):
        return {"goal": sim.vars.goal}

    def update(self, sim, action, rng):
        sim.vars.action = action

    def observe(self, sim):
        state = np.stack([sim.qpos - sim.vars.goal, sim.qvel])
        return {"action": sim.vars.action, "secret": np.hstack([sim.vars.goal, sim.steps, sim.qpos]), "state": state}


@pytest.fixture(scope="module")
def slider():
    """A config for short runs of an asymmetric pair of networks."""
    warpenvs.register("Slider-v0", Slider, 10)
    small = {"rollout_steps": 8, "epochs": 2, "minibatches": 2, "hidden": (8, 6), "threads": 1, "device": "cpu"}
    groups = {"actor_groups": ["state", "action"], "critic_groups": ["secret", "state"]}
    yield TrainConfig("Slider-v0", 8, total_steps=5 * 64, learning_rate=0.03, **small, **groups)
    del gym.registry["Slider-v0"], entries()["Slider-v0"]


@pytest.fixture(scope="module")
def slider_run(slider, tmp_path_factory):
    train(slider, folder := tmp_path_factory.mktemp("slider"))
    return folder
