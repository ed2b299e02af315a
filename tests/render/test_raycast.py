"""Depth and segmentation against `mj_ray`, and shading against its equations."""

import mujoco
import numpy as np
import pytest
from batches import make
from mujoco_oracle import gymnasium_model, load, visited_states

from warpenvs.compiler.buffers import HostBuffers
from warpenvs.compiler.device import resolve_device
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import CHANNELS, Camera
from warpenvs.render.scene import Changes
from warpenvs.render.view import Orbit

HEIGHT, WIDTH = 45, 61


def draw(source, view, qpos, size=None):
    buffers = HostBuffers(resolve_device("cpu"))
    camera = Camera(source, import_model(source), view, (len(qpos), HEIGHT, WIDTH), buffers, None, 1, Changes())
    return camera.draw(np.array(qpos).T, CHANNELS, size=size)


def mujoco_images(model, camera, qpos):
    data, geom = mujoco.MjData(model), np.zeros(1, np.int32)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    pitch, far = 2 * np.tan(np.radians(model.cam_fovy[camera]) / 2) / HEIGHT, model.vis.map.zfar * model.stat.extent
    depth, segmentation = np.full((HEIGHT, WIDTH), far), np.full((HEIGHT, WIDTH), -1)
    for row, column in np.ndindex(HEIGHT, WIDTH):
        ray = data.cam_xmat[camera].reshape(3, 3) @ [
            (column + 0.5 - WIDTH / 2) * pitch,
            (HEIGHT / 2 - row - 0.5) * pitch,
            -1,
        ]
        length = np.linalg.norm(ray)
        distance = mujoco.mj_ray(model, data, data.cam_xpos[camera], ray / length, None, True, -1, geom) / length
        if 0 < distance < far:
            depth[row, column], segmentation[row, column] = distance, geom[0]
    return depth, segmentation


def assert_sees_what_mujoco_does(model, camera, qpos):
    images = draw(model, camera, qpos)
    depth, segmentation = map(np.array, zip(*[mujoco_images(model, camera, each) for each in qpos], strict=True))
    same = images["segmentation"] == segmentation
    assert same.mean() > 0.999  # the rest graze an edge, or meet two geoms that overlap there
    np.testing.assert_allclose(images["depth"][same], depth[same], rtol=1e-4)
    return set(segmentation.ravel().tolist())


@pytest.mark.parametrize("name", ["ant", "half_cheetah", "humanoid"])
def test_gymnasiums_models(name):
    model = gymnasium_model(name)
    qpos = visited_states(model, 40)[0][::10]
    assert len(assert_sees_what_mujoco_does(model, model.camera("track").id, qpos)) > 8


def every_shape():
    shapes = "".join(
        f'<geom type="{kind}" size=".15 .25 .1" pos="{0.5 * k - 1} 0 0" euler="{20 * k} 40 10"'
        ' contype="0" conaffinity="0"/>'
        for k, kind in enumerate(["sphere", "capsule", "ellipsoid", "cylinder", "box"])
    )
    cameras = "".join(
        f'<camera mode="{mode}" pos=".2 -3 .5" xyaxes="1 0 0 0 .1 1" fovy="50"/>'
        for mode in ("fixed", "track", "trackcom")
    )
    watchers = "".join(f'<camera mode="{mode}" target="b" pos="1 -2 2"/>' for mode in ("targetbody", "targetbodycom"))
    floor = '<geom type="plane" size="2 0 1"/>'
    return load(f'<body name="b" pos="0 0 1"><freejoint/>{shapes}{cameras}</body>{watchers}', floor=floor)


@pytest.mark.parametrize("camera", range(5))
def test_every_shape_and_camera_mode(camera):
    model = every_shape()
    qpos = model.qpos0 + np.random.default_rng(camera).uniform(-0.1, 0.1, (3, 7))
    assert assert_sees_what_mujoco_does(model, camera, qpos) >= set(range(6))


def test_bodies_are_drawn_at_each_envs_size():
    model = every_shape()
    images = draw(model, 0, [model.qpos0] * 2, size=np.array([[1.0, 1.0], [1.0, 1.3]]))["segmentation"]
    for image in images:
        assert np.mean(image == mujoco_images(model, 0, model.qpos0)[1]) > 0.999
        for field in (model.geom_size, model.geom_pos, model.geom_rbound, model.geom_aabb, model.bvh_aabb):
            field[1:] *= 1.3


def test_a_free_camera_stands_where_mujocos_does():
    model, free = every_shape(), mujoco.MjvCamera()
    free.distance, free.azimuth, free.elevation, free.lookat = 4, 60, -30, [0.1, 0, 0.8]
    scene, data = mujoco.MjvScene(model, 100), mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, free, 0, scene)
    left, right = scene.camera
    rotation = np.stack([np.cross(left.forward, left.up), left.up, -left.forward], axis=1).astype(float)
    image = draw(model, Orbit(4, 60, -30, (0.1, 0, 0.8)), [model.qpos0])
    model.cam_mode[0], model.cam_fovy[0], model.cam_pos[0] = 0, model.vis.global_.fovy, (left.pos + right.pos) / 2
    mujoco.mju_mat2Quat(model.cam_quat[0], rotation.ravel())
    assert np.mean(image["segmentation"][0] == mujoco_images(model, 0, model.qpos0)[1]) > 0.999


def test_colours_pattern_light_and_shadow():
    """From straight above, with the sun at 45 degrees: a red ball, its shadow to one side, and a checked floor."""
    rest = """<visual><headlight ambient=".2 .2 .2" diffuse="0 0 0" specular="0 0 0"/></visual><asset>
        <texture name="t" type="2d" builtin="checker" width="64" height="64" rgb1="1 1 1" rgb2="0 .5 1"/>
        <material name="m" texture="t" texrepeat="1 1"/></asset>"""
    scene = """<light type="directional" dir="1 0 -1" diffuse=".8 .8 .8" specular="0 0 0"/><camera pos="0 0 5"/>
        <body pos="0 0 1"><freejoint/><geom size=".3" rgba="1 0 0 1"/></body>"""
    model = load(scene, rest, floor='<geom type="plane" size="4 4 1" material="m"/>')
    (image,) = draw(model, 0, [model.qpos0])["rgb"] / 255
    lit, per_metre = 0.2 + 0.8 * 0.5**0.5, HEIGHT / (2 * 5 * np.tan(np.pi / 8))

    def at(x, y):
        return image[round(HEIGHT // 2 - y * per_metre), round(WIDTH // 2 + x * per_metre)]

    np.testing.assert_allclose(at(0, 0), [lit, 0, 0], atol=0.01)
    np.testing.assert_allclose([at(-1, 1), at(1, -1)], [[lit] * 3] * 2, atol=0.01)
    np.testing.assert_allclose([at(1, 1), at(-1, -1)], [[0, lit / 2, lit]] * 2, atol=0.01)
    np.testing.assert_allclose(at(1, -0.15), [0.2] * 3, atol=0.01)


def test_an_image_is_as_sharp_far_from_the_origin():
    envs = make("HalfCheetah-v5", 2, observation="segmentation")
    envs.reset(seed=[0, 0])
    envs.unwrapped.set_state(envs.unwrapped.qpos + np.outer([0, 1e6], np.eye(9)[0]), envs.unwrapped.qvel)
    near, far = envs.step(np.zeros((2, 6)))[0]
    assert (near > 0).sum() > 100
    np.testing.assert_array_equal(near.clip(0), far.clip(0))


def test_a_mesh_is_not_left_out_in_silence():
    mesh = '<asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/></asset>'
    model = load('<body><freejoint/><geom name="skin" type="mesh" mesh="m" contype="0" conaffinity="0"/></body>', mesh)
    with pytest.warns(UserWarning, match='not drawn, such as geom "skin", a mesh'):
        draw(model, Orbit(), [model.qpos0])
