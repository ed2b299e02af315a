"""Opening one scene: checking its files, and keeping the little that says where a sample's numbers are."""

import os
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data import layout
from warpenvs.data.files import FrameFile, numbers, read_array
from warpenvs.data.load.catalog import Scales
from warpenvs.data.load.farthest import Indices, Points, could_be_farthest
from warpenvs.data.load.options import Options
from warpenvs.data.load.vertices import FrameFolders, Vertices, mesh_vertices, one_frame
from warpenvs.data.poses import to_bodies
from warpenvs.files import read_json

_PHYSICS = {"mass": 1.0, "friction": 0.5, "restitution": 0.5}  # where a scene gives none
_TOLERANCE = 1e-3  # of a quaternion's length; and in m, for each m of size, of a vertex that follows its pose


class StoredScene:
    """`doubts` collects what is wrong and yet loads."""

    def __init__(self, root: str, name: str, options: Options, scales: Scales | None, doubts: list[str]) -> None:
        self.folder = os.path.join(root, name)
        self.options = options
        self.name = os.path.basename(os.path.normpath(name))
        # By the number of points, with None for the meshes. Clouds that are not stored are drawn from the meshes.
        self.stored: dict[int | None, Vertices] = {
            points: FrameFolders(self.folder, points)
            for points in options.resolutions
            if points and os.path.exists(self.path(layout.vertex_file(0, 0, points)))
        }
        has_meshes = any(os.path.exists(self.path(file)) for file in (layout.PACKED_FRAMES, layout.vertex_file(0, 0)))
        if has_meshes or self._draws_points:
            self.stored[None] = mesh_vertices(self.folder)
        main = self.stored.get(None) or self.stored[options.resolutions[0]]
        self.count = len(main.counts)
        first = one_frame(main, 0)
        self._check_limits()

        self.poses = FrameFile.open(self.path(layout.POSES))
        poses = self._checked_poses()
        self.length = len(poses)
        bodies = to_bodies(first, poses[0])
        radii = np.sqrt([(body * body).sum(axis=1).max() for body in bodies])
        self.sizes = np.ones(self.count)
        if scales:
            self.sizes = scales.sizes(self.name, poses[0, :, :3], radii if None in self.stored else None)
        self.scaled = bool((self.sizes != 1).any())
        self._check_rigid(main, bodies, radii, poses, doubts)
        self.physics = self._physics()
        self.frame_rate = self._frame_rate() if options.with_velocities or options.dt_in_seconds else 1.0
        if self._draws_points or None in options.resolutions:
            self.faces()

        self.anchors: dict[int, Indices] = {}  # by object, where the scene has a cache file
        self.orders: dict[int, Indices] = {}
        cached = options.anchor_cache != "ignore" and not options.pose_invariant_anchors
        if cached and None in options.resolutions and os.path.isdir(self.path(layout.ANCHOR_FOLDER)):
            for index, cloud in enumerate(first):
                file = layout.anchors_file(index, options.anchor_k, options.anchor_fps_start)
                if os.path.exists(path := self.path(file)):
                    self.anchors[index] = self._picks(path, cloud, options.anchor_k, doubts)
                if options.fps_order and os.path.exists(path := self.path(layout.order_file(index))):
                    self.orders[index] = self._picks(path, cloud, len(cloud), doubts)

    @property
    def _draws_points(self) -> bool:
        """Whether samples need what is not among `stored`: once the meshes are, a cloud to draw from them."""
        return not set(self.options.resolutions) <= set(self.stored)

    def path(self, file: str) -> str:
        return os.path.join(self.folder, file)

    def faces(self) -> list[NDArray[np.int32]]:
        faces = []
        for index, count in enumerate(self.stored[None].counts):
            values = read_array(path := self.path(layout.faces_file(index)), "iu")
            if values.shape[1:] != (3,):
                raise ValueError(f"{path} must have shape (faces, 3), got {values.shape}")
            if values.size and (values.min() < 0 or values.max() >= count):
                raise ValueError(f"{path} has an index out of range of the object's {count} vertices")
            faces.append(values.astype(np.int32))
        return faces

    def _check_limits(self) -> None:
        options = self.options
        most = options.max_vertices_per_object
        if self.count > (options.max_objects_per_frame or self.count):
            limit = f"max_objects_per_frame={options.max_objects_per_frame}"
            raise ValueError(f"{self.folder} has {self.count} objects, more than {limit}")
        for points in options.resolutions:
            for index, count in enumerate([points] if points else self.stored[None].counts):
                subject = f"object {index} of {self.folder} has {count} {'points' if points else 'vertices'}"
                if most and count > most:
                    raise ValueError(f"{subject}, more than max_vertices_per_object={most}")
                if count < options.anchor_k:
                    raise ValueError(f"{subject}, fewer than anchor_k={options.anchor_k}")

    def _checked_poses(self) -> NDArray[np.float32]:
        path = self.poses.path
        shape = self.poses.shape
        if len(shape) != 4 or not shape[1]:
            raise ValueError(f"{path} must have shape (1, frames, objects, 7), got {shape}")
        for vertices in self.stored.values():
            length = shape[1] if self.options.vertices_from_poses else vertices.length
            if shape != (wanted := (1, length, len(vertices.counts), 7)):
                found = f"{vertices.length} frames of {len(vertices.counts)} objects"
                raise ValueError(f"{path} has shape {shape}; the scene's {found} need {wanted}")
        poses = self.poses.read(range(shape[1]))
        if not np.isfinite(poses).all():
            raise ValueError(f"{path} has a NaN or infinite pose")
        if abs(np.einsum("fok,fok->fo", poses[..., 3:], poses[..., 3:]) - 1).max() > 2 * _TOLERANCE:
            raise ValueError(f"{path} has a quaternion that is not of unit length")
        return poses

    def _check_rigid(
        self, vertices: Vertices, bodies: list[Points], radii: NDArray[Any], poses: NDArray[Any], doubts: list[str]
    ) -> None:
        """Poses that the vertices do not follow are refused if a sample would be made from them."""
        frame = min(vertices.length, self.length) - 1
        try:
            later = to_bodies(one_frame(vertices, frame), poses[frame])
        except ValueError:  # the samples that hold that frame report it
            return
        drift = abs(np.concatenate(later) - np.concatenate(bodies)).max()
        if drift > _TOLERANCE * max(1, radii.max()) + 1e-6 * abs(poses[frame]).max():
            problem = f"the vertices do not follow {self.poses.path}: frame {frame} is {drift:.3g} m off"
            options = self.options
            posed = options.with_poses or options.with_velocities or options.vertices_from_poses
            if posed or self.scaled or options.partial_view.enable or self._draws_points:
                raise ValueError(problem)
            doubts.append(problem)

    def _physics(self) -> NDArray[np.float32]:
        path = self.path(layout.PHYSICS)
        strict = self.options.if_phys_param
        content = read_json(path) if strict or os.path.exists(path) else {}
        rows = []
        for key in map(layout.object_key, range(self.count)):
            if not isinstance(given := content.get(key, {}), dict):
                raise ValueError(f"{path}: {key} must be a JSON object, got {given!r}")
            if strict and (missing := [field for field in _PHYSICS if field not in given]):
                raise KeyError(f"{path} has no {missing[0]} of {key}, which if_phys_param=True requires")
            rows.append([given.get(field, default) for field, default in _PHYSICS.items()])
        return numbers(rows, (self.count, 3), f"{path}: the objects' {', '.join(_PHYSICS)}").astype(np.float32)

    def _frame_rate(self) -> float:
        path = self.path(layout.CONVERSION)
        rate = float(numbers(read_json(path).get("frame_rate"), (), f"{path}: frame_rate"))
        if rate <= 0:
            raise ValueError(f"{path}: frame_rate must be positive, got {rate}")
        if self.options.with_velocities and self.length < 2 and self.options.sequence_length < 2:
            raise ValueError(f"{self.poses.path} has one frame, and velocities need two")
        return rate

    def _picks(self, path: str, cloud: Points, count: int, doubts: list[str]) -> Indices:
        picks = read_array(path, "iu")
        if picks.shape != (count,) or picks.min() < 0 or picks.max() >= len(cloud) or len(set(picks.tolist())) < count:
            raise ValueError(f"{path} must hold {count} distinct indices below {len(cloud)}; delete it to recompute it")
        if not could_be_farthest(cloud, picks):
            problem = f"{path} is stale: these are not farthest points of the object. anchor_cache='ignore' skips it"
            if self.options.anchor_cache == "verify":
                raise ValueError(problem)
            doubts.append(problem)
        return picks.astype(np.int32)


def open_scenes(root: str, names: list[str], options: Options) -> list[StoredScene]:
    scales = Scales(options.object_scale_file, root) if options.object_scale_file else None
    doubts: list[str] = []
    scenes = {name: StoredScene(root, name, options, scales, doubts) for name in dict.fromkeys(names)}
    if doubts:
        more = f" (and {len(doubts) - 1} more such problems)" if len(doubts) > 1 else ""
        warnings.warn(doubts[0] + more, stacklevel=3)
    return [scenes[name] for name in names]
