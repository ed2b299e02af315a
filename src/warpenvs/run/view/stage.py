"""The picture: every env's geoms, and mjviser's floor, camera and overlays for the env that is selected."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import mujoco
import numpy as np
import viser
from mjviser import ViserMujocoScene, conversions
from numpy.typing import NDArray

from warpenvs.run.view import layout
from warpenvs.run.view.mirror import Floats, GeomPoses, Mirror

_GRAVITY = 9.81  # m/s²
_LOOKS = ("geom_type", "geom_dataid", "geom_matid", "geom_size", "geom_rgba", "geom_group")


@dataclass(frozen=True)
class Drag:
    """The mouse on a geom. Points are in the picture's frame."""

    client: int
    phase: str  # "start", "update" or "end"
    env: int
    geom: int
    held: Floats
    pointer: Floats


@dataclass
class _Shape:
    """Geoms that look alike, as one batch of meshes: the first env's geoms, then the next env's."""

    geoms: NDArray[np.intp]
    group: int
    pushable: bool
    fixed: bool
    envs: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))  # those that are shown
    handle: Any = None  # until it is first seen, which spares the browser the meshes that only collide


class Stage:
    """The selected env is at mjviser's origin, and the others stand around it.

    mjviser's own batches have one model for all envs, and one copy of what is fixed. So geoms are batched here, from
    its meshes, and it gets a model whose geoms are invisible.
    """

    def __init__(self, server: viser.ViserServer, mirror: Mirror, on_drag: Callable[[Drag], None]) -> None:
        self._server = server
        self._mirror = mirror
        self._on_drag = on_drag
        self._shapes = _shapes(mirror.nominal)
        poses = mirror.poses()
        self._grid = layout.grid(mirror.nominal, poses)
        self._origins = np.zeros_like(self._grid)
        self.selected = 0
        self.side_by_side = not layout.has_terrain(mirror.nominal)
        self.alone = False

        invisible = copy.copy(mirror.nominal)
        invisible.geom_rgba[:, 3] = 0
        invisible.stat.center, self.width = layout.focus(mirror.nominal, poses)  # where the camera looks at first
        # A force of the whole weight is as long as the robot is wide. MuJoCo's arrows are often hidden in the feet.
        moving = invisible.body_dofnum[invisible.body_weldid] > 0
        weight = _GRAVITY * max(invisible.body_mass[moving].sum(), mujoco.mjMINVAL)
        invisible.vis.map.force = self.width * invisible.stat.meanmass / weight
        invisible.vis.scale.forcewidth *= 2  # which mjviser halves
        self.scene = ViserMujocoScene(server, invisible, num_envs=1)
        self.scene.camera_tracking_enabled = layout.roams(mirror.nominal)

    def in_env(self, env: int, point: Floats) -> Floats:
        """A point of the picture, in an env's own world."""
        return point - self._origins[env]

    def draw(self) -> None:
        poses = self._mirror.poses()
        self._mirror.forward(self.selected)
        self.scene.update_from_mjdata(self._mirror.data)
        places = (self._grid - self._grid[self.selected]) * self.side_by_side
        self._origins = places + self.scene.fixed_bodies_frame.position  # which moves if the camera follows a body
        with self._server.atomic():
            for index, shape in enumerate(self._shapes):
                visible = self.scene.geom_groups_visible[shape.group]
                if visible:
                    self._place(index, poses)
                if shape.handle is not None:
                    shape.handle.visible = visible

    def _place(self, index: int, poses: GeomPoses) -> None:
        shape = self._shapes[index]
        once = self.alone or (shape.fixed and not self.side_by_side)
        shape.envs = np.array([self.selected]) if once else np.arange(len(self._grid))
        instances = np.ix_(shape.envs, shape.geoms)
        positions = poses.positions[instances] + self._origins[shape.envs, None]
        arrays = {
            "batched_positions": positions.reshape(-1, 3).astype(np.float32),
            "batched_wxyzs": poses.quaternions[instances].reshape(-1, 4).astype(np.float32),
            "batched_scales": poses.scales[instances].ravel().astype(np.float32),
        }
        if shape.handle is not None:
            for name, values in arrays.items():
                setattr(shape.handle, name, values)
            return
        mesh = _mesh(self._mirror.nominal, int(shape.geoms[0]))
        shape.handle = self._server.scene.add_batched_meshes_trimesh(
            f"/geoms/{index}", mesh, lod="off", cast_shadow=not shape.fixed, **arrays
        )
        if shape.pushable:
            shape.handle.on_drag("left")(partial(self._dragged, shape))

    async def _dragged(self, shape: _Shape, event: Any) -> None:
        """A coroutine, since viser calls only those in order."""
        row, column = divmod(event.instance_index, len(shape.geoms))
        env = int(shape.envs.take(row, mode="clip"))  # others may have been hidden since the drag began
        held, pointer = np.nan_to_num([event.start_position, event.end_position])
        self._on_drag(Drag(event.client_id, event.phase, env, int(shape.geoms[column]), held, pointer))


def _shapes(model: mujoco.MjModel) -> list[_Shape]:
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for geom, body in enumerate(model.geom_bodyid):
        fixed = conversions.is_fixed_body(model, body)
        pushable = model.body_dofnum[model.body_weldid[body]] > 0
        material = model.geom_matid[geom]
        clear = model.geom_rgba[geom, 3] == 0 or (material >= 0 and model.mat_rgba[material, 3] == 0)
        floor = fixed and model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE)  # mjviser draws those
        if not (clear or floor):
            alike[bool(pushable), fixed, *(getattr(model, name)[geom].tobytes() for name in _LOOKS)].append(geom)
    return [
        _Shape(np.array(geoms), int(np.clip(model.geom_group[geoms[0]], 0, mujoco.mjNGROUP - 1)), pushable, fixed)
        for (pushable, fixed, *_), geoms in alike.items()
    ]


def _mesh(model: mujoco.MjModel, geom: int) -> Any:
    if model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_MESH):
        return conversions.mujoco_mesh_to_trimesh(model, geom)
    return conversions.create_primitive_mesh(model, geom)
