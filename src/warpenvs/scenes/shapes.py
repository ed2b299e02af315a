"""What a body may be: a surface to record and draw, and convex parts to collide."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import QhullError

from warpenvs.geometry.meshes import Mesh, Points, compact, hull
from warpenvs.geometry.wavefront import read_obj

# In a folder that holds one shape, as Kubric names them.
VISUAL_MESH = "visual_geometry.obj"
COLLISION_MESH = "collision_geometry.obj"

_LEAST_FILL = 0.9  # of a part's hull, below which the part counts as concave


@dataclass(frozen=True, eq=False)
class BodyShape:
    """At size 1: the longest side of its bounding box is 1 m, and its origin is its centre of mass."""

    surface: Mesh
    parts: tuple[Mesh, ...]
    volume: float  # m^3
    inertia: Points  # m^2: the tensor, per unit of mass
    is_ball: bool = False  # it collides as a true sphere

    @staticmethod
    def of(surface: Mesh, parts: Sequence[Points]) -> "BodyShape":
        """The solid is the parts' hulls, of even density."""
        corners = np.concatenate(parts)
        middle = corners.mean(axis=0)
        side = np.ptp(corners, axis=0).max()
        hulls = [hull((part - middle) / side) for part in parts]
        volume, first, second = (np.sum(each, axis=0) for each in zip(*map(Mesh.moments, hulls), strict=True))
        center = first / volume
        spread = second / volume - np.outer(center, center)
        return BodyShape(
            Mesh((surface.vertices - middle) / side - center, surface.faces).refined(),
            tuple(Mesh(each.vertices - center, each.faces) for each in hulls),
            float(volume),
            np.trace(spread) * np.eye(3) - spread,
        )

    @staticmethod
    def ball(surface: Mesh) -> "BodyShape":
        return BodyShape(surface, (surface,), math.pi / 6, 0.1 * np.eye(3), is_ball=True)


def read_shape(path: str) -> BodyShape:
    """From an OBJ file, each object of which is a convex part; or from a folder with a visual and a collision mesh."""
    names = (VISUAL_MESH, COLLISION_MESH)
    visual, collision = (os.path.join(path, name) if os.path.isdir(path) else path for name in names)
    if not collision.lower().endswith(".obj"):
        raise ValueError(f"the mesh {path!r} must be an .obj file, or a folder with {' and '.join(names)}")
    solid, starts = read_obj(collision)
    surface = solid if visual == collision else read_obj(visual)[0]
    for file, mesh in ((collision, solid), (visual, surface)):
        if not len(mesh.faces):
            raise ValueError(f"{file} has no faces")
    parts = [compact(solid.vertices, faces) for faces in np.split(solid.faces, starts[1:])]
    for index, part in enumerate(parts):
        centered = Mesh(part.vertices - part.vertices.mean(axis=0), part.faces)
        try:
            volume = hull(centered.vertices).moments()[0]
        except (QhullError, ValueError):
            volume = 0.0
        if volume <= 1e-9 * np.ptp(solid.vertices, axis=0).max() ** 3:
            raise ValueError(f"object {index} of {collision} is flat; every object must enclose a volume")
        if abs(centered.moments()[0]) < _LEAST_FILL * volume:
            warnings.warn(
                f"object {index} of {collision} is concave or open, and collides as its convex hull. "
                "Split it into convex objects, as CoACD and V-HACD do.",
                stacklevel=2,
            )
    return BodyShape.of(compact(surface.vertices, surface.faces), [part.vertices for part in parts])
