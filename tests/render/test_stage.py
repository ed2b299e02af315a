"""Sites, tendons, skins, textures and glass against OpenGL, and looks that differ by env."""

import copy
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter

import warpenvs
from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.envs.registry import entries
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import CHANNELS, Camera
from warpenvs.render.scene import Changes

XML = Path(__file__).with_name("stage.xml")
HEIGHT, WIDTH = 90, 122
SWING = 0.2
DRAWS = {
    "geom_color": {"of": ["arm", "floor"], "range": (-0.3, 0.3), "how": "add"},
    "site_color": {"of": "tip", "range": (0.0, 1.0), "how": "absolute"},
    "geom_size": {"of": ["arm", "glass", "pulley"], "range": (0.7, 1.3)},
    "site_size": {"of": "target", "range": (0.5, 2.0)},
    "headlight": (0.5, 1.0),
    **dict.fromkeys(["light_pos", "light_dir", "cam_pos"], (-0.2, 0.2)),
    **dict.fromkeys(["light_diffuse", "light_specular", "cam_fovy"], (0.8, 1.2)),
    "light_ambient": {"range": (0.0, 0.1), "how": "add"},
    "cam_quat": (-0.03, 0.03),
}


class Stage(warpenvs.Task):
    xml_file = str(XML)

    def reset(self, sim, rng):
        sim.qpos[0] = SWING
        sim.set_parameter("site_pos", rng.uniform([-0.5, -0.6, 0.1], [0.0, -0.3, 0.3]), of="target")

    def reward(self, sim, action):
        return 0.0

    def observe(self, sim):
        return sim.qpos


@pytest.fixture
def make():
    warpenvs.register("Stage-v0", Stage)
    options = {"device": "cpu", "randomize": DRAWS, "width": WIDTH, "height": HEIGHT, "camera_name": "chase"}
    yield lambda **more: gym.make_vec("Stage-v0", 3, **{"observation": list(CHANNELS), **options, **more})
    gym.registry.pop("Stage-v0"), entries().pop("Stage-v0")


def draw(model, camera, samples=1):
    buffers = HostBuffers(resolve_device("cpu"))
    lens = Camera(model, import_model(model), camera, (1, HEIGHT, WIDTH), buffers, 1, samples, Changes())
    return {name: image[0] for name, image in lens.draw(np.array([[SWING]]), CHANNELS).items()}


def test_the_picture_is_opengls():
    model = mujoco.MjModel.from_xml_path(str(XML))
    images = draw(model, 0, samples=2)
    difference = images["rgb"] - np.array(Image.open(XML.with_suffix(".png")), float)
    assert abs(difference).mean() < 3
    assert abs(uniform_filter(difference, (5, 5, 1))).max() < 60  # less than if any one thing were missing
    assert set(images["segmentation"].flat) == {-1, *range(model.ngeom)}
    on_site = (images["rgb"] == (0, 255, 0)).all(axis=-1)
    assert on_site.sum() > 30 and set(images["segmentation"][on_site]) == {model.geom("floor").id}


def test_each_env_looks_as_a_model_with_its_values_would(make):
    envs = make()
    seen, _ = envs.reset(seed=0)
    model = copy.copy(envs.unwrapped.model)
    values = {name: envs.unwrapped.get_parameter(name)[2] for name in (*DRAWS, "site_pos")}
    headlight = model.vis.headlight
    headlight.ambient, headlight.diffuse, headlight.specular = values.pop("headlight")
    model.geom_rgba[:, :3], model.site_rgba[:, :3] = (values.pop(x).clip(0, 1) for x in ("geom_color", "site_color"))
    for name, value in values.items():
        is_unit = name in ("cam_quat", "light_dir")
        getattr(model, name)[:] = value / np.linalg.norm(value, axis=1, keepdims=True) if is_unit else value
    extent = model.stat.extent
    mujoco.mj_setConst(model, mujoco.MjData(model))
    model.stat.extent = extent
    wanted = draw(model, model.camera("chase").id)
    assert (abs(seen["rgb"][2] - wanted["rgb"].astype(int)).max(axis=-1) <= 1).mean() > 0.995
    assert np.isclose(seen["depth"][2], wanted["depth"], rtol=1e-4).mean() > 0.999
    assert (seen["rgb"][2] != seen["rgb"][1]).any(axis=-1).mean() > 0.5


def test_looks_are_in_snapshots_and_in_final_observations(make):
    actions = np.ones((3, 1))
    envs, other = make(), make(autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset(seed=0), other.reset(seed=0)
    stepped, final = envs.step(actions)[0]["rgb"], other.step(actions)[-1]["final_obs"]
    np.testing.assert_array_equal([each["rgb"] for each in final], stepped)
    snapshot = envs.unwrapped.snapshot()
    following = envs.step(actions)[0]["rgb"]
    envs.reset(seed=7)
    envs.unwrapped.restore(snapshot)
    np.testing.assert_array_equal(envs.step(actions)[0]["rgb"], following)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"randomize": {"cam_fovy": (1, 5)}}, "cam_fovy would be 225"),
        ({"randomize": {"light_pos": {"of": "moon", "range": (0, 1)}}}, "no light's whole name matches 'moon'"),
    ],
)
def test_mistakes(make, keywords, words):
    with pytest.raises(ValueError, match=words):
        make(**keywords)


if __name__ == "__main__":  # needs OpenGL, as with MUJOCO_GL=osmesa
    source = mujoco.MjModel.from_xml_path(str(XML))
    data = mujoco.MjData(source)
    data.qpos[0] = SWING
    mujoco.mj_forward(source, data)
    with mujoco.Renderer(source, HEIGHT, WIDTH) as renderer:
        renderer.update_scene(data, 0)
        Image.fromarray(renderer.render()).save(XML.with_suffix(".png"), optimize=True)
