"""Shapes as tables that the kernel reads at run time, so that one compilation serves any set of them.

scene_shapes:   first part, count; first outline point, count; ball; volume; radius; box; inertia; its inverse.
scene_parts:    position, rotation, box, radius, hull.      scene_outlines: the vertices of each shape's whole hull.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from warpenvs.compiler import INT, Bool, Int, Matrix, Real, Vector, array, cast, repeat, select
from warpenvs.geometry import shapes as collision
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hulls import hull_tables
from warpenvs.geometry.meshes import hull
from warpenvs.geometry.spatial import Pose, symmetric
from warpenvs.physics.importer.common import constant_pose
from warpenvs.scenes.shapes import BodyShape

_LEAST_OUTLINE_ROOM = 128


@dataclass(frozen=True)
class Form:
    """A shape at size 1, as the kernel knows it."""

    parts: tuple[Int, Int]  # the first, and the count
    outline: tuple[Int, Int]
    is_ball: Bool
    volume: Real  # m^3
    radius: Real  # m, about the centre of mass
    box: Matrix  # m: its middle, and its half sizes
    inertia: Matrix  # m^2, per unit of mass
    inverse_inertia: Matrix


class Library:
    def __init__(self, shapes: Sequence[BodyShape]) -> None:
        parts = [part for shape in shapes for part in shape.parts]
        spec = mujoco.MjSpec()
        for index, part in enumerate(parts):  # MuJoCo finds each one's polygons, and its principal axes
            spec.add_mesh(name=str(index), uservert=part.vertices.ravel())
            spec.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index))
        model = spec.compile()
        hulls, tables = hull_tables(model, range(len(parts)))
        part_rows, shape_rows, points = list[Any](), list[Any](), list[Any]()
        for shape in shapes:
            corners = np.concatenate([part.vertices for part in shape.parts])
            outline = 0.5 * np.eye(3) * [[[1]], [[-1]]] if shape.is_ball else hull(corners).vertices
            outline = outline.reshape(-1, 3)
            low = outline.min(axis=0)
            high = outline.max(axis=0)
            lower = np.tril_indices(3)
            spans = [len(part_rows), len(shape.parts), len(points), len(outline)]
            bounds = [np.linalg.norm(outline, axis=1).max(), *(high + low) / 2, *(high - low) / 2]
            inertias = [*shape.inertia[lower], *np.linalg.inv(shape.inertia)[lower]]
            shape_rows.append([*spans, shape.is_ball, shape.volume, *bounds, *inertias])
            points.extend(outline)
            for geom in range(len(part_rows), len(part_rows) + len(shape.parts)):
                pose = constant_pose(model.geom_pos[geom], model.geom_quat[geom])
                row = [*pose.position, *pose.rotation.ravel(), *model.geom_aabb[geom], model.geom_rbound[geom]]
                ball = [0, 0, 0, *np.eye(3).ravel(), 0, 0, 0, 0.5, 0.5, 0.5, 0.5]
                part_rows.append([*(ball if shape.is_ball else row), hulls[geom].first_cell, hulls[geom].resolution])
        rows = {"scene_shapes": shape_rows, "scene_parts": part_rows, "scene_outlines": points}
        self.assets = Assets(tables=tables | {name: np.array(each, np.float32) for name, each in rows.items()})
        # The one thing about the shapes that a kernel depends on.
        self.outline_room = max(_LEAST_OUTLINE_ROOM, 1 << (max(row[3] for row in shape_rows) - 1).bit_length())

    def form(self, shape: Int) -> Form:
        row = self.assets.table("scene_shapes")(shape)
        a, b, c, d = (cast(x, INT) for x in row[:4])
        inertias = symmetric(row[13:19]), symmetric(row[19:25])
        return Form((a, b), (c, d), row[4] != 0, row[5], row[6], row[7:13].reshape(2, 3), *inertias)

    def outline(self, form: Form) -> Iterator[Vector]:
        """All that can touch a plane."""
        first, count = form.outline
        for index in repeat(count, most=self.outline_room):
            yield self.assets.table("scene_outlines")(first + index)

    def parts(self, form: Form, pose: Pose, size: Real) -> Iterator[collision.Solid]:
        first, count = form.parts
        for index in repeat(count):
            row = self.assets.table("scene_parts")(first + index)
            shape = collision.Shape(
                type=select(form.is_ball, int(GeomType.SPHERE), int(GeomType.MESH)),
                pose=pose @ Pose(size * row[:3], row[3:12].reshape(3, 3)),
                size=array([size * row[18], 0.0, 0.0]),
                box=size * row[12:18].reshape(2, 3),
                bounding_radius=size * row[18],
                scale=size,
                hull=Hull(cast(row[19], INT), cast(row[20], INT)),
            )
            yield collision.Solid(shape, (GeomType.SPHERE, GeomType.MESH), self.assets)
