"""Datasets written from the format's description with NumPy alone. Nothing here comes from warpenvs."""

import itertools
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

RATE = 240
LENGTHS = [24, 20, 24, 22, 25, 24]
SPLIT = {"train_datasets": [0, 1, 2], "val_datasets": [3, 4], "test_datasets": [5]}


def box(cells):
    """A unit cube whose sides are grids, with their own vertices along the edges."""
    line, vertices, faces = np.linspace(-0.5, 0.5, cells + 1), [], []
    for axis, side in itertools.product(range(3), (-0.5, 0.5)):
        index = len(vertices) + np.arange((cells + 1) ** 2).reshape(cells + 1, -1)
        vertices += [np.roll([side, u, v], axis) for u in line for v in line]
        a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
        faces.append(np.dstack([a, b, c, a, c, d]).reshape(-1, 3))
    return np.array(vertices), np.concatenate(faces)


ASSETS = {"coarse": box(1), "fine": box(2)}


def rotate(quaternion, points):
    w, v = quaternion[..., None, :1], quaternion[..., None, 1:]
    return points + 2 * np.cross(v, np.cross(v, points) + w * points)


@dataclass
class Truth:
    assets: list
    sizes: np.ndarray
    poses: np.ndarray  # (T, N, 7)
    velocities: np.ndarray  # (N, 6)
    physics: np.ndarray
    camera: np.ndarray

    def vertices(self, index, scaled):
        body = ASSETS[self.assets[index]][0] * (self.sizes[index] if scaled else 1)
        return (self.poses[:, index, None, :3] + rotate(self.poses[:, index, 3:], body)).astype(np.float32)

    def faces(self, index):
        return ASSETS[self.assets[index]][1]

    def in_body(self, index, frame, points):
        pose = self.poses[frame, index]
        return rotate(pose[3:] * [1, -1, -1, -1], points - pose[:3]) / self.sizes[index]


def invent(number):
    """Cubes in a row, each moving and turning steadily."""
    rng, count = np.random.default_rng(number), 2 + number % 3
    time = np.arange(LENGTHS[number])[:, None, None] / RATE
    linear, angular, start = rng.normal(size=(count, 3)), 5 * rng.normal(size=(count, 3)), rng.uniform(0, 6, (count, 1))
    speed = np.linalg.norm(angular, axis=1, keepdims=True)
    half = (start + speed * time) / 2
    position = np.c_[2.2 * np.arange(count) - count, rng.normal(size=count) / 3, np.full(count, 1.5)] + linear * time
    poses = np.concatenate([position, np.cos(half), np.sin(half) * angular / speed], axis=-1)
    camera = np.array([[1, 0, 0, 0], [0, 0.6, -0.8, -8], [0, 0.8, 0.6, 7.5], [0, 0, 0, 1]])
    assets = [list(ASSETS)[(number + index) % 2] for index in range(count)]
    return Truth(assets, rng.uniform(0.7, 1.4, count), poses, np.c_[linear, angular], rng.random((count, 3)), camera)


TRUTH = {f"movi_{number}": invent(number) for number in range(len(LENGTHS))}


def write(root: Path, packed: bool, true_size: bool):
    def save(path, values):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values, indent=1)) if path.suffix == ".json" else np.save(path, values)

    scales, cameras = {"converted": root.name.upper(), "scales": {}, "fingerprint": {}, "radius0": {}}, {}
    for name, truth in TRUTH.items():
        folder, objects = root / name, [truth.vertices(index, true_size) for index in range(len(truth.assets))]
        save(folder / "vis_traj.npy", truth.poses[None].astype(np.float32))
        for index, vertices in enumerate(objects):
            save(folder / f"meshes/obj_{index}_faces.npy", truth.faces(index).astype(np.int32))
            for frame in range(0 if packed else len(vertices)):
                save(folder / f"frame_{frame:05d}/obj_{index}_pos.npy", vertices[frame])
        if packed:
            save(folder / "frames.npy", np.concatenate(objects, axis=1))
            save(folder / "frames_counts.npy", np.array([vertices.shape[1] for vertices in objects]))
        rows = [dict(zip(["mass", "friction", "restitution"], row, strict=True)) for row in truth.physics.tolist()]
        save(folder / "physics_params.json", {f"obj_{index}": row for index, row in enumerate(rows)})
        listed = [{"asset_id": asset} for asset in truth.assets]
        save(folder / "conversion.json", {"objects": listed, "frame_rate": RATE, "true_size": true_size})
        scales["scales"][name] = [1] * len(objects) if true_size else truth.sizes.tolist()
        scales["fingerprint"][name] = truth.poses[0, 0, :3].tolist()
        scales["radius0"][name] = [0.75**0.5 * (size if true_size else 1) for size in truth.sizes]
        cameras[name] = {"K": [[90, 0, -60], [0, -90, -40], [0, 0, -1]], "R": truth.camera.tolist()}
        cameras[name]["resolution"] = [80, 120]
    save(root / "dataset_split.json", {key: [f"movi_{n}" for n in numbers] for key, numbers in SPLIT.items()})
    save(root / "object_scales.json", scales)
    save(root / "cameras.json", {"scenes": cameras})
    for asset, (vertices, faces) in {} if true_size else ASSETS.items():
        (root / "assets" / asset).mkdir(parents=True)
        lines = [f"v {x} {y} {z}" for x, y, z in vertices] + [f"f {a}//1 {b}//1 {c}//1" for a, b, c in faces + 1]
        for file in ("visual_geometry.obj", "collision_geometry.obj"):
            (root / "assets" / asset / file).write_text("\n".join(["# a cube", "vn 0 0 1", *lines]))
    return root


@pytest.fixture(scope="session")
def truth():
    return TRUTH


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    """Not to be changed. Like the published sets, "packed" and "frames" store vertices without their sizes."""
    base = tmp_path_factory.mktemp("datasets")
    return {kind: write(base / kind, kind != "frames", kind == "true") for kind in ("packed", "frames", "true")}


@pytest.fixture
def copy_of(roots, tmp_path):
    return lambda kind: shutil.copytree(roots[kind], tmp_path / kind)


@pytest.fixture(scope="session")
def load():
    from warpenvs.data import MultiObjectDynamics

    def load(root, scaled=False, view=None, **options):
        if scaled or view is not None:
            options.setdefault("object_scale_file", root / "object_scales.json")
        if view is not None:
            small = {"resolution": [90, 120], "train_resolutions": [[90, 120]], "max_points": 48, "min_points": 8}
            options["partial_view"] = {"enable": True, "camera_file": root / "cameras.json", **small, **view}
        return MultiObjectDynamics(root, **{"split_file": root / "dataset_split.json", "anchor_k": 4, **options})

    return load


@pytest.fixture(scope="session")
def assert_same():
    def assert_same(a, b):
        assert type(a) is type(b)
        if isinstance(a, dict):
            assert a.keys() == b.keys()
            a, b = list(a.values()), [b[key] for key in a]
        if isinstance(a, list):
            for pair in zip(a, b, strict=True):
                assert_same(*pair)
        else:
            np.testing.assert_array_equal(np.asarray(a), np.asarray(b), strict=True)

    return assert_same


@pytest.fixture(autouse=True)
def _one_thread(one_torch_thread):
    pass
