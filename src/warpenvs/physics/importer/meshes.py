"""Other meshes for a body, as MuJoCo would compile it with each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hulls import hull_tables
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.importer.common import constant_pose
from warpenvs.physics.importer.visible import tree_count, triangle_tables
from warpenvs.physics.model import Model
from warpenvs.physics.model.meshes import MeshChoice

# For a table of hulls: its column of rows of another table, and that table.
_LINKS = {"hull_cells": (0, "hull_points"), "hull_points": (3, "hull_faces"), "hull_faces": (3, "hull_corners")}


def is_one_mesh(model: Model, body: int) -> bool:
    """Whether a moving body's geoms all show the same mesh in the same place, as one to see and one to touch do."""
    geoms = [geom for geom in model.geoms if geom.body == body]
    if not (geoms and model.bodies[body].weld and model.bodies[body].gyration.all()):
        return False
    first = geoms[0]
    return all(
        (geom.type, geom.asset) == (GeomType.MESH, first.asset)
        and np.array_equal(geom.pose.position, first.pose.position)
        and np.array_equal(geom.pose.rotation, first.pose.rotation)
        for geom in geoms
    )


def with_mesh_choices(source: mujoco.MjModel, model: Model, lists: Mapping[int, Sequence[int]]) -> Model:
    """`lists` has the meshes of some bodies that are one mesh."""
    own = {body: int(source.geom_dataid[source.body_geomadr[body]]) for body in lists}
    meshes = sorted({*own.values(), *[mesh for each in lists.values() for mesh in each]})
    solids = _solids(source, meshes)
    assets, hulls = _with_hulls(model.assets, solids)
    if assets.visible:
        assets = replace(assets, tables=assets.tables | triangle_tables(source, meshes))
    first_tree = tree_count(source)

    def choice(body: int, mesh: int) -> MeshChoice:
        place = meshes.index(mesh)
        solid = solids.body(1 + place)
        pose = _placement(source, int(source.body_geomadr[body])) @ _mesh_frame(source, mesh)
        vertices = _vertices(source, mesh).astype(float)
        low, high = vertices.min(0), vertices.max(0)
        size = abs(vertices).max(0)
        return MeshChoice(
            mesh=mesh,
            pose=pose,
            size=size,
            bounding_radius=float(np.linalg.norm(size)),
            box=np.array([high + low, high - low]) / 2,
            hull=hulls[place],
            triangles=first_tree + place,
            volume=float(solid.mass[0] / solids.body_mass[1 + meshes.index(own[body])]),
            inertial=pose @ constant_pose(solid.ipos, solid.iquat),
            gyration=solid.inertia / solid.mass,
        )

    def as_modelled(body: int) -> MeshChoice:
        old = model.bodies[body]
        return replace(choice(body, own[body]), inertial=Pose(old.center, old.principal_axes), gyration=old.gyration)

    choices = {body: (as_modelled(body), *[choice(body, mesh) for mesh in each]) for body, each in lists.items()}
    return replace(model, assets=assets, mesh_choices=choices)


def _vertices(source: mujoco.MjModel, mesh: int) -> Any:
    return source.mesh_vert[source.mesh_vertadr[mesh] :][: source.mesh_vertnum[mesh]]


def _mesh_frame(source: mujoco.MjModel, mesh: int) -> Pose:
    """MuJoCo centres and aligns a mesh's vertices, and moves its geoms by this to make up for it."""
    return constant_pose(source.mesh_pos[mesh], source.mesh_quat[mesh])


def _placement(source: mujoco.MjModel, geom: int) -> Pose:
    """A mesh geom's pose as its author wrote it."""
    frame = _mesh_frame(source, source.geom_dataid[geom])
    back = Pose(-frame.position @ frame.rotation, frame.rotation.T)
    return constant_pose(source.geom_pos[geom], source.geom_quat[geom]) @ back


def _solids(source: mujoco.MjModel, meshes: list[int]) -> mujoco.MjModel:
    """A body of each mesh, in the source's frame for it. MuJoCo gives no hull and no mass to a mesh without a geom."""
    spec = mujoco.MjSpec()
    for mesh in meshes:
        faces = source.mesh_face[source.mesh_faceadr[mesh] :][: source.mesh_facenum[mesh]]
        spec.add_mesh(name=str(mesh), uservert=_vertices(source, mesh).ravel(), userface=faces.ravel())
        spec.worldbody.add_body().add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(mesh))
    solids = spec.compile()
    for mesh in range(solids.nmesh):
        frame = _mesh_frame(solids, mesh)
        vertices = _vertices(solids, mesh)
        normals = solids.mesh_polynormal[solids.mesh_polyadr[mesh] :][: solids.mesh_polynum[mesh]]
        vertices[:] = frame.position + vertices @ frame.rotation.T
        normals[:] = normals @ frame.rotation.T
    return solids


def _with_hulls(assets: Assets, solids: mujoco.MjModel) -> tuple[Assets, dict[int, Hull]]:
    """The tables with these hulls after those that they have, and where each one lies."""
    hulls, added = hull_tables(solids, range(solids.nmesh))
    before = {name: assets.tables.get(name, rows[:0]) for name, rows in added.items()}
    for name, (column, other) in _LINKS.items():
        added[name][:, column] += len(before[other])
    tables = {name: np.vstack([before[name], rows]) for name, rows in added.items()}
    moved = {mesh: replace(x, first_cell=x.first_cell + len(before["hull_cells"])) for mesh, x in hulls.items()}
    return replace(assets, tables=assets.tables | tables), moved
