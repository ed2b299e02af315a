"""The scene envs: what they draw, their promises as vector envs, and their shapes."""

import copy
import itertools

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from batches import actions_for, assert_same, make
from scipy import stats
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from warpenvs.geometry.meshes import Mesh, hull
from warpenvs.geometry.wavefront import obj_text
from warpenvs.scenes.builtin import GENERATORS, builtin_shape
from warpenvs.scenes.shapes import read_shape


def uniform(values, low, high):
    return stats.kstest(np.ravel(values), "uniform", (low, high - low)).pvalue > 1e-3


def even(values, wanted):
    found, counts = np.unique(values, return_counts=True)
    return np.allclose(found, wanted) and stats.chisquare(counts).pvalue > 1e-3


def test_scenes_are_drawn_as_movis_are():
    envs = make("MoviA-v0", 2000)
    first, _ = envs.reset(seed=0)
    used = first["mask"] > 0
    assert first in envs.observation_space and not any(values[~used].any() for values in first.values())
    assert even(used.sum(axis=1), range(3, 11)) and (np.diff(first["mask"]) <= 0).all()
    shape, size, pose, velocity, physics = (
        first[key][used] for key in ("shape", "size", "pose", "velocity", "physics")
    )
    assert even(shape, range(3)) and even(size, [0.7, 1.4]) and even(physics[:, 1], [0.4, 0.8])
    volume, metal = np.array([1, np.pi / 4, np.pi / 6])[shape.astype(int)], physics[:, 1] < 0.5
    np.testing.assert_allclose(physics[:, 0], np.where(metal, 2.7, 1.1) * volume * size**3, rtol=0.01)
    np.testing.assert_allclose(physics[:, 2], np.where(metal, 0.3, 0.7), rtol=1e-6)
    assert uniform(velocity[:, :2] + pose[:, :2], -4, 4) and not velocity[:, 2:].any()
    turns = Rotation.from_quat(pose[:, 3:], scalar_first=True).as_matrix()
    assert all(uniform(turns[:, i, j], -1, 1) for i, j in np.ndindex(3, 3))
    reach = 0.5 * size[:, None] * abs(turns).sum(axis=2)
    np.testing.assert_allclose((pose[:, :3] - reach).min(axis=0), [-5, -5, 1], atol=0.01)
    np.testing.assert_allclose((pose[:, :3] + reach).max(axis=0), [5, 5, 5], atol=0.01)

    first, _ = make("MoviB-v0", 500).reset(seed=0)
    assert even(first["shape"][first["mask"] > 0], range(9)) and uniform(first["size"][first["mask"] > 0], 0.7, 1.4)
    assert make("MoviSphere-v0", 1).shape_names == ("sphere",)


def test_bodies_that_do_not_fit_the_region_start_above_it():
    first, _ = make("MoviSphere-v0", 8, size=6, min_objects=10).reset(seed=0)
    for a, b in itertools.combinations(first["pose"][..., :3].swapaxes(0, 1), 2):
        assert np.linalg.norm(a - b, axis=1).min() >= 6
    assert first["pose"][..., 2].min() >= 4


def settled(count, seed, **options):
    """Past their first contacts."""
    envs = make("MoviB-v0", count, "Disabled", frame_rate=10, **options)
    envs.reset(seed=seed)
    for _ in range(12):
        envs.step(np.zeros((count, 30)))
    return envs


def test_a_masked_reset_redraws_those_envs_alone_and_leaves_nothing_behind():
    envs, untouched, mask = settled(6, 0), settled(6, 0), np.arange(6) % 2 == 0
    fresh = make("MoviB-v0", 6, "Disabled", frame_rate=10)
    assert_same(envs.reset(seed=9, options={"reset_mask": mask})[0], fresh.reset(seed=9)[0], rows=(mask, mask))
    for actions in 0.02 * actions_for(envs, 12):
        got = envs.step(actions)[0]
        assert_same(got, fresh.step(actions)[0], rows=(mask, mask))
        assert_same(got, untouched.step(actions)[0], rows=(~mask, ~mask))


def test_an_env_is_the_same_in_any_batch_even_beside_nan():
    alone, crowd = settled(1, 20), settled(40, 0, threads=2)
    for actions in 0.02 * actions_for(crowd, 3):
        actions[19] = np.nan
        result = crowd.step(actions)
        assert_same(alone.step(actions[20:21])[0], result[0], rows=(0, 20))
        assert np.flatnonzero(result[4]["diverged"]).tolist() == [19]


def test_snapshots_and_copies_replay_in_torch(tmp_path):
    envs = settled(4, 0, output="torch")
    stream, twin = torch.tensor(0.02 * actions_for(envs, 3)), copy.deepcopy(envs)
    envs.snapshot().save(tmp_path / "saved.npz")
    want = [envs.step(actions) for actions in stream]
    envs.restore(tmp_path / "saved.npz")
    for each in (envs, twin):
        assert_same([each.step(actions) for actions in stream], want)


def test_too_many_contacts_are_reported():
    envs, qpos = make("MoviB-v0", 2, shapes="knot", min_objects=10), np.tile([0, 0, 3, 1, 0, 0, 0.0], (2, 10))
    envs.reset(seed=0)
    envs.set_state(qpos, np.zeros((2, 60)), mask=np.array([True, False]))
    assert envs.step(np.zeros((2, 30)))[4]["contact_overflow"].tolist() == [True, False]


def test_a_frame_shows_each_body_where_a_pinhole_camera_would():
    env = gym.make("warpenvs/MoviB-v0", render_mode="rgb_array", shapes="cross", min_objects=1, max_objects=1).unwrapped
    env.reset(seed=0)
    env.set_state(np.tile([2, 3, 2, 1, 0, 0, 0], 10), np.zeros(60))
    eye = np.array([9.5, -8.3, 6.8])
    turn = Rotation.align_vectors([eye - [0, 0, 1], [0, 0, 1]], [[0, 0, 1], [0, 1, 0]], [np.inf, 1])[0]
    x, y, z = turn.inv().apply([2, 3, 2] - eye)
    want = 240 + 240 / np.tan(np.radians(49 / 2)) * np.array([y, -x]) / z
    frame = env.render().astype(int)
    np.testing.assert_allclose(np.argwhere(frame[..., 0] > frame[..., 2] + 40).mean(axis=0), want, atol=3)


@pytest.mark.parametrize("name", sorted(GENERATORS.keys() - {"sphere"}))
def test_a_generated_shape_is_closed_and_has_the_mass_that_mujoco_finds(name):
    shape, spec = builtin_shape(name), mujoco.MjSpec()
    vertices, faces = shape.surface.vertices, shape.surface.faces
    edges = [(a, b) for face in faces.tolist() for a, b in itertools.pairwise([*face, face[0]])]
    assert len({*edges}) == len(edges) and {*edges} == {(b, a) for a, b in edges}
    assert len(vertices) >= 32 and np.ptp(vertices, axis=0).max() == pytest.approx(1)
    spec.add_mesh(
        name=name, uservert=vertices.ravel(), userface=faces.ravel(), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_EXACT
    )
    spec.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, density=1)
    body = (model := spec.compile()).body(model.nbody - 1)
    assert shape.volume == pytest.approx(body.mass[0], rel=1e-4) and abs(body.ipos).max() < 1e-5
    np.testing.assert_allclose(np.linalg.eigvalsh(shape.inertia), np.sort(body.inertia / body.mass), rtol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_users_convex_mesh_of_any_place_and_unit_comes_to_rest_on_a_face(tmp_path, seed):
    rng = np.random.default_rng(seed)
    mesh = hull(10.0 ** rng.integers(-3, 4) * (rng.normal(size=(12, 3)) * rng.uniform(0.3, 1, 3) + 50))
    (path := tmp_path / "rock.obj").write_text("\ufeff" + obj_text([mesh]).replace("\n", "\r\n"), encoding="utf-8")
    envs = make(
        "MoviA-v0",
        4,
        shapes="",
        meshes={"rock": path},
        min_objects=1,
        max_objects=1,
        size=1,
        frame_rate=1,
        floor_friction=1,
    )
    envs.reset(seed=seed)
    last, vertices = [envs.step(np.zeros((4, 30)))[0] for _ in range(12)][-1], read_shape(str(path)).parts[0].vertices
    pose = last["pose"][:, 0]
    heights = pose[:, 2:3] + Rotation.from_quat(pose[:, 3:], scalar_first=True).as_matrix()[:, 2] @ vertices.T
    assert abs(last["velocity"]).max() < 1e-2 and abs(np.sort(heights)[:, :3]).max() < 1e-3


def test_a_concave_object_warns_and_a_dense_one_is_thinned(tmp_path):
    (path := tmp_path / "shape.obj").write_text(obj_text([builtin_shape("torus").surface]))
    with pytest.warns(UserWarning, match="object 0 of .*shape.obj is concave"):
        read_shape(str(path))
    points = np.random.default_rng(0).normal(size=(3000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices
    path.write_text(
        obj_text([Mesh(points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1]))])
    )
    shape = read_shape(str(path))
    assert len(shape.surface.vertices) == 3000 and len(shape.parts[0].vertices) <= 1024
    assert shape.volume == pytest.approx(np.pi / 6, rel=0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (obj_text([Mesh(np.eye(3), np.array([[0, 1, 2]]))]), "is flat"),
        ("v 0 0 0", "has no faces"),
        ("v 0 0 nan", "all finite"),
        ("v 0 0 0\nf 1 2 3", "out of range"),
        ("v 0 0", "line 1"),
    ],
)
def test_a_bad_mesh_is_named(tmp_path, text, message):
    (tmp_path / "bad.obj").write_text(text)
    with pytest.raises(ValueError, match=f"bad.obj.*{message}"):
        make("MoviA-v0", 1, meshes={"bad": tmp_path / "bad.obj"})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"shapes": "cube tours"}, "Did you mean 'torus'"),
        ({"shapes": ""}, "both empty"),
        ({"meshes": {"Cube": "cube.obj"}}, "'cube' twice"),
        ({"meshes": {"../up": "cube.obj"}}, "a mesh's name"),
        ({"meshes": {"a": "a.stl"}}, "must be an .obj file"),
        ({"min_objects": 11}, "min_objects must be from 1 to 10"),
        ({"max_objects": 33}, "max_objects must be"),
        ({"size": (0, 1)}, "size must be from"),
        ({"floor_restitution": 1.5}, "floor_restitution must be from 0 to 1"),
        ({"frame_rate": 0}, "frame_rate must be"),
        ({"materials": {}}, "at least one"),
        ({"materials": {"ice": {"density": 1}}}, "'ice' must have exactly"),
        ({"materials": {"ice": {"density": 1, "friction": -1, "restitution": 0}}}, "friction of 'ice'"),
        ({"observation": "rgb"}, "observation must be"),
    ],
)
def test_a_bad_keyword_is_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        make("MoviA-v0", 1, **keywords)
