"""A model's looks as tables, and the kernel that poses them for each image.

All but the poses are run-time inputs of the ray caster, so one compilation of it serves every model.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    Array,
    Int,
    Interface,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    maximum,
    select,
    zeros,
)
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.rays.shapes import SHAPES
from warpenvs.geometry.spatial import Pose, quaternion_matrix, rotation_quaternion
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.importer.common import constant_pose, describe
from warpenvs.physics.model import Model
from warpenvs.physics.parameters import with_parameters
from warpenvs.physics.places import nominal_places, with_places
from warpenvs.physics.smooth.kinematics import narrowed, with_mocap
from warpenvs.render.lens import lens_of
from warpenvs.render.meshes import TRIANGULATED, Meshes
from warpenvs.render.textures import Textures
from warpenvs.render.view import Mode, Mount, Orbit, looking

POSE_WIDTH = 13  # a position, relative to the camera's; a rotation matrix; and a geom's scale
# The rows of an image's poses: the camera, a sphere around all but the ground, the geoms, and the lights.
CAMERA_ROW = 0
BOUND_ROW = 1
FIRST_GEOM_ROW = 2
# The parameters that change what is seen.
SHOWN = ("size", "mesh", "com", "qpos0", "body_pos", "body_quat", "geom_pos", "geom_size")
_UNSEEN = 1e-6  # the scale of the meshes that a body does not have
_GROUND = (GeomType.PLANE, GeomType.HFIELD)
_RANKS = {GeomType.PLANE: 0, GeomType.HFIELD: 2, GeomType.MESH: 3}  # the order of the looks; other shapes have 1


@dataclass(frozen=True)
class Look:
    """One visible geom."""

    id: Real
    type: Real
    size: Vector
    bounding_radius: Real
    colour: Vector
    emission: Real
    specular: Real
    shininess: Real
    reflectance: Real
    texture: Real  # its first row in the table of levels, or -1
    texture_scale: Vector  # from the geom's coordinates to the texture's
    mesh: Real  # its index among the meshes and height fields, or -1
    mapped: Real  # whether the mesh's corners give its texture's coordinates


@dataclass(frozen=True)
class Light:
    directional: Real
    casts_shadows: Real
    ambient: Vector
    diffuse: Vector
    specular: Vector
    attenuation: Vector
    cutoff_cosine: Real
    exponent: Real


def widths(kind: type) -> list[int]:
    """Of the fields of `Look` or `Light`, in a row of their table."""
    return [3 if hint is Vector else 1 for hint in kind.__annotations__.values()]


def _table(records: list[Any], kind: type) -> NDArray[np.float32]:
    rows = [np.hstack(list(vars(record).values())) for record in records]
    return np.array(rows or [np.zeros(sum(widths(kind)))], dtype=np.float32)


@dataclass(frozen=True)
class Changes:
    """To a model's looks. Each has a row for every light or geom, or one for all."""

    light_turns: NDArray[np.float64] = field(default_factory=lambda: np.zeros((1, 3)))  # rotation vectors
    color_shifts: NDArray[np.float64] = field(default_factory=lambda: np.zeros((1, 3)))
    endless_floor: bool = False  # draw patterned planes without edges, as they collide, so that runners stay on them
    hfield_data: NDArray[np.floating] | None = None  # in place of the model's, and laid out as that is


class Scene:
    """What is drawn of a model, through one of its cameras or a free one."""

    def __init__(
        self,
        source: mujoco.MjModel,
        model: Model,
        camera: int | Orbit,
        changes: Changes,
        own: Mapping[str, tuple[int, ...]] = MappingProxyType({}),
    ) -> None:
        """`own` has the entries that differ by image, of the parameters in `SHOWN` but for `size`."""
        self._own = own
        self._source = source
        self._model = model
        self._camera = camera
        visible = sorted(_visible_geoms(source), key=lambda geom: _RANKS.get(source.geom_type[geom], 1))
        _require_spheres(source, {entry // 3 for entry in own.get("geom_size", ())} & {*visible})
        # A geom has a look for each mesh that it may have. The place of its own is -1.
        variants = [
            (geom, place, asset)
            for geom in visible
            for place, asset in enumerate(
                (model.geoms[geom].asset, *model.mesh_lists.get(model.geoms[geom].body, ())), -1
            )
        ]
        self._geoms = [geom for geom, _, _ in variants]
        self._places = [place for _, place, _ in variants]
        self._lights = np.flatnonzero(source.light_active).tolist()
        textures = Textures(source)
        meshes = Meshes(source, changes.hfield_data)
        shifts = np.broadcast_to(changes.color_shifts, (source.ngeom, 3))
        looks = [_look(source, geom, asset, textures, meshes, shifts[geom]) for geom, _, asset in variants]
        if changes.endless_floor:
            looks = [replace(x, size=np.zeros(3)) if x.type == GeomType.PLANE and x.texture >= 0 else x for x in looks]
        self.light_turns = np.array(changes.light_turns if source.nlight else np.zeros((1, 3)), dtype=np.float32)
        skies = np.flatnonzero(source.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
        self.near = source.vis.map.znear * source.stat.extent
        self.far = source.vis.map.zfar * source.stat.extent
        self.rows = FIRST_GEOM_ROW + len(self._geoms) + 1 + len(self._lights)
        self.parameters = {
            "rows": self.rows,
            "planes": sum(source.geom_type[geom] == GeomType.PLANE for geom in self._geoms),
            "height_fields": sum(source.geom_type[geom] == GeomType.HFIELD for geom in self._geoms),
            "triangulated": sum(source.geom_type[geom] in TRIANGULATED for geom in self._geoms),
            "geoms": len(self._geoms),
            "light_count": 1 + len(self._lights),
            "sky": textures.add(skies[0]) if len(skies) else -1,
            **vars(lens_of(source, camera)),
            "near": self.near,
            "far": self.far,
        }
        lights = [_headlight(source), *(_light(source, light) for light in self._lights)]
        self.tables = {"looks": _table(looks, Look), "lights": _table(lights, Light), **textures.tables()}
        self.tables |= meshes.tables()

    def pose_program(self, interface: Interface) -> None:
        """From each env's qpos to the rows of its image."""
        source = self._source
        turns = interface.lookup("light_turns", FLOAT32, 3)
        size = interface.read("size", FLOAT32, source.nbody, default=1, transposed=True)
        own = self._own_values(interface)
        # A sphere's own size is in its row's scale, as its body's is.
        placed = with_places(self._model, {name: x for name, x in own.items() if name != "geom_size"})[0]
        geoms = [placed.geoms[geom] for geom in self._geoms]
        model = with_parameters(self._model, {"size": size} | own)
        if model.mocaps:
            mocap = interface.read("mocap", FLOAT32, 7 * len(model.mocaps), default=math.inf, transposed=True)
            model = with_mocap(model, np.where(np.isfinite(mocap), mocap, self._model.mocap0))
        data = _derived(model, interface.read("qpos", FLOAT64, model.nq, transposed=True))
        camera = self._camera_mount().place(data)

        def row(pose: Pose, scale: Real = 1.0) -> Vector:
            # Relative to the camera before rounding, so that an image is as sharp a kilometre from the origin.
            return array([*narrowed(pose.position - camera.position), *pose.rotation.ravel(), scale]) + 0.0

        lights = [row(camera)]
        for light in self._lights:
            pose = _light_mount(source, light).place(data)
            lights.append(
                row(Pose(pose.position, quaternion_matrix(rotation_quaternion(turns(light))) @ pose.rotation))
            )
        interface.write("wanted", cast(interface.selected("mask"), INT))
        with interface.writing("poses", FLOAT32, POSE_WIDTH * self.rows) as items:
            scales = Table(list(self._scales(own)))
            for place, pose, scale in self._placed_geoms(geoms, data, size):
                _set_row(items, FIRST_GEOM_ROW + place, row(pose, scale * scales.at(place)))
            for place, values in enumerate([row(camera), _bounding_sphere(geoms, items)]):
                _set_row(items, place, values)
            for place, values in enumerate(lights, start=FIRST_GEOM_ROW + len(self._geoms)):
                _set_row(items, place, values)

    def _placed_geoms(self, geoms: list[Geom], data: Derived, size: Vector) -> Iterator[tuple[Int, Pose, Real]]:
        """A loop over the geoms that are drawn, with their poses in the world and their bodies' scales."""
        model = self._model
        places = {body: place for place, body in enumerate(sorted({geom.body for geom in geoms}))}
        origins = Table([data.xpos[body] for body in places], least=FLOAT64)
        bodies = Table([(data.xmat[body], size[body] if model.bodies[body].weld else 1.0) for body in places])
        offsets = Table([geom.pose.position for geom in geoms], least=FLOAT64)
        for place, (body, rotation) in Table([(places[geom.body], geom.pose.rotation) for geom in geoms]).numbered():
            axes, scale = bodies.at(body)
            yield place, Pose(origins.at(body) + axes @ (scale * offsets.at(place)), axes @ rotation), scale

    def _own_values(self, interface: Interface) -> dict[str, Vector]:
        nominal = nominal_places(self._model)
        values = {name: array(nominal[name].ravel()) for name in self._own}
        for name, entries in self._own.items():
            read = interface.read(name, FLOAT32, len(values[name]), transposed=True)
            values[name][list(entries)] = read[list(entries)]
        return values

    def _scales(self, own: Mapping[str, Vector]) -> Iterator[Real]:
        """Of each look, within its body."""
        for index, place in zip(self._geoms, self._places, strict=True):
            geom = self._model.geoms[index]
            if 3 * index in self._own.get("geom_size", ()):
                yield own["geom_size"][3 * index] / geom.size[0]
            elif geom.body in self._model.mesh_lists:
                yield select(own["mesh"][geom.body] == place, 1.0, _UNSEEN)
            else:
                yield 1.0

    def _camera_mount(self) -> Mount:
        source = self._source
        camera = self._camera
        if isinstance(camera, Orbit):
            rest = _derived(self._model, array(self._model.qpos0))
            positions = [_geom_pose(rest, geom).position.tolist() for geom in self._model.geoms]
            return camera.mount(rest, np.array(positions or [[0.0] * 3]), source.stat.extent)
        mode = Mode(source.cam_mode[camera])
        pose = constant_pose(source.cam_pos[camera], source.cam_quat[camera])
        if mode in (Mode.TRACK, Mode.TRACK_COM):
            offset = source.cam_pos0 if mode == Mode.TRACK else source.cam_poscom0
            pose = Pose(offset[camera], source.cam_mat0[camera].reshape(3, 3))
        return Mount(mode, source.cam_bodyid[camera], pose, source.cam_targetbodyid[camera])


def _derived(model: Model, qpos: Vector) -> Derived:
    return Derived(model, qpos, zeros(model.nv), zeros(model.nu), None)


def _geom_pose(data: Derived, geom: Geom) -> Pose:
    return Pose(data.xpos[geom.body], data.xmat[geom.body]) @ geom.pose


def _bounding_sphere(geoms: list[Geom], items: Array[Real]) -> Vector:
    """Of the geoms in these rows, but for the ground: its centre and radius, padded to a row."""
    rows = enumerate(geoms, start=FIRST_GEOM_ROW)
    solids = Table([(POSE_WIDTH * row, geom.bounding_radius) for row, geom in rows if geom.type not in _GROUND])

    def center(first: Int) -> Vector:
        return array([items.at(first + axis).get() for axis in range(3)])

    middle = Variable(zeros(3))
    for first, _ in solids:
        middle.add(center(first) * (1 / len(solids)))
    radius = Variable(0.0)
    for first, own in solids:
        scale = items.at(first + POSE_WIDTH - 1).get()
        radius.set(maximum(radius.get(), np.linalg.norm(center(first) - middle.get()) + scale * own))
    return array([*middle.get(), radius.get(), *[0.0] * (POSE_WIDTH - 4)])


def _set_row(items: Array[Real], row: Int, values: Vector) -> None:
    for item, value in enumerate(values):
        items.at(POSE_WIDTH * row + item).set(value)


def _rgba(source: mujoco.MjModel, geom: int) -> NDArray[Any]:
    """A geom's own colour overrides its material's, unless it is the default."""
    own, material = source.geom_rgba[geom], source.geom_matid[geom]
    return own if material < 0 or own.tolist() != [0.5, 0.5, 0.5, 1.0] else source.mat_rgba[material]


def _visible_geoms(source: mujoco.MjModel) -> list[int]:
    shown = [geom for geom in range(source.ngeom) if source.geom_group[geom] <= 2 and _rgba(source, geom)[3] > 0]
    if skipped := [geom for geom in shown if source.geom_type[geom] not in (*SHAPES, *TRIANGULATED)]:
        first = f"{describe(source, 'geom', skipped[0])}, a {GeomType(source.geom_type[skipped[0]]).name.lower()}"
        warnings.warn(f"{len(skipped)} geoms are of a type that is not drawn, such as {first}", stacklevel=2)
    return [geom for geom in shown if geom not in skipped]


def _require_spheres(source: mujoco.MjModel, resized: set[int]) -> None:
    """A row of poses has one scale."""
    for geom in sorted(resized):
        if source.geom_type[geom] != GeomType.SPHERE:
            name = describe(source, "geom", geom)
            raise ValueError(f"cameras draw each env's own geom_size only for spheres, and {name} is none")


def _look(
    source: mujoco.MjModel, geom: int, asset: int, textures: Textures, meshes: Meshes, color_shift: Vector
) -> Look:
    kind, size, material = source.geom_type[geom], source.geom_size[geom], source.geom_matid[geom]
    finish = (0.0, 0.5, 0.5, 0.0)
    texture = -1
    scale = np.ones(3)
    mesh = meshes.add(kind, asset) if kind in TRIANGULATED else None
    mapped = False
    if material >= 0:
        finish = (
            source.mat_emission[material],
            source.mat_specular[material],
            source.mat_shininess[material],
            source.mat_reflectance[material] * (kind == GeomType.PLANE),
        )
        if (index := source.mat_texid[material, int(mujoco.mjtTextureRole.mjTEXROLE_RGB)]) >= 0:
            extent = size if kind == GeomType.PLANE else source.geom_aabb[geom, 3:]
            texture = textures.add(index)
            scale = 1 / np.where((extent > 0) & ~source.mat_texuniform[material], extent, 1)
            if source.tex_type[index] == int(mujoco.mjtTexture.mjTEXTURE_2D):
                scale[:2] *= source.mat_texrepeat[material]
                if mesh and mesh.texture_scale:
                    scale = np.full(3, mesh.texture_scale)
                    mapped = True
    colour = np.clip(_rgba(source, geom)[:3] + color_shift, 0, 1)
    radius = mesh.radius if mesh else source.geom_rbound[geom]
    return Look(geom, kind, size, radius, colour, *finish, texture, scale, mesh.index if mesh else -1, mapped)


def _headlight(source: mujoco.MjModel) -> Light:
    light = source.vis.headlight
    colours = [bool(light.active) * colour for colour in (light.ambient, light.diffuse, light.specular)]
    return Light(1.0, 0.0, colours[0], colours[1], colours[2], np.eye(3)[0], -1.0, 0.0)


def _light(source: mujoco.MjModel, light: int) -> Light:
    spot = source.light_type[light] == int(mujoco.mjtLightType.mjLIGHT_SPOT)
    return Light(
        directional=source.light_type[light] == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL),
        casts_shadows=source.light_castshadow[light],
        ambient=source.light_ambient[light],
        diffuse=source.light_diffuse[light],
        specular=source.light_specular[light],
        attenuation=source.light_attenuation[light],
        cutoff_cosine=math.cos(math.radians(source.light_cutoff[light])) if spot else -1.0,
        exponent=source.light_exponent[light] * spot,
    )


def _light_mount(source: mujoco.MjModel, light: int) -> Mount:
    mode = Mode(source.light_mode[light])
    offsets = {Mode.TRACK: source.light_pos0, Mode.TRACK_COM: source.light_poscom0}
    direction = (source.light_dir0 if mode in offsets else source.light_dir)[light]
    pose = Pose(offsets.get(mode, source.light_pos)[light], looking(direction))
    return Mount(mode, source.light_bodyid[light], pose, source.light_targetbodyid[light])
