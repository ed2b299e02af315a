"""`warpenvs check` on a task, and `eval --reference` on a user's."""

import json

import gymnasium as gym
import numpy as np
import pytest
from rover import Rover

import warpenvs
from warpenvs.cli import main
from warpenvs.envs.registry import entries
from warpenvs.run import load_policy
from warpenvs.run.agreement import agreement


def is_traced(sim):
    return sim.qpos.dtype == object


class Twisted(Rover):
    """From its third step on, NumPy's side is off in one place. The kernel is the same whichever that is."""

    twist: str = ""

    def off(self, sim, place):
        return 0.5 * (sim.steps >= 3) if self.twist == place and not is_traced(sim) else 0.0

    def apply_action(self, sim, action, rng):
        super().apply_action(sim, action, rng)
        sim.ctrl[1] += self.off(sim, "ctrl")

    def reward(self, sim, action):
        return super().reward(sim, action) | {"alive": 1.0 + self.off(sim, "term")}

    def update(self, sim, action, rng):
        super().update(sim, action, rng)
        sim.vars.steps += int(2 * self.off(sim, "variable"))

    def observe(self, sim):
        groups = super().observe(sim)
        groups["goal"][1] += self.off(sim, "observation")
        return groups


@pytest.fixture(autouse=True)
def registered():
    warpenvs.register("Twisted-v0", Twisted, 40)
    yield
    del gym.registry["Twisted-v0"], entries()["Twisted-v0"]


def test_rules_that_agree_pass_through_contacts_and_resets(capsys):
    assert main(["check", "rover:Twisted-v0", "--steps", "100", "--seed", "4", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["steps"], result["episodes"], result["cut_short"], result["difference"]) == (100, 3, 0, None)
    assert result["contact_steps"] > 20


@pytest.mark.parametrize(
    "twist, words",
    [
        ("ctrl", "step 4 of episode 0, in sim.ctrl after apply_action, entry [1]"),
        ("term", "step 3 of episode 0, in the reward term 'alive': 1 in the kernel and 1.5 in NumPy"),
        ("variable", "step 3 of episode 0, in the variable 'steps': 3 in the kernel and 4 in NumPy"),
        ("observation", "step 3 of episode 0, in the observation 'goal', entry [1]"),
    ],
)
def test_the_first_difference_is_named(capsys, twist, words):
    assert main(["check", "Twisted-v0", "--set", f"twist={twist}"]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    "line, words",
    [
        ("CartPole-v1", "not on a model file"),
        ("nowhere:Task-v0", "cannot load the task"),
        ("Twisted-v0 --states 5", "--states does not apply"),
        ("robot.xml --steps 5", "--steps does not apply"),
        ("Twisted-v0 --steps 0", "steps must be from 1"),
        ("Twisted-v0 --set twst=1", "Did you mean 'twist'"),
        ("Twisted-v0 --policy nowhere", "holds no training run"),
    ],
)
def test_a_mistake_is_one_line(capsys, line, words):
    assert main(["check", *line.split()]) == 2
    error = capsys.readouterr().err
    assert words in error and error.count("\n") == 1


@pytest.mark.slow
def test_a_trained_policy_is_checked_and_scored_on_mujoco(tmp_path, capsys, one_torch_thread):
    assert main(f"train Twisted-v0 --out {tmp_path} --num-envs 8 --total-steps 256 --device cpu".split()) == 0
    assert main(f"check Twisted-v0 --policy {tmp_path} --steps 50".split()) == 0
    assert "agree for 50 steps" in capsys.readouterr().out
    assert main(f"eval {tmp_path} --reference --episodes 2 --seed 5 --json".split()) == 0
    score = json.loads(capsys.readouterr().out)

    policy, env = load_policy(tmp_path), gym.make("Twisted-v0", backend="mujoco")
    observation, total = env.reset(seed=6)[0], 0.0
    for _ in range(40):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    assert (score["env"], score["mean_length"]) == ("mujoco", 40) and score["returns"][1] == pytest.approx(total, 1e-4)


def lifting(observations):
    """Reaches for the cube, closes the fingers once it is between them, and carries it to the goal."""
    goal, (observation,) = np.array([0.5, 0, 0.2]), observations
    cube, is_near = goal - observation[26:29], np.linalg.norm(observation[23:26]) < 0.015
    is_held = is_near and observation[5] < 0.021
    is_above = np.linalg.norm(observation[23:25]) < 0.01
    x, y, z = goal if is_held else cube if is_above else cube + np.array([0, 0, 0.06])
    out, up = np.hypot(x, y), z - 0.1
    elbow = 2 * np.arccos(np.hypot(out, up) / 0.7)
    shoulder = np.arctan2(out, up) - elbow / 2
    wanted = np.array([np.arctan2(y, x), shoulder, elbow, np.pi - shoulder - elbow, 0])
    return np.r_[(wanted - observation[14:19]) / 0.04, -1 if is_near else 1][None]


@pytest.mark.slow
@pytest.mark.parametrize("task, policy", [("Quadruped-v0", None), ("CubeLift-v0", lifting)])
def test_the_worked_tasks_agree_in_contact(task, policy):
    result = agreement(task, {}, steps=400, policy=policy)
    assert (result.steps, result.difference) == (400, None) and result.contact_steps > 200
