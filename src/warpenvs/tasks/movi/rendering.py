"""Frames of posed meshes on a floor, by the ray caster."""

import colorsys
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from warpenvs.compiler.runtime.buffers import Buffers, to_numpy
from warpenvs.geometry.meshes import Mesh
from warpenvs.physics.importer import import_model
from warpenvs.render.appearance import nominal_appearance
from warpenvs.render.caster import Caster
from warpenvs.render.lens import lens_of
from warpenvs.render.records import Eye, Lamp, Look, Thing, table
from warpenvs.render.scene import Changes, Scene
from warpenvs.render.view import Orbit, looking

EYE, TARGET = np.array([9.5, -8.3, 6.8]), np.array([0.0, 0.0, 1.0])  # m: MOVi-A's direction, from farther away

_SUN = np.array([-0.2, 0.4, -1.0])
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
        self._scene = Scene(source, import_model(source), Changes())
        self._appearance = nominal_appearance(source)
        self._lens = lens_of(source, Orbit())
        # MuJoCo moves each mesh to its principal axes.
        self._offsets = source.geom_pos[1:].copy()
        self._turns = source.geom_quat[1:].copy()
        self._buffers = buffers
        self._side = side
        self._threads = threads
        self._inputs = {
            name: buffers.upload(rows) for name, rows in self._scene.tables.items()
        } | self._scene.parameters

    def draw(
        self, meshes: NDArray[Any], sizes: NDArray[Any], poses: NDArray[Any], eye: Any = EYE, target: Any = TARGET
    ) -> NDArray[np.uint8]:
        """`poses` are positions and (w, x, y, z) quaternions. A body whose pose is not one is left out."""
        shown = np.isfinite(poses).all(axis=1) & poses[:, 3:].any(axis=1)
        appearance = self._appearance
        view = Eye(looking(target - eye), **vars(self._lens))
        things = [Thing(-np.asarray(eye), np.eye(3), np.full(3, np.inf), appearance["geom_color"][0])]
        for slot in np.flatnonzero(shown):
            mesh, size, pose = meshes[slot], sizes[slot], poses[slot]
            body, own = (Rotation.from_quat(each, scalar_first=True) for each in (pose[3:], self._turns[mesh]))
            position = pose[:3] + body.apply(size * self._offsets[mesh]) - eye
            colour = np.array(colorsys.hsv_to_rgb(0.618 * slot % 1, 0.7, 0.9))
            things.append(Thing(position, (body * own).as_matrix(), np.full(3, size), colour))
        looks = [self._scene.looks[row] for row in (0, *meshes[shown] + 1)]
        sunlight = (appearance[f"light_{kind}"][0] for kind in ("ambient", "diffuse", "specular"))
        lamps = [Lamp(np.zeros(3), view.rotation[:, 2], *appearance["headlight"])]
        lamps.append(Lamp(np.zeros(3), looking(_SUN)[:, 2], *sunlight))
        tables = {
            "looks": table(looks, Look),
            "things": table(things, Thing),
            "groups": np.array([[1, len(things) - 1]], np.int32),
            "wanted": np.ones((1, 1), np.int32),
            "lamps": table(lamps, Lamp),
            "eyes": table([view], Eye),
        }
        inputs = self._inputs | {name: self._buffers.upload(rows) for name, rows in tables.items()}
        inputs |= {"thing_count": len(things), "group_count": int(len(things) > 1)}
        shape = 1, self._side, self._side
        image = self._buffers.empty((*shape, 3), np.uint8)
        Caster(shape, 2, self._buffers, self._threads, inputs)(rgb=image)
        return to_numpy(image)[0]
