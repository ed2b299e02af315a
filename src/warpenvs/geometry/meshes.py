"""Triangle meshes on the host. Triangles go anticlockwise, seen from outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]

LEAST_VERTICES = 32  # the dataset loader picks so many anchors by default
MAX_HULL_VERTICES = 1024


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Points
    faces: NDArray[np.int64]

    def moments(self) -> tuple[float, Points, Points]:
        """Of the solid that it encloses: the integrals of 1, of position, and of position's outer product."""
        corners = self.vertices[self.faces]
        volumes = np.linalg.det(corners) / 6
        sums = corners.sum(axis=1)
        squares = np.einsum("fci,fcj->fij", corners, corners) + sums[:, :, None] * sums[:, None, :]
        return float(volumes.sum()), volumes @ sums / 4, np.einsum("f,fij->ij", volumes, squares) / 20

    def refined(self) -> "Mesh":
        """The same surface with at least `LEAST_VERTICES`, by cutting every triangle in four as often as it takes."""
        if len(self.vertices) >= LEAST_VERTICES:
            return self
        ends = np.sort(np.stack([self.faces, np.roll(self.faces, -1, axis=1)], axis=-1).reshape(-1, 2), axis=1)
        edges, places = np.unique(ends, axis=0, return_inverse=True)
        a, b, c = self.faces.T
        ab, bc, ca = len(self.vertices) + places.reshape(-1, 3).T
        faces = np.stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca], axis=1).reshape(-1, 3)
        return Mesh(np.concatenate([self.vertices, self.vertices[edges].mean(axis=1)]), faces).refined()


def joined(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def compact(vertices: Points, faces: NDArray[Any]) -> Mesh:
    """Without the vertices that no face uses."""
    used, places = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], places.reshape(-1, 3))


def hull(points: Points) -> Mesh:
    """The convex hull. Past `MAX_HULL_VERTICES`, it leaves out those that stand out least."""
    from scipy.spatial import ConvexHull  # only now, since it adds 30 MB to a process

    found = ConvexHull(points)
    if len(found.vertices) > MAX_HULL_VERTICES:
        found = ConvexHull(points, qhull_options=f"TA{MAX_HULL_VERTICES - 4}")
    a, b, c = points[found.simplices].swapaxes(0, 1)
    outward = (np.cross(b - a, c - a) * found.equations[:, :3]).sum(axis=1, keepdims=True) > 0
    faces = np.where(outward, found.simplices, found.simplices[:, ::-1])
    return compact(points, faces)
