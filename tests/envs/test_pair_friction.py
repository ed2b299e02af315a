"""Randomised friction, of contacts whose friction is not simply that of their geoms."""

import copy

import gymnasium
import mujoco
import numpy as np
import pytest
from mujoco_oracle import converged, mjcf

import warpenvs

FLOOR = '<geom name="floor" type="plane" size="0 0 1" friction="0" conaffinity="1"/>'
# The attributes of each puck's geom, and of its pair with the floor if it has one.
PUCKS = {
    "plain": ('friction="1"', 'friction=".6 .6"'),
    "anisotropic": ('friction=".5"', 'friction=".3 .9"'),
    "outranking": ('friction="2" priority="1"', 'friction=".4 .4"'),
    "slick": ('friction="0"', 'friction=".5 .5"'),
    "mixed": ('friction=".8" contype="1"', None),
    "idle": ('friction=".001"', None),
}
STEPS = 20


class Pucks(warpenvs.Task):
    frame_skip = STEPS

    def reset(self, sim, rng):
        sim.qvel[:] = np.tile([2.0, 1.0, 0.0], len(PUCKS))

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        return sim.qvel


def pucks(folder, options="", ornaments=0):
    slides = '<joint name="{}" type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint type="slide"/>'
    bodies = "".join(
        f'<body pos="0 0 .0499">{slides.format(name)}<geom name="{name}" size=".05" {geom}/></body>'
        for name, (geom, _) in PUCKS.items()
    )
    pairs = "".join(f'<pair geom1="floor" geom2="{name}" {pair}/>' for name, (_, pair) in PUCKS.items() if pair)
    rest = f'<default><geom contype="0" conaffinity="0"/></default><contact>{pairs}</contact>{options}'
    path = folder / "pucks.xml"
    path.write_text(
        mjcf(bodies, f'{rest}<actuator><motor joint="plain"/></actuator>', '<geom size="1"/>' * ornaments + FLOOR)
    )
    if "Pucks-v0" not in gymnasium.registry:
        warpenvs.register("Pucks-v0", Pucks, max_episode_steps=10)
    envs = gymnasium.make_vec("Pucks-v0", 1, device="cpu", xml_file=str(path), randomize={"friction": None})
    return envs.unwrapped, converged(mujoco.MjModel.from_xml_path(str(path)))


def assert_slides_like(envs, model, factor):
    """`factor` is on every sliding friction that MuJoCo has, or on that of each pair."""
    model = copy.copy(model)
    model.pair_friction[:, :2] *= np.reshape(factor, (-1, 1))
    if np.isscalar(factor):
        model.geom_friction[:, 0] *= factor
        model.opt.o_friction[:2] *= factor
    data = mujoco.MjData(model)
    data.qvel = envs.reset(seed=0)[0][0]
    mujoco.mj_step(model, data, STEPS)
    np.testing.assert_allclose(envs.step(np.zeros((1, 1)))[0][0], data.qvel, atol=2e-4)


OVERRIDE = '<option o_friction=".7 .5 .005 .0001 .0001"><flag override="enable"/></option>'


@pytest.mark.parametrize("options", ["", pytest.param(OVERRIDE, marks=pytest.mark.slow)])
def test_a_factor_scales_every_contacts_friction(tmp_path, options):
    envs, model = pucks(tmp_path, options)
    for factor in (1.0, 0.3, 1.7):
        envs.set_randomization("friction", factor)
        assert_slides_like(envs, model, factor)


@pytest.mark.parametrize("ornaments", [0, 200])  # so many are kept in an array, and looked up
def test_a_pair_follows_the_values_that_its_geoms_are_given(tmp_path, ornaments):
    envs, model = pucks(tmp_path, ornaments=ornaments)
    envs.set_randomization("friction", 0.5)
    assert_slides_like(envs, model, 0.5)
    envs.set_randomization("friction", None)
    values = 2 * envs.get_parameter("friction")[0]
    values[[model.geom(name).id for name in ("floor", "plain", "anisotropic", "outranking")]] = 0.7, 2.0, 0.1, 0.5
    values[model.geom("slick").id] = 0.9  # nominally its pair's, since neither of that pair's geoms has any
    envs.set_parameter("friction", values)
    factors = {"slick": 0.9 / 0.5, "plain": 2.0 / 1, "anisotropic": 0.7 / 0.5, "outranking": 0.5 / 2}
    assert_slides_like(envs, model, [factors.get(model.geom(geom).name, 1.0) for geom in model.pair_geom2])


def test_the_least_friction_for_float32_is_that_of_the_pairs(tmp_path):
    envs, _ = pucks(tmp_path)
    envs.set_randomization("friction", 0.11)  # 0.033 for the most slippery pair
    with pytest.raises(ValueError, match="too stiff for float32"):
        envs.set_randomization("friction", 0.09)  # 0.027, though its geom would have 0.045
