"""What can be read from a `Simulation` beside its state. Each is a kernel of its own, compiled at its first use."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import warp as wp

from warpenvs.compiler import (
    BOOL,
    FLOAT32,
    FLOAT64,
    Array,
    Batch,
    Bool,
    Call,
    Interface,
    Kernel,
    Real,
    Table,
    Variable,
    Vector,
    array,
    repeat,
    when,
    zeros,
)
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import Shape, Solid
from warpenvs.geometry.spatial import Pose, cross, join
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.constraint_forces import solved_contacts
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.geom_poses import geom_poses
from warpenvs.physics.derived.sensors import Sensors
from warpenvs.physics.forward import State, forward
from warpenvs.physics.importer.support import refuse
from warpenvs.physics.model import Applied, Model
from warpenvs.physics.smooth.kinematics import with_mocap
from warpenvs.physics.switching import RELPOSE_SIZE, with_switches
from warpenvs.physics.travel import far_coordinates, refined

_CAPACITY = 128  # the contacts that are shown
Reading = Callable[[Model, State, Vector], dict[str, Any]]
Forms = dict[str, tuple[tuple[int, ...], type]]  # of a kernel's outputs, one env's shape and type


@dataclass(frozen=True)
class Contacts:
    """Each of the N envs' contacts, as Warp arrays in the world's axes. `Simulation.contacts` returns it.

    Rows from `count` on have geoms of -1, and zeros elsewhere.

    Attributes:
        count: The (N,) numbers of rows that are filled.
        overflow: The (N,) bools that say whether some contacts are missing.
        geom: The (N, 128, 2) ids of each contact's two geoms.
        pos: The (N, 128, 3) points midway between the surfaces, in m.
        normal: The (N, 128, 3) unit vectors from the first geom to the second.
        dist: The (N, 128) distances in m, which are negative where the geoms overlap.
        force: The (N, 128, 3) forces on the second geom, in N.
        torque: The (N, 128, 3) torques on the second geom about `pos`, in N m.
    """

    count: wp.array
    overflow: wp.array
    geom: wp.array
    pos: wp.array
    normal: wp.array
    dist: wp.array
    force: wp.array
    torque: wp.array


@dataclass(frozen=True)
class _Filled:
    """A reading that is too long to name item by item, and that a loop fills in."""

    shape: tuple[int, ...]
    fill: Callable[[Array[Real]], None]


def state_sizes(model: Model) -> dict[str, int]:
    """A simulation's state, in the order of a row of keyframes."""
    sizes = {"qpos": model.nq, "qvel": model.nv, "warm_start": model.nv, "act": model.na}
    return sizes | {"mocap": 7 * len(model.mocaps), "ctrl": model.nu, "eq_relpose": RELPOSE_SIZE * model.neq}


def with_applied(model: Model, values: Vector, given: Bool = True) -> Model:
    """`values` are `qfrc_applied`, and then `xfrc_applied`."""
    return replace(model, applied=Applied(values[: model.nv], values[model.nv :].reshape(-1, 6), given))


class Readouts:
    """Each is a new Warp array, of what `mj_forward` gives for the state as it is, under the last step's inputs."""

    _model: Model
    _fingerprint: str
    _batch: Batch
    _buffers: Buffers
    _tables: dict[str, Any]
    _eq_active: wp.array
    _is_switching = False  # whether the kernels read `_eq_active`
    _is_in_graph = False  # whether one has recorded a step or a readout
    _applied: dict[str, Any]
    _readers: dict[Hashable, tuple[Call, Forms]]

    @property
    def xpos(self) -> wp.array:
        """The (num_envs, nbody, 3) positions of the bodies, in m."""
        return self._read(_poses, "xpos")["xpos"]

    @property
    def xquat(self) -> wp.array:
        """The (num_envs, nbody, 4) orientations of the bodies, as quaternions (w, x, y, z)."""
        return self._read(_poses, "xquat")["xquat"]

    @property
    def site_xpos(self) -> wp.array:
        """The (num_envs, nsite, 3) positions of the sites, in m."""
        return self._read(_poses, "site_xpos")["site_xpos"]

    @property
    def geom_bounds(self) -> wp.array:
        """The (num_envs, ngeom, 2, 3) lowest and highest corners of each geom's box along the world's axes, in m."""
        return self._read(_bounds)["bounds"]

    @property
    def sensordata(self) -> wp.array:
        """The (num_envs, nsensordata) values of the sensors, laid out as MuJoCo's.

        Raises:
            UnsupportedModel: If a sensor is of a kind that is not implemented.
        """
        refuse([f"{sensor.label} {sensor.refusal}" for sensor in self._model.sensors if sensor.refusal])
        return self._read(_sensors)["sensordata"]

    @property
    def contacts(self) -> Contacts:
        """Up to 128 contacts of each env, with their forces. Their order may differ from MuJoCo's."""
        return Contacts(**self._read(_contacts))

    def _note_capture(self) -> None:
        if not self._is_switching and self._model.neq and self._buffers.is_capturing:
            self._is_in_graph = True

    def _read(self, reading: Reading, *names: str) -> dict[str, Any]:
        build = partial(reading_kernel, self._model, reading, self._is_switching)
        return self._launch_reader(reading, build, names, self._applied)

    def _launch_reader(
        self, key: Hashable, build: Callable[[], tuple[Kernel, Forms]], names: Sequence[str], given: dict[str, Any]
    ) -> dict[str, Any]:
        """Of a kernel that takes the state, the named outputs or else all."""
        self._note_capture()
        batch = self._batch
        buffers = self._buffers
        if key not in self._readers:
            kernel, outputs = cached_trace((key, self._fingerprint, self._is_switching), build)
            reader = Batch(kernel, batch.num_envs, buffers, batch.threads)
            missing = {name: x for name, x in self._model.assets.tables.items() if name not in self._tables}
            self._tables |= reader.copy_tables(missing)
            arrays = batch.state | self._tables | {"eq_active": self._eq_active}
            inputs = {name: x for name, x in arrays.items() if name in kernel.arguments}
            self._readers[key] = Call(reader, **inputs), outputs
        call, outputs = self._readers[key]
        count = batch.num_envs
        results = {name: buffers.result((count, *outputs[name][0]), outputs[name][1]) for name in names or outputs}
        call(**{name: x.reshape((count, -1)) for name, x in results.items() if x.size}, **given)
        return results


def read_state(interface: Interface, model: Model, is_switching: bool) -> tuple[Model, State, Vector]:
    """A simulation's, with the model as that has placed and switched it, and the last step's controls."""
    state = {name: interface.read(name, FLOAT32, size, transposed=True) for name, size in state_sizes(model).items()}
    far = interface.read("far", FLOAT64, len(far_coordinates(model)), transposed=True)
    state["qpos"] = refined(model, state["qpos"], far)
    placed = with_mocap(model, state.pop("mocap"))
    relposes = state.pop("eq_relpose")
    if is_switching:
        placed = with_switches(placed, interface.read("eq_active", BOOL, model.neq), relposes)
    ctrl = state.pop("ctrl")
    return placed, State(**state), ctrl


def reading_kernel(model: Model, reading: Reading, is_switching: bool = False) -> tuple[Kernel, Forms]:
    outputs: Forms = {}

    def program(interface: Interface) -> None:
        placed, state, ctrl = read_state(interface, model, is_switching)
        placed = with_applied(placed, interface.read("applied", FLOAT32, model.nv + 6 * len(model.bodies)))
        for name, values in reading(placed, state, ctrl).items():
            if isinstance(values, _Filled):
                outputs[name] = (values.shape, np.float32)
                with interface.writing(name, FLOAT32, math.prod(values.shape)) as items:
                    values.fill(items)
                continue
            kind = {"count": np.int32, "geom": np.int32, "overflow": np.bool_}.get(name, np.float32)
            outputs[name] = (array(values).shape, kind)
            interface.write(name, array(values) + 0.0 if kind == np.float32 else values)

    return Kernel(f"the model's {reading.__name__.strip('_')}", program, precision(model)), outputs


def _poses(model: Model, state: State, ctrl: Vector) -> dict[str, Any]:
    data = Derived(model, state.qpos, state.qvel, ctrl, None)
    return {"xpos": data.xpos, "xquat": data.xquat, "site_xpos": data.site_xpos}


def _sensors(model: Model, state: State, ctrl: Vector) -> dict[str, Any]:
    sensors = Sensors(Derived(model, state.qpos, state.qvel, ctrl, None, state.act))
    return {"sensordata": array([x for index in range(len(model.sensors)) for x in sensors.read(index)])}


def _bounds(model: Model, state: State, ctrl: Vector) -> dict[str, Any]:
    return {"bounds": _Filled((len(model.geoms), 2, 3), partial(_fill_bounds, model, state))}


def _fill_bounds(model: Model, state: State, corners: Array[Real]) -> None:
    """Tight, but for a height field or a mesh that touches nothing: those take the box around their own."""
    data = Derived(model, state.qpos, state.qvel, zeros(model.nu), None)
    poses = geom_poses(model, data.frames, range(len(model.geoms)), lambda body: data.placed(body, Pose.identity()))
    tight = [
        GeomType.SPHERE <= geom.type < GeomType.BOX or (geom.type == GeomType.MESH and geom.asset in model.assets.hulls)
        for geom in model.geoms
    ]
    types = {geom.type for geom in compress(model.geoms, tight)}
    shapes = Table(
        [(Shape.of(geom, Pose.identity(), model.assets), x) for geom, x in zip(model.geoms, tight, strict=True)]
    )
    ways = Table(list(np.r_[-np.eye(3), np.eye(3)]))
    for index, (shape, is_tight) in shapes.numbered():
        pose = poses(index)
        middle = pose.point(shape.box[0])
        reach = np.where(shape.type == int(GeomType.PLANE), math.inf, abs(pose.rotation) @ shape.box[1])
        for side, value in enumerate(join(middle - reach, middle + reach)):
            corners.at(6 * index + side).set(value)
        with when(is_tight):
            for side, way in ways.numbered() if types else ():
                farthest = Solid(replace(shape, pose=pose), types, model.assets).farthest(way)
                corners.at(6 * index + side).set(farthest @ abs(way))


def _contacts(model: Model, state: State, ctrl: Vector) -> dict[str, Any]:
    dynamics = forward(model, state, ctrl)
    count = Variable(0)
    to_world: Pose = dynamics.frames.trees[dynamics.frames.shared]
    blank = {"geom": array([-1, -1]), "dist": 0.0} | dict.fromkeys(("pos", "normal", "force", "torque"), zeros(3))
    rows = Array.blank(blank, _CAPACITY)
    for row in repeat(_CAPACITY):
        rows.at(row).set(blank)
    for contact, (first, second, margin), force in solved_contacts(model, dynamics):
        turned = {"normal": contact.normal, "force": force[3:], "torque": force[:3] - cross(contact.point, force[3:])}
        placed = {"geom": array([first, second]), "dist": margin - contact.depth, "pos": to_world.point(contact.point)}
        rows[count.get()].set(placed | {name: to_world.rotation @ x for name, x in turned.items()})
        count.add(1)
    records = [rows.at(row).get() for row in range(_CAPACITY)]
    totals = {
        "count": np.minimum(count.get(), _CAPACITY),
        "overflow": dynamics.contact_overflow | (count.get() > _CAPACITY),
    }
    return totals | {name: np.stack([array(record[name]) for record in records]) for name in blank}
