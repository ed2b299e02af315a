"""The kernel that takes each env's state to the rows of its image. Unlike the ray caster, it is traced for a model."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    Array,
    Int,
    Interface,
    Real,
    Table,
    Vector,
    array,
    cast,
    repeat,
    select,
    sincos,
    zeros,
)
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import (
    Pose,
    cross,
    narrowed,
    normalized,
    quaternion_matrix,
    rotation_quaternion,
    unit_quaternion,
)
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.model import Model
from warpenvs.physics.parameters import with_parameters
from warpenvs.physics.places import nominal_places, with_places
from warpenvs.physics.smooth.kinematics import with_mocap
from warpenvs.render.appearance import PLACES, nominal_appearance, rgba
from warpenvs.render.lens import lens_of
from warpenvs.render.records import Eye, Lamp, Look, Thing, flattened, reader, width
from warpenvs.render.scene import Item, Scene
from warpenvs.render.tendons import HANGING_PIECES, WRAPPED_PIECES, catenary, hanging_length, obstacle_of, wrapped_path
from warpenvs.render.view import Mode, Mount, Orbit, looking

Entries = Mapping[str, tuple[int, ...]]  # that differ by image, of the parameters in `SHOWN` but for `size`

_UNSEEN = 1e-6  # the scale of the meshes that a body does not have


def row_counts(scene: Scene) -> dict[str, tuple[type, int]]:
    """The tables that the kernel writes, with their records and how many of them an image has."""
    return {
        "eyes": (Eye, 1),
        "lamps": (Lamp, len(scene.lights)),
        "things": (Thing, max(len(scene.items), 1)),
    }


def pose_program(
    source: mujoco.MjModel, model: Model, scene: Scene, view: int | Orbit, own: Entries, interface: Interface
) -> None:
    interface.write("wanted", cast(interface.selected("mask"), INT))
    with ExitStack() as stack:
        rows = {
            name: stack.enter_context(interface.writing(name, FLOAT32, count * width(kind)))
            for name, (kind, count) in row_counts(scene).items()
        }
        posing = _Posing(source, model, scene, view, own, interface)
        _set_row(rows["eyes"], 0, posing.eye())
        for row, lamp in enumerate(posing.lamps()):
            _set_row(rows["lamps"], row, lamp)
        looks = reader(interface, "looks", Look)
        for place, thing in posing.things():
            look = looks(place)
            is_endless = (look.type == int(GeomType.PLANE)) & (look.edged * thing.size <= 0)
            _set_row(rows["things"], place, replace(thing, size=np.where(is_endless, math.inf, thing.size)))


def _set_row(items: Array[Real], row: Int, record: Any) -> None:
    for item, value in enumerate(flattened(record)):
        items.at(width(type(record)) * row + item).set(value + 0.0)


def _derived(model: Model, qpos: Vector) -> Derived:
    return Derived(model, qpos, zeros(model.nv), zeros(model.nu), None)


class _Posing:
    def __init__(
        self, source: mujoco.MjModel, model: Model, scene: Scene, view: int | Orbit, own: Entries, interface: Interface
    ) -> None:
        self._source = source
        self._nominal = model
        self._scene = scene
        self._view = view
        self._own = own
        self._turns = interface.lookup("light_turns", FLOAT32, 3)
        self._shifts = interface.lookup("color_shifts", FLOAT32, 3)
        self._values = {name: array(x) for name, x in (nominal_places(model) | nominal_appearance(source)).items()}
        for name, entries in own.items():
            read = interface.read(name, FLOAT32, self._values[name].size, transposed=True)
            self._values[name].flat[list(entries)] = read[list(entries)]
        places = {name: self._values[name].ravel() for name in own if name in PLACES}
        size = interface.read("size", FLOAT32, source.nbody, default=1, transposed=True)
        self._unscaled = with_places(model, places)[0]
        sized = with_parameters(model, {"size": size} | places)
        if model.mocaps:
            mocap = interface.read("mocap", FLOAT32, 7 * len(model.mocaps), default=math.inf, transposed=True)
            sized = with_mocap(sized, np.where(np.isfinite(mocap), mocap, model.mocap0))
        self._data = data = _derived(sized, interface.read("qpos", FLOAT64, model.nq, transposed=True))
        self._rest = _derived(model, array(model.qpos0))
        self._camera = self._camera_mount().place(data)
        self._origins = Table([data.xpos[body] for body in range(source.nbody)], least=FLOAT64)
        self._bodies = Table([(data.xmat[k], size[k] if body.weld else 1.0) for k, body in enumerate(model.bodies)])

    def _relative(self, position: Vector) -> Vector:
        """To the camera before rounding, so that an image is as sharp a kilometre from the origin."""
        return narrowed(position - self._camera.position)

    def _point(self, body: Int, offset: Vector) -> Vector:
        axes, scale = self._bodies.at(body)
        return self._relative(self._origins.at(body) + axes @ (scale * offset))

    def _mount(self, part: str, index: int, rotation: Any) -> Mount:
        """Of a "cam" or a "light", with that orientation in its body's frame."""
        source = self._source
        mode = Mode(getattr(source, f"{part}_mode")[index])
        body = getattr(source, f"{part}_bodyid")[index]
        pose = Pose(self._values[f"{part}_pos"][index], rotation)
        if mode in (Mode.TRACK, Mode.TRACK_COM):
            offset = getattr(source, f"{part}_pos0" if mode == Mode.TRACK else f"{part}_poscom0")[index]
            axes = self._rest.xmat[body]
            pose = Pose(offset + axes @ (pose.position - getattr(source, f"{part}_pos")[index]), axes @ rotation)
        return Mount(mode, body, pose, getattr(source, f"{part}_targetbodyid")[index])

    def _camera_mount(self) -> Mount:
        if not isinstance(self._view, Orbit):
            return self._mount(
                "cam", self._view, quaternion_matrix(unit_quaternion(self._values["cam_quat"][self._view]))
            )
        rest = self._rest
        positions = [(rest.xpos[x.body] + rest.xmat[x.body] @ x.pose.position).tolist() for x in self._nominal.geoms]
        return self._view.mount(rest, np.array(positions or [[0.0] * 3]), self._source.stat.extent)

    def eye(self) -> Eye:
        eye = Eye(self._camera.rotation, **vars(lens_of(self._source, self._view)))
        if self._view in self._own.get("cam_fovy", ()):
            sine, cosine = sincos(self._values["cam_fovy"][self._view] * (math.pi / 360))
            return replace(eye, half_height=sine / cosine)
        return eye

    def lamps(self) -> Iterator[Lamp]:
        values = self._values
        yield Lamp(zeros(3), self._camera.rotation[:, 2], *np.maximum(values["headlight"], 0.0))
        for light in np.flatnonzero(self._source.light_active).tolist():
            pose = self._mount("light", light, looking(values["light_dir"][light])).place(self._data)
            back = quaternion_matrix(rotation_quaternion(self._turns(light))) @ pose.rotation[:, 2]
            colours = (np.maximum(values[f"light_{kind}"][light], 0.0) for kind in ("ambient", "diffuse", "specular"))
            yield Lamp(self._relative(pose.position), back, *colours)

    def things(self) -> Iterator[tuple[Int, Thing]]:
        """Loops in the kernel, which give each row with its place."""
        items = self._scene.items
        solids = [self._solid(item) for item in items if item.part != "tendon"]
        offsets = Table([thing.position for _, _, thing in solids], least=FLOAT64)
        for place, (body, geom, own) in Table(solids).numbered():
            axes, scale = self._bodies.at(body)
            colour = np.clip(own.colour + np.where(geom >= 0, self._shifts(geom), 0.0), 0.0, 1.0)
            position = self._point(body, offsets.at(place))
            yield place, Thing(position, axes @ own.rotation, scale * own.size, colour)
        tendons = [item.index for item in items[len(solids) :]]
        yield from self._tendons({index: len(solids) + tendons.index(index) for index in dict.fromkeys(tendons)})

    def _solid(self, item: Item) -> tuple[int, int, Thing]:
        """Its body, its geom's id or -1, and itself in the frame of that body at its nominal size."""
        if item.part == "skin":
            colour = rgba(self._source, "skin")[item.index, :3]
            return item.body, -1, Thing(zeros(3), array(np.eye(3)), zeros(3) + 1.0, array(colour))
        part = (self._unscaled.geoms if item.part == "geom" else self._unscaled.sites)[item.index]
        size = array(part.size)
        if item.mesh:
            has_choices = part.body in self._nominal.mesh_lists
            scale = select(self._values["mesh"][part.body] == item.choice, 1.0, _UNSEEN) if has_choices else 1.0
            size = array([scale] * 3)
        colour = self._values[f"{item.part}_color"][item.index]
        thing = Thing(array(part.pose.position), array(part.pose.rotation), size, colour)
        return part.body, item.index if item.part == "geom" else -1, thing

    def _tendons(self, first_rows: Mapping[int, int]) -> Iterator[tuple[Int, Thing]]:
        source, model = self._source, self._unscaled
        colours = rgba(source, "tendon")[:, :3]
        straight, hanging = [], []
        wrapping: dict[bool, list[Any]] = {True: [], False: []}  # by whether the geom is a sphere

        def anchor(site: int) -> tuple[int, Vector]:
            return model.sites[site].body, array(model.sites[site].pose.position)

        for index, row in first_rows.items():
            style = float(source.tendon_width[index]), array(colours[index])
            for stretch in model.tendons[index].stretches:
                common = row, style, [anchor(site) for site in stretch.sites]
                if length := hanging_length(source, self._nominal, index):
                    hanging.append((*common, length))
                elif stretch.wrap is None:
                    straight.append(common)
                    row += 1
                else:
                    geom, side = model.geoms[stretch.wrap.geom], stretch.wrap.side_site
                    wrap = geom.body, array(geom.pose.position), array(geom.pose.rotation), geom.size[0]
                    beside = anchor(stretch.first if side is None else side), np.bool_(side is not None)
                    wrapping[geom.type == GeomType.SPHERE].append((*common, wrap, beside))
                    row += WRAPPED_PIECES

        for place, style, ends in Table[Any](straight):
            yield place, _piece(*[self._point(*end) for end in ends], *style)
        for place, style, ends, length in Table[Any](hanging):
            start, end = (self._point(*each) for each in ends)
            curve = catenary(end - start, normalized(-array(self._nominal.gravity), (0.0, 0.0, 1.0)), length)
            for piece in repeat(HANGING_PIECES):
                corners = (start + curve((piece + k) * (1 / HANGING_PIECES)) for k in (0, 1))
                yield place + piece, _piece(*corners, *style)
        for is_sphere, records in wrapping.items():
            for place, style, ends, (body, offset, turn, radius), (side, has_side) in Table[Any](records):
                axes, scale = self._bodies.at(body)
                frame = Pose(self._point(body, offset), axes @ turn)
                start, end, side = ((self._point(*x) - frame.position) @ frame.rotation for x in (*ends, side))
                path = wrapped_path(start, end, obstacle_of(is_sphere, scale * radius, side, has_side))
                for piece, pair in Table(list(itertools.pairwise(path))).numbered():
                    yield place + piece, _piece(*map(frame.point, pair), *style)


def _piece(start: Vector, end: Vector, radius: Real, colour: Vector) -> Thing:
    half = 0.5 * np.linalg.norm(end - start)
    axis = normalized(end - start, (0.0, 0.0, 1.0))
    x, y, z = axis
    across = normalized(np.where(abs(x) > abs(z), array([-y, x, 0.0]), array([0.0, -z, y])), (1.0, 0.0, 0.0))
    rotation = np.stack([across, cross(axis, across), axis], axis=1)
    return Thing(0.5 * (start + end), rotation, array([radius, half, 0.0]), colour)
