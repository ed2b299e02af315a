"""Depth and segmentation against `mj_ray`, and shading against its equations."""

import mujoco
import numpy as np
import pytest
from batches import make
from mujoco_oracle import gymnasium_model, load, visited_states
from scipy.spatial import ConvexHull
from tiers import sweep

from warpenvs.compiler.runtime.buffers import HostBuffers
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import CHANNELS, Camera
from warpenvs.render.scene import Changes
from warpenvs.render.view import Orbit

HEIGHT, WIDTH = 45, 61


def draw(source, view, qpos, size=None, changes=None):
    buffers = HostBuffers(resolve_device("cpu"))
    camera = Camera(source, import_model(source), view, (len(qpos), HEIGHT, WIDTH), buffers, 1, 1, changes or Changes())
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


@pytest.mark.parametrize("name", sweep(["ant", "half_cheetah", "humanoid"], quick=["ant", "half_cheetah"]))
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


def torus(around=24, across=12):
    """A mesh element with a hole, so that it is not its own hull."""
    u, v = np.meshgrid(*(np.arange(n) * 2 * np.pi / n for n in (around, across)), indexing="ij")
    ring = 0.4 + 0.15 * np.cos(v)
    vertices = np.dstack([ring * np.cos(u), ring * np.sin(u), 0.15 * np.sin(v)])
    a = np.arange(around * across).reshape(around, across)
    b, d = np.roll(a, -1, 0), np.roll(a, -1, 1)
    faces = np.dstack([a, b, np.roll(b, -1, 1), a, np.roll(b, -1, 1), d])
    return f'<mesh name="torus" vertex="{words(vertices)}" face="{words(faces)}"/>'


def words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


GHOST = 'contype="0" conaffinity="0"'
SUN = '<light type="directional" dir="1 0 -1" diffuse=".8 .8 .8" specular="0 0 0"/>'
DIM = '<visual><headlight ambient=".2 .2 .2" diffuse="0 0 0" specular="0 0 0"/></visual>'


def meshes_over_terrain():
    heights = np.random.default_rng(0).random((7, 9))
    assets = f"""<asset>{torus()}<mesh name="wedge" vertex="0 0 0 .5 0 0 0 .5 0 0 0 .5"/>
        <hfield name="unused" nrow="2" ncol="3" size="1 1 1 1"/>
        <hfield name="hills" nrow="7" ncol="9" size="1.5 1 .4 .2" elevation="{words(heights)}"/></asset>"""
    scene = f"""<geom type="hfield" hfield="hills" euler="5 0 20" {GHOST}/><body name="b" pos="0 0 1"><freejoint/>
        <geom type="mesh" mesh="torus" euler="50 20 0" {GHOST}/><geom size=".2" {GHOST}/>
        <geom type="mesh" mesh="torus" pos=".4 0 0" euler="-40 0 0" {GHOST}/>
        <geom type="mesh" mesh="wedge" pos="-1 .1 .03" {GHOST}/></body>"""
    places = ["0 -3 2", "2.5 2 .4", "-1 2 -2.5"]
    return load(scene + "".join(f'<camera mode="targetbody" target="b" pos="{x}"/>' for x in places), assets, floor="")


@pytest.mark.parametrize(("camera", "least"), [(0, 6), (1, 5), (2, 2)], ids=["above", "beside", "below"])
def test_meshes_and_height_fields(camera, least):
    model = meshes_over_terrain()
    qpos = model.qpos0 + np.random.default_rng(camera).uniform(-0.1, 0.1, (3, 7))
    assert len(assert_sees_what_mujoco_does(model, camera, qpos)) >= least


def test_meshes_are_drawn_at_each_envs_size():
    body = f'<body pos="0 0 1"><freejoint/><geom type="mesh" mesh="torus" {GHOST}/></body><camera pos="0 .2 3"/>'
    model, large = (load(body, f"<asset>{torus().replace('/>', x)}</asset>") for x in ("/>", ' scale="1.5 1.5 1.5"/>'))
    image = draw(model, 0, [model.qpos0], size=np.array([[1.0], [1.5]]))["depth"][0]
    assert np.isclose(image, mujoco_images(large, 0, large.qpos0)[0], rtol=1e-4).mean() > 0.999


def test_other_terrain_compiles_nothing(monkeypatch):
    model = meshes_over_terrain()
    before = draw(model, 0, [model.qpos0])["depth"][0]
    heights = np.random.default_rng(1).random(model.nhfielddata)
    monkeypatch.setattr("warpenvs.render.camera.Kernel", None)
    after = draw(model, 0, [model.qpos0], changes=Changes(hfield_data=heights))["depth"][0]
    for wrong, message in ((heights[1:], "must have shape"), (heights * np.nan, "must be finite")):
        with pytest.raises(ValueError, match=f"hfield_data {message}"):
            draw(model, 0, [model.qpos0], changes=Changes(hfield_data=wrong))
    model.hfield_data = heights
    assert np.isclose(after, mujoco_images(model, 0, model.qpos0)[0], rtol=1e-4).mean() > 0.999
    assert (after != before).mean() > 0.1


def test_no_ray_slips_between_triangles():
    """Every ray meets a vertex or an edge of a flat grid, from far away."""
    half = np.array([WIDTH - 1, HEIGHT - 1]) / HEIGHT * 50 * np.tan(np.radians(0.5))
    assets = f'<asset><hfield name="h" nrow="{HEIGHT}" ncol="{2 * WIDTH - 1}" size="{words(half)} 1 1"/></asset>'
    body = '<body pos="0 0 60"><freejoint/><geom size=".1"/></body><camera pos="0 0 50" fovy="1"/>'
    model = load(body, assets, floor=f'<geom type="hfield" hfield="h" {GHOST}/>')
    np.testing.assert_allclose(draw(model, 0, [model.qpos0])["depth"][0, 1:-1, 1:-1], 50, rtol=1e-6)


def test_a_mesh_is_shaded_smoothly_and_casts_its_shadow():
    """A ball of a few hundred faces looks like a true one, which flat faces would miss by several times as much."""
    points = np.arange(200) + 0.5
    z, angle = 1 - points / 100, points * np.pi * (1 + 5**0.5)
    vertices = 0.8 * np.c_[np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]
    faces = ConvexHull(vertices).simplices
    faces = np.where(np.linalg.det(vertices[faces])[:, None] > 0, faces, faces[:, ::-1])
    mesh = f'<mesh name="m" vertex="{words(vertices)}" normal="{words(vertices)}" face="{words(faces)}"/>'
    images = []
    for shape in ('type="mesh" mesh="m"', 'size=".79"'):
        body = f'<body pos="0 0 1"><freejoint/><geom {shape} rgba="1 1 1 1" {GHOST}/></body><camera pos="0 0 5"/>'
        model = load(SUN + body, f"{DIM}<asset>{mesh}</asset>")
        images.append(draw(model, 0, [model.qpos0]))
    ours, true = (image["rgb"][0, ..., 0] / 255 for image in images)
    on_ball, on_floor = ((images[0]["segmentation"][0] == k) & (images[1]["segmentation"][0] == k) for k in (1, 0))
    assert np.median(abs(ours - true)[on_ball & (true > 0.3)]) < 0.005
    shadow = on_floor & (true < 0.15)
    assert shadow.sum() > 100 and (ours[shadow] < 0.15).mean() > 0.95 and (ours[on_floor & ~shadow] > 0.3).mean() > 0.99


def test_a_mesh_wears_its_texture_by_its_own_map():
    vertices, mapped = "-1 -1 0 1 -1 0 1 1 0 -1 1 0 0 0 -1", "0 0 .5 0 .5 1 0 1 0 0"  # the texture's left half
    assets = f"""<asset><texture name="t" type="2d" builtin="checker" width="64" height="64" rgb1="1 0 0" rgb2="0 0 1"/>
        <material name="m" texture="t" emission="1" specular="0"/><mesh name="m" vertex="{vertices}"
        texcoord="{mapped}" face="0 1 2 0 2 3 1 0 4 2 1 4 3 2 4 0 3 4"/></asset>"""
    body = '<body><freejoint/><geom type="mesh" mesh="m" material="m"/></body><camera pos="0 0 3"/>'
    model = load(body, assets, floor="")
    (image,) = draw(model, 0, [model.qpos0])["rgb"]
    texture = model.tex_data.reshape(64, 64, 3)
    np.testing.assert_array_equal(image[32, [20, 40]], [texture[16, 16]] * 2)
    np.testing.assert_array_equal(image[12, [20, 40]], [texture[48, 16]] * 2)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_state_that_has_diverged_spoils_only_its_own_image(value):
    """The kernel reads its tables unchecked, so no pose may lead it out of them."""
    for model in (meshes_over_terrain(), gymnasium_model("ant")):
        images = draw(model, 0, [model.qpos0 + value, model.qpos0, np.r_[model.qpos0[:-1], value]])
        alone = draw(model, 0, [model.qpos0])
        for name in CHANNELS:
            np.testing.assert_array_equal(images[name][1], alone[name][0])
