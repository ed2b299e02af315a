"""Partial views: the points of each object that a depth camera sees at one frame, carried to the others by poses."""

import os
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data import layout
from warpenvs.data.files import inside
from warpenvs.data.load.cache import CACHE
from warpenvs.data.load.cameras import Cameras, Pinhole
from warpenvs.data.load.depth import Tables, compile_camera, mesh_tables, photograph
from warpenvs.data.load.farthest import Points, thinned
from warpenvs.data.load.objects import Objects, padded, stored_bodies
from warpenvs.data.load.options import Options
from warpenvs.data.load.scene import StoredScene
from warpenvs.data.load.vertices import by_object, spans
from warpenvs.data.poses import to_bodies, to_world
from warpenvs.files import read_json
from warpenvs.geometry.wavefront import read_obj
from warpenvs.scenes.shapes import COLLISION_MESH, VISUAL_MESH

_TRAINING_VIEWS = 8  # tried for one that shows two objects

Clouds = dict[int, Points]  # by object: at true size in its own frame, and in farthest-point order


class PartialViews:
    def __init__(self, root: str, scenes: list[StoredScene], options: Options) -> None:
        self._options = options
        self._view = options.partial_view
        kind = self._view.train_camera if options.training else self._view.eval_camera
        self._cameras = Cameras(self._view, [scene.name for scene in scenes], kind)
        folder = self._view.asset_dir or os.path.join(root, layout.ASSET_FOLDER)
        self._assets = {scene: _assets(scene, folder) for scene in scenes}
        compile_camera()

    def observe(self, scene: StoredScene, frame: int, rng: np.random.Generator) -> tuple[Objects, NDArray[np.int64]]:
        """The objects that are seen, and their indices in the scene."""
        if (assets := self._assets[scene]) is not None and len(assets) != scene.count:
            raise ValueError(
                f"{scene.path(layout.CONVERSION)} lists {len(assets)} objects; the scene has {scene.count}"
            )
        clouds = self._two_or_more(scene, frame, rng)
        seen = np.array(list(clouds), np.int64)
        bodies = list(clouds.values())
        anchors = self._options.anchor_k
        counts = list(map(len, bodies))
        if min(counts) < anchors:
            raise ValueError(
                f"a whole object of {scene.folder} has {min(counts)} points, fewer than anchor_k={anchors}"
            )
        objects = Objects(
            counts=counts,
            spans=spans(counts),
            reference=padded(by_object(to_world(bodies, scene.poses.read(range(1))[:, seen])[0], counts)),
            anchors=np.tile(np.arange(anchors), (len(seen), 1)),
            ranks=np.tile(np.arange(max(counts)), (len(seen), 1)) if self._options.fps_order else None,
            physics=scene.physics[seen],
            faces=np.zeros((0, 3), np.int32),
            face_spans=[slice(0)] * len(seen),
            bodies=bodies,
        )
        return objects, seen

    def _two_or_more(self, scene: StoredScene, frame: int, rng: np.random.Generator) -> Clouds:
        poses = scene.poses.read(range(frame, frame + 1))[0]
        training = self._options.training
        for _ in range(_TRAINING_VIEWS * training):
            whole = rng.random() < self._view.full_object_prob
            if len(clouds := self._whole(scene) if whole else self._see(scene, poses, True, rng)) >= 2:
                return clouds
        if not training:
            rng = np.random.default_rng(zlib.crc32(f"{scene.name}:{frame}".encode()))
        clouds = self._see(scene, poses, False, rng) if scene.name in self._cameras.recorded else self._whole(scene)
        if len(clouds) < 2:
            raise RuntimeError(
                f"{scene.folder}: a partial view needs two objects, and frame {frame} shows {len(clouds)}"
            )
        return clouds

    def _see(self, scene: StoredScene, poses: NDArray[Any], training: bool, rng: np.random.Generator) -> Clouds:
        view = self._view
        assets = self._assets[scene]
        camera = self._cameras.choose(scene.name, training, rng)
        meshes = [CACHE.get(_visual, self, x) for x in assets] if assets else CACHE.get(_own_meshes, scene)
        image = photograph(camera, meshes, scene.sizes, poses)
        segments = _eroded(image.segments, view.boundary_erosion_px * training)
        rows, columns = np.divmod(np.flatnonzero(segments >= 0), camera.shape[1])
        if training and len(rows) and rng.random() < view.occluder_prob:
            rows, columns = _past_discs(rows, columns, np.multiply(view.occluder_radius, camera.shape[0]), rng)
        offsets = camera.rays(rows, columns) * image.depth[rows, columns, None]
        owners = segments[rows, columns]
        if training and view.depth_noise_std:
            offsets *= 1 + rng.normal(0, view.depth_noise_std * np.linalg.norm(offsets, axis=1, keepdims=True))

        seen = np.flatnonzero(np.bincount(owners, minlength=1) >= view.min_points)
        hits = []
        for index in seen:
            points = camera.position + offsets[owners == index]
            if len(points) > 2 * view.max_points:
                points = points[np.sort(rng.choice(len(points), 2 * view.max_points, replace=False))]
            hits.append(points)
        bodies = thinned(to_bodies(hits, poses[seen]), view.max_points)
        if training and view.random_max_points:
            bodies = [body[: rng.integers(*view.random_max_points, endpoint=True)] for body in bodies]
        if view.completion is not None and bodies:
            bodies = self._completed(bodies, poses[seen], camera)
        return dict(zip(seen.tolist(), bodies, strict=True))

    def _completed(self, bodies: list[Points], poses: NDArray[Any], camera: Pinhole) -> list[Points]:
        assert self._view.completion is not None
        inputs = [body[: self._view.completion_input_points] for body in bodies]
        inputs = by_object(to_world(inputs, poses[None])[0], list(map(len, inputs)))
        result = self._view.completion(inputs, camera.position.copy())
        added = [np.asarray(points, np.float64) for points in (() if result is None else result)]
        if len(added) != len(bodies) or not all(x.shape[1:] == (3,) and np.isfinite(x).all() for x in added):
            raise ValueError(
                f"partial_view.completion must return finite (points, 3) arrays, one for each of the {len(bodies)} "
                f"clouds that it is given; got shapes {[points.shape for points in added]}"
            )
        joined = [np.concatenate(pair) for pair in zip(bodies, to_bodies(added, poses), strict=True)]
        return thinned(joined, self._view.max_points)

    def _whole(self, scene: StoredScene) -> Clouds:
        assets = self._assets[scene]
        most = self._view.max_points
        bodies = [CACHE.get(_collision, self, x, most) for x in assets] if assets else CACHE.get(_own_points, scene)
        return {index: scene.sizes[index] * body for index, body in enumerate(bodies)}


def _assets(scene: StoredScene, folder: str) -> list[str] | None:
    """Each object's asset folder, or None if the scene's own meshes serve."""
    content = read_json(path := scene.path(layout.CONVERSION))
    if content.get(layout.TRUE_SIZE) is True:
        return None
    objects = content.get("objects")
    if not isinstance(objects, list) or not all(isinstance(each, dict) and "asset_id" in each for each in objects):
        raise ValueError(f"{path} must list `objects`, each with an asset_id")
    assets = [inside(folder, each["asset_id"], path) for each in objects]
    for asset in assets:
        if not os.path.exists(mesh := os.path.join(asset, VISUAL_MESH)):
            raise FileNotFoundError(f"{path} needs {mesh}; set partial_view.asset_dir to the folder of the assets")
    return assets


def _visual(reader: PartialViews, asset: str) -> Tables | None:
    """`reader` is only part of the cache's key, here and below."""
    mesh, _ = read_obj(os.path.join(asset, VISUAL_MESH))
    return mesh_tables(mesh.vertices, mesh.faces)


def _collision(reader: PartialViews, asset: str, most: int) -> Points:
    return thinned([read_obj(os.path.join(asset, COLLISION_MESH))[0].vertices], most)[0]


def _own_meshes(scene: StoredScene) -> list[Tables | None]:
    return list(map(mesh_tables, stored_bodies(scene), scene.faces()))


def _own_points(scene: StoredScene) -> list[Points]:
    return thinned(stored_bodies(scene), scene.options.partial_view.max_points)


def _eroded(segments: NDArray[np.int32], pixels: int) -> NDArray[np.int32]:
    for _ in range(pixels):
        around = np.pad(segments, 1, mode="edge")
        sides = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
        segments = np.where(np.all([side == segments for side in sides], axis=0), segments, -1)
    return segments


def _past_discs(
    rows: NDArray[Any], columns: NDArray[Any], radii: NDArray[Any], rng: np.random.Generator
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The pixels that are left by one to three discs, each somewhere over the objects."""
    kept = np.ones(len(rows), bool)
    for _ in range(rng.integers(1, 4)):
        down, across = (each - rng.uniform(each.min(), each.max()) for each in (rows, columns))
        kept &= np.hypot(down, across) >= rng.uniform(*radii)
    return rows[kept], columns[kept]
