"""Cameras with intrinsics, against the frustum that MuJoCo gives OpenGL, and `mj_ray`."""

import mujoco
import numpy as np
import pytest
from mujoco_oracle import load

from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import CHANNELS, Camera
from warpenvs.render.scene import Changes


def scene(lens):
    things = '<geom type="box" size=".3 .2 .1" pos=".2 .1 0" euler="20 10 30" rgba="1 0 0 1"/>'
    things += '<body pos="-.4 -.2 .2"><joint/><geom size=".2" rgba="0 1 0 1"/></body>'
    return load(f'<camera name="c" pos="0 0 2" resolution="40 30" {lens}/>{things}', floor="")


def draw(model, height, width):
    buffers = HostBuffers(resolve_device("cpu"))
    camera = Camera(model, import_model(model), 0, (1, height, width), buffers, 1, 1, Changes())
    return {name: image[0] for name, image in camera.draw(model.qpos0[:, None], CHANNELS).items()}


def mujoco_images(model, height, width):
    data, view, drawn = mujoco.MjData(model), mujoco.MjvCamera(), mujoco.MjvScene(model, 10)
    view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
    mujoco.mj_forward(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, view, 0, drawn)
    eye, geom = drawn.camera[0], np.zeros(1, np.int32)
    depth, segmentation = np.zeros((height, width)), np.zeros((height, width), int)
    for row, column in np.ndindex(height, width):
        x = eye.frustum_center + eye.frustum_width * (2 * (column + 0.5) / width - 1)
        y = eye.frustum_top + (eye.frustum_bottom - eye.frustum_top) * (row + 0.5) / height
        ray = np.array([x, y, -eye.frustum_near]) / eye.frustum_near
        depth[row, column] = mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, True, -1, geom)
        segmentation[row, column] = geom[0]
    return depth, segmentation


@pytest.mark.parametrize(
    ("lens", "height", "width"),
    [
        ('sensorsize=".004 .002" focal=".005 .003" principal=".0006 -.0002"', 30, 40),
        ('sensorsize=".004 .003" focalpixel="45 60" principalpixel="-5 3"', 37, 25),
    ],
)
def test_a_camera_with_intrinsics_sees_mujocos_frustum(lens, height, width):
    model = scene(lens)
    images = draw(model, height, width)
    depth, segmentation = mujoco_images(model, height, width)
    assert set(segmentation.flat) == {-1, 0, 1}
    np.testing.assert_array_equal(images["segmentation"], segmentation)
    np.testing.assert_allclose(images["depth"][segmentation >= 0], depth[segmentation >= 0], rtol=1e-4)
    np.testing.assert_array_equal(np.where(images["rgb"].any(-1), images["rgb"].argmax(-1), -1), segmentation)


@pytest.mark.parametrize(
    ("lens", "message"),
    [('sensorsize=".004 .003"', "needs a positive sensorsize and focal"), ('projection="orthographic"', "projection")],
)
def test_a_camera_that_cannot_be_drawn_is_refused_by_name(lens, message):
    with pytest.raises(ValueError, match=f"camera 'c' .*{message}"):
        draw(scene(lens), 4, 4)
