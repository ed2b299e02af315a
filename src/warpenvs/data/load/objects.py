"""What all samples of a scene share, worked out at the first of them; and its vertices at any frames."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data import layout
from warpenvs.data.load.farthest import Indices, Points, farthest_vertices
from warpenvs.data.load.scene import StoredScene
from warpenvs.data.load.vertices import by_object, one_frame, spans
from warpenvs.data.poses import to_bodies, to_world


@dataclass(frozen=True)
class Objects:
    counts: list[int]  # of each object's vertices
    spans: list[slice]  # of each object, among all the vertices of a frame
    reference: NDArray[np.float32]  # (objects, most vertices, 3): frame 0, padded
    anchors: Indices  # (objects, anchors)
    ranks: Indices | None  # (objects, most vertices): each vertex's place in the farthest-point order
    physics: NDArray[np.float32]  # (objects, 3)
    faces: Indices  # (all objects' triangles, 3)
    face_spans: list[slice]
    bodies: list[Points] | None  # at true size in the objects' own frames, if the poses carry them


def padded(parts: list[NDArray[Any]]) -> NDArray[Any]:
    rows = np.zeros((len(parts), max(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for row, part in zip(rows, parts, strict=True):
        row[: len(part)] = part
    return rows


def scene_objects(scene: StoredScene, points: int | None) -> Objects:
    """With the meshes' vertices, or with clouds of so many points."""
    options = scene.options
    start = scene.poses.read(range(1))
    bodies = None
    if points in scene.stored:
        clouds = one_frame(scene.stored[points], 0)
        if options.vertices_from_poses:
            bodies = to_bodies(clouds, start[0])
    else:
        assert points is not None
        bodies = _surface_points(scene, points)
        clouds = by_object(to_world(bodies, start)[0], [points] * scene.count)
    counts = list(map(len, clouds))
    invariant = options.pose_invariant_anchors

    def picks(cached: dict[int, Indices], count: int | None, rule: str) -> list[Indices]:
        found = farthest_vertices(clouds, count, rule, invariant) if len(cached) < scene.count else []
        return [cached[index] if index in cached else found[index] for index in range(scene.count)]

    ranks = None
    if options.fps_order:
        ranks = padded([order.argsort().astype(np.int32) for order in picks(scene.orders, None, "centroid_farthest")])
    faces = [np.zeros((0, 3), np.int32)] * scene.count if points else scene.faces()
    return Objects(
        counts=counts,
        spans=spans(counts),
        reference=padded(by_object(_scaled(scene, np.concatenate(clouds)[None], counts, range(1))[0], counts)),
        anchors=np.array(picks(scene.anchors, options.anchor_k, options.anchor_fps_start)),
        ranks=ranks,
        physics=scene.physics,
        faces=np.concatenate(faces),
        face_spans=spans(list(map(len, faces))),
        bodies=bodies and [size * body for size, body in zip(scene.sizes, bodies, strict=True)],
    )


def vertices_at(scene: StoredScene, points: int | None, objects: Objects, frames: range) -> NDArray[np.float32]:
    """(frames, all objects' vertices, 3), at true size."""
    if objects.bodies:
        return to_world(objects.bodies, scene.poses.read(frames))
    return _scaled(scene, scene.stored[points].read(frames), objects.counts, frames)


def _scaled(scene: StoredScene, stored: NDArray[np.float32], counts: list[int], frames: range) -> NDArray[np.float32]:
    if not scene.scaled:
        return stored
    origins = scene.poses.read(frames)[..., :3].astype(np.float64).repeat(counts, axis=1)
    values = stored.astype(np.float64)
    values -= origins
    values *= scene.sizes.repeat(3).reshape(-1, 3).repeat(counts, axis=0)
    values += origins
    return values.astype(np.float32)


def stored_bodies(scene: StoredScene) -> list[NDArray[np.float64]]:
    """The meshes' vertices in the objects' own frames, at their stored size."""
    return to_bodies(one_frame(scene.stored[None], 0), scene.poses.read(range(1))[0])


def _surface_points(scene: StoredScene, count: int) -> list[NDArray[np.float64]]:
    """Uniform over each object's triangles, and the same in every process."""
    rng = np.random.default_rng([zlib.crc32(scene.name.encode()), count])
    clouds = []
    for index, (body, faces) in enumerate(zip(stored_bodies(scene), scene.faces(), strict=True)):
        corners = body[faces]
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        if not areas.sum():
            stored = layout.vertex_file(0, index, count)
            raise ValueError(
                f"{scene.path(layout.faces_file(index))} has no surface to sample, and there is no {stored}"
            )
        chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
        clouds.append(np.einsum("pc,pck->pk", rng.dirichlet(np.ones(3), count), chosen))
    return clouds
