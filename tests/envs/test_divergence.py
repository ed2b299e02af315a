"""A divergence says what was not finite."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch

import warpenvs
from warpenvs.envs.registry import entries

MODEL = """<mujoco><worldbody><body><joint name="rail" type="slide"/><geom size=".1"/></body></worldbody>
<actuator><motor joint="rail"/></actuator></mujoco>"""
CAUSES = ["the action", "sim.ctrl", "the state", "the term 'speed'", "the variable 'level'", "the observation 'far'"]
ACTIONS = np.float32([np.nan, 1, 2, 3, 4, 5, 0])[:, None]


def spoilt(value, action, case):
    return np.where(action[0] == case, np.nan, value)


class Fragile(warpenvs.Task):
    """Action k brings about the k-th cause, and all that follows from it."""

    def variables(self):
        return {"level": 0.0, "last": np.zeros(1)}

    def action_space(self):
        return gym.spaces.Box(0, 9, (1,))

    def apply_action(self, sim, action, rng):
        sim.ctrl = spoilt(0.0, action, 1)
        sim.qvel = spoilt(sim.qvel, action, 2)

    def reward(self, sim, action):
        return {"alive": 1.0, "speed": spoilt(sim.qvel[0], action, 3)}

    def update(self, sim, action, rng):
        sim.vars.level = spoilt(0.0, action, 4)
        sim.vars.last = action

    def observe(self, sim):
        return {"close": sim.qpos, "far": spoilt(sim.vars.level, sim.vars.last, 5)}


@pytest.fixture
def options(tmp_path):
    (tmp_path / "cart.xml").write_text(MODEL)
    warpenvs.register("Fragile-v0", Fragile)
    yield {"xml_file": tmp_path / "cart.xml"}
    del gym.registry["Fragile-v0"], entries()["Fragile-v0"]


def test_a_batch_warns_of_each_cause_once_and_remembers_it_past_the_reset(options):
    envs = gym.make_vec("Fragile-v0", len(ACTIONS), device="cpu", autoreset_mode="SameStep", **options)
    envs.reset(seed=0)
    with pytest.warns(RuntimeWarning) as caught:
        for actions in (ACTIONS, ACTIONS, 0 * ACTIONS[[-1] * len(ACTIONS)]):
            envs.step(actions)
    assert len(caught) == len(CAUSES) and {each.filename for each in caught} == {__file__}
    for env, (each, cause) in enumerate(zip(caught, CAUSES, strict=True)):
        assert str(each.message).startswith(f"env {env} of Fragile diverged") and f"{cause} was" in str(each.message)
    assert envs.unwrapped.last_divergence == envs.get_attr("last_divergence") == (*CAUSES, None)


def test_torch_output_tells_only_when_asked(options):
    envs = gym.make_vec("Fragile-v0", len(ACTIONS), device="cpu", output="torch", **options)
    envs.reset(seed=0)
    with warnings.catch_warnings(action="error"):
        envs.step(torch.tensor(ACTIONS))
    assert envs.unwrapped.last_divergence == (*CAUSES, None)


@pytest.mark.parametrize("backend", ["warp", "mujoco"])
def test_a_single_env_names_the_same_causes_on_either_backend(options, backend):
    env = gym.make("Fragile-v0", backend=backend, **options).unwrapped
    assert env.last_divergence is None
    for action, cause in zip(ACTIONS, CAUSES, strict=False):
        env.reset(seed=0)
        with pytest.warns(RuntimeWarning, match=f"^Fragile diverged.*{cause} was not finite"):
            assert env.step(action)[3:] == (True, {"diverged": True})
        assert env.last_divergence == cause
