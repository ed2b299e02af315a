"""Frames of posed meshes on a floor, by the ray caster."""

import colorsys
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from warpenvs.compiler import Batch, Call
from warpenvs.compiler.runtime.buffers import Buffers, to_numpy
from warpenvs.geometry.meshes import Mesh
from warpenvs.physics.importer import import_model
from warpenvs.render.camera import pixel_kernel
from warpenvs.render.scene import POSE_WIDTH, Changes, Look, Scene, widths
from warpenvs.render.view import Orbit, looking

EYE, TARGET = np.array([9.5, -8.3, 6.8]), np.array([0.0, 0.0, 1.0])  # m: MOVi-A's direction, from farther away

_SUN = np.array([-0.2, 0.4, -1.0])
_COLOUR = sum(widths(Look)[: list(Look.__annotations__).index("colour")])  # its first column in the table of looks
_SET = """
<mujoco>
  <statistic extent="10"/>
  <visual><global fovy="49"/><headlight ambient=".3 .3 .3" diffuse=".3 .3 .3" specular="0 0 0"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".5 .6 .75" rgb2=".8 .8 .8" width="32" height="32"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".6 .6 .6" rgb2=".68 .68 .68" width="64" height="64"/>
    <material name="floor" texture="tiles" texuniform="true" specular="0"/>
  </asset>
  <worldbody>
    <light type="directional" diffuse=".6 .6 .6"/>
    <geom type="plane" size="0 0 1" material="floor"/>
    <body><joint/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body>  <!-- the importer wants a joint -->
  </worldbody>
</mujoco>"""


class MeshRenderer:
    """Any number of copies of some meshes, each of its own size and colour."""

    def __init__(self, meshes: Sequence[Mesh], buffers: Buffers, threads: int | None, side: int = 480) -> None:
        spec = mujoco.MjSpec.from_string(_SET)
        for index, mesh in enumerate(meshes):
            data = {"uservert": mesh.vertices.ravel(), "userface": mesh.faces.ravel()}
            spec.add_mesh(name=str(index), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL, **data)
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index), contype=0, conaffinity=0)
        source = spec.compile()
        self._scene = Scene(source, import_model(source), Orbit(), Changes())
        # MuJoCo moves each mesh to its principal axes.
        self._offsets = source.geom_pos[1:].copy()
        self._turns = source.geom_quat[1:].copy()
        self._radii = np.array([np.linalg.norm(mesh.vertices, axis=1).max() for mesh in meshes])
        self._buffers = buffers
        self._side = side
        tables = {name: buffers.upload(table) for name, table in self._scene.tables.items()}
        fixed = {"wanted": buffers.upload(np.ones((1, 1), np.int32)), "width": side, "height": side, "samples": 2}
        self._draw = Call(Batch(pixel_kernel(), side**2, buffers, threads), **tables, **self._scene.parameters, **fixed)

    def draw(
        self, meshes: NDArray[Any], sizes: NDArray[Any], poses: NDArray[Any], eye: Any = EYE, target: Any = TARGET
    ) -> NDArray[np.uint8]:
        """`poses` are positions and (w, x, y, z) quaternions. A body whose pose is not one is left out."""
        shown = np.isfinite(poses).all(axis=1) & poses[:, 3:].any(axis=1)
        meshes = meshes[shown]
        sizes = sizes[shown]
        poses = poses[shown]
        count = int(shown.sum())
        looks = self._scene.tables["looks"][[0, *meshes + 1]]
        for row, slot in enumerate(np.flatnonzero(shown), start=1):
            looks[row, _COLOUR : _COLOUR + 3] = colorsys.hsv_to_rgb(0.618 * slot % 1, 0.7, 0.9)
        camera = _row(eye, looking(target - eye))
        geoms = []
        for mesh, size, pose in zip(meshes, sizes, poses, strict=True):
            body, own = (Rotation.from_quat(each, scalar_first=True) for each in (pose[3:], self._turns[mesh]))
            geoms.append(_row(pose[:3] + body.apply(size * self._offsets[mesh]), (body * own).as_matrix(), size))
        radius = (np.linalg.norm(poses[:, :3] - target, axis=1) + sizes * self._radii[meshes]).max(initial=0)
        bound = np.pad([*target, radius], (0, POSE_WIDTH - 4))
        rows = np.array([camera, bound, _row(np.zeros(3), np.eye(3)), *geoms, camera, _row(eye, looking(_SUN))])
        rows[:, :3] -= eye
        image = self._buffers.empty((self._side**2, 3), np.uint8)
        upload = self._buffers.upload
        tables = {"looks": upload(looks), "poses": upload(rows.astype(np.float32))}
        self._draw(rgb=image, rows=len(rows), geoms=1 + count, triangulated=count, **tables)
        return to_numpy(image).reshape(self._side, self._side, 3)


def _row(position: Any, rotation: Any, size: float = 1.0) -> NDArray[np.float64]:
    return np.array([*position, *np.ravel(rotation), size], np.float64)
