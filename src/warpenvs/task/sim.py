"""One env as a user's task sees it, under the names of `mujoco.MjData`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import mujoco
import numpy as np

from warpenvs.checks import suggestion
from warpenvs.compiler import Int, Matrix, Real, Vector, array, zeros
from warpenvs.compiler.scalar import same
from warpenvs.compiler.strict import as_array, elements, kind_of_all, lift, lower
from warpenvs.physics.collision.terrain import Terrain
from warpenvs.physics.derived import Derived
from warpenvs.physics.forward import State
from warpenvs.physics.importer.support import refuse
from warpenvs.physics.integrators import Step, step
from warpenvs.physics.kinematics import narrowed, with_mocap
from warpenvs.physics.model import WORLD, Applied, GeomType, JointType, Model
from warpenvs.physics.sensors import Frame, Sensors
from warpenvs.physics.spatial import Pose
from warpenvs.task.values import Loan, Readout

FORCES = ("qfrc_applied", "xfrc_applied")
_KINDS = {"body": "nbody", "site": "nsite", "geom": "ngeom", "joint": "njnt", "sensor": "nsensor", "actuator": "nu"}


def index_of(source: mujoco.MjModel, kind: str, key: Any, count: int | None = None) -> int:
    """The id of a part of the model, from its name or its id."""
    count = getattr(source, _KINDS[kind]) if count is None else count
    names = [getattr(source, kind)(index).name for index in range(count)]
    if isinstance(key, str) and key and key in names:
        return names.index(key)
    if isinstance(key, (int, np.integer)) and 0 <= key < count:
        return int(key)
    known = [name for name in names if name]
    raise ValueError(f"the model has no {kind} {key!r}.{suggestion(str(key), known)} It has {count}, named: {known}.")


def _fitted(name: str, value: Any, like: Any) -> Any:
    """A copy of the value, in the shape of `like`, and of its kind if that holds it."""
    value, shape = elements(value, kind_of_all(value, like)), elements(like).shape
    if value.size != 1 and value.shape != shape[max(len(shape) - value.ndim, 0) :]:
        raise ValueError(f"{name} has the shape {shape}, and cannot take a value of shape {value.shape}")
    return lift(np.broadcast_to(value.reshape(()) if value.size == 1 else value, shape))


class Values:
    """Named values as attributes. One keeps its shape when it is assigned, and no other name can be."""

    __slots__ = ("_values",)
    _label: ClassVar[str] = "sim.vars"

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = {name: lift(value) for name, value in values.items()}

    def _unknown(self, name: str) -> AttributeError:
        known = [*self._values, *[each for each in dir(type(self)) if each[0] != "_"]]
        return AttributeError(f"{self._label} has no {name!r}.{suggestion(name, known)} It has: {', '.join(known)}.")

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or name not in self._values:
            raise AttributeError(name) if name[0] == "_" else self._unknown(name)
        return self._values[name]

    def _assign(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] == "_" and hasattr(type(self), name):
            super().__setattr__(name, value)
        elif name in self._values:
            self._assign(name, _fitted(f"{self._label}.{name}", value, self._values[name]))
        else:
            raise AttributeError(f"{self._label}.{name} cannot be set") if name in dir(self) else self._unknown(name)


class Sim(Values):
    """One env. Its arrays can be assigned or changed in place; all else follows from them.

    Poses and velocities always match the state. Forces are those of the last timestep, as after `mj_step`.
    """

    __slots__ = ("_dt", "_fresh", "_loans", "_model", "_parameters", "_solved", "_source", "_steps", "_variables")
    _label = "sim"

    if TYPE_CHECKING:
        qpos: Vector
        qvel: Vector
        act: Vector
        ctrl: Vector  # it lasts until it is changed
        mocap_pos: Matrix
        mocap_quat: Matrix
        qfrc_applied: Vector  # these two last for one step
        xfrc_applied: Matrix

    def __init__(
        self,
        source: mujoco.MjModel,
        model: Model,
        arrays: Mapping[str, Any],
        variables: Mapping[str, Any],
        steps: Int,
        dt: float,
        parameters: Mapping[str, Vector],
    ) -> None:
        forces = zip(FORCES, (zeros(model.nv), zeros(len(model.bodies), 6)), strict=True)
        super().__init__({name: as_array(values, "f") for name, values in (*arrays.items(), *forces)})
        self._source, self._model, self._variables = source, model, Values(variables)
        self._steps, self._dt, self._parameters = steps, dt, parameters
        self._solved: Derived | None = None
        self._loans: list[Loan] = []
        self._fresh: tuple[list[Any], Sensors] | None = None

    def _assign(self, name: str, value: Any) -> None:
        """In place, as in `MjData`, so that slices taken earlier stay live."""
        self._values[name][...] = value

    def _copy(self, name: str) -> Vector:
        """For the physics, which reads lazily, and must not see later changes."""
        values = lower(self._values[name])
        return values if name in ("qpos", "qvel") else narrowed(values)

    def _lent(self, name: str, values: Any) -> Any:
        """A copy for the rules, of values that they cannot change."""
        readout = as_array(lift(values), "f").view(Readout)
        readout.loan = Loan(name)
        self._loans.append(readout.loan)
        return readout

    @property
    def model(self) -> mujoco.MjModel:
        """The task's, with the nominal parameters."""
        return self._source

    @property
    def vars(self) -> Any:
        """The task's variables, as attributes."""
        return self._variables

    @property
    def steps(self) -> Int:
        """Since the episode began."""
        return lift(self._steps)

    @property
    def time(self) -> Real:
        return self.steps * self._dt

    @property
    def actuator_force(self) -> Vector:
        return self._lent("sim.actuator_force", self._sensors().data.actuation.forces)

    def joint(self, name: str | int) -> "Joint":
        return Joint(self, index_of(self._source, "joint", name))

    def body(self, name: str | int) -> "Body":
        return Body(self, index_of(self._source, "body", name))

    def site(self, name: str | int) -> "Part":
        index = index_of(self._source, "site", name)
        site = self._model.sites[index]
        return Part(self, site.body, site.pose, self._source.site_quat[index])

    def geom(self, name: str | int) -> "Part":
        index = index_of(self._source, "geom", name)
        geom = self._model.geoms[index]
        return Part(self, geom.body, geom.pose, self._source.geom_quat[index])

    def sensor(self, name: str | int) -> Vector:
        """Its values, as a vector even if there is one."""
        sensor = self._model.sensors[index := index_of(self._source, "sensor", name)]
        refuse([f"{sensor.label} {sensor.refusal}"] if sensor.refusal else [])
        sensors = Sensors(self._forces()) if sensor.needs_forces else self._sensors()
        return self._lent(f"sim.sensor({name!r})", sensors.read(index))

    def ground_height(self, geom: str | int, point: Any) -> Real:
        """The z of a level plane or height field at a point's x and y."""
        ground = self._model.geoms[index_of(self._source, "geom", geom)]
        origin, turn = lower(self.geom(geom).xpos), lower(self.geom(geom).xmat)
        if ground.type not in (GeomType.PLANE, GeomType.HFIELD) or not same(turn[2, 2], 1):
            raise ValueError(f"the geom {geom!r} is not a fixed, level plane or height field")
        if ground.type == GeomType.PLANE:
            return lift(origin[2])
        place = array(narrowed(lower(point, "f")[:2] - origin[:2]) @ turn[:2, :2])
        return lift(origin[2] + Terrain(self._model.assets, ground.asset).height(place))

    def parameter(self, name: str) -> Vector:
        """This env's values of a parameter that `randomize` can name."""
        if name not in (known := self._parameters):
            raise ValueError(f"there is no parameter {name!r}.{suggestion(name, known)} There are: {', '.join(known)}.")
        return self._lent(f"sim.parameter({name!r})", known[name])

    def _contents(self, *names: str) -> list[Any]:
        """Of those arrays, or of all and of the variables: to tell whether they have changed."""
        held = [self._values[name] for name in names] or [*self._values.values(), *self._variables._values.values()]
        return [x for values in held for x in lower(values).flat]

    def _placed(self) -> Model:
        model = with_mocap(self._model, np.hstack([self._copy("mocap_pos"), self._copy("mocap_quat")]))
        pushed = not all(same(x, 0) for x in self._contents(*FORCES))
        return replace(model, applied=Applied(*map(self._copy, FORCES))) if pushed else model

    def _sensors(self) -> Sensors:
        contents = self._contents(*self._values)
        if self._fresh is None or not unchanged(self._fresh[0], contents):
            qpos, qvel, ctrl, act = map(self._copy, ("qpos", "qvel", "ctrl", "act"))
            self._fresh = contents, Sensors(Derived(self._placed(), qpos, qvel, ctrl, None, act))
        return self._fresh[1]

    def _forces(self) -> Derived:
        return self._solved or self._sensors().data

    def _step(self, warm_start: Vector, substeps: int) -> Step:
        qpos, qvel, ctrl, act = map(self._copy, ("qpos", "qvel", "ctrl", "act"))
        result = step(self._placed(), State(qpos, qvel, warm_start, act), ctrl, substeps)
        self.qpos, self.qvel, self.act = result.state.qpos, result.state.qvel, result.state.act
        self._values |= {name: np.zeros_like(self._values[name]) for name in FORCES}
        self._solved, self._steps = result.derived, self._steps + 1
        return result


def unchanged(before: list[Any], after: list[Any]) -> bool:
    return all(same(old, new) for old, new in zip(before, after, strict=True))


class _Slice:
    """A part's own stretch of one of the env's arrays."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, part: Any, owner: type) -> Vector:
        return getattr(part._sim, self._name)[part._places[self._name]]

    def __set__(self, part: Any, value: Any) -> None:
        values = self.__get__(part, type(part))
        values[...] = _fitted(f"this {type(part).__name__.lower()}'s {self._name}", value, values)


class Joint:
    """Each attribute is a vector, even for one dof."""

    __slots__ = ("_places", "_sim")
    qpos, qvel, qfrc_applied = _Slice(), _Slice(), _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        joint = sim._model.joints[index]
        dofs = slice(joint.dofs.start, joint.dofs.stop)
        count = len(joint.dofs) + (joint.type in (JointType.FREE, JointType.BALL))
        self._sim = sim
        self._places = {"qpos": slice(joint.address, joint.address + count), "qvel": dofs, "qfrc_applied": dofs}


class Part:
    """A frame that is fixed to a body, in the world's axes."""

    __slots__ = ("_body", "_pose", "_sim", "_turn")

    def __init__(self, sim: Sim, body: int, pose: Pose, turn: Any = (1.0, 0.0, 0.0, 0.0)) -> None:
        self._sim, self._body, self._pose, self._turn = sim, body, pose, turn

    def _frame(self) -> Frame:
        return Frame(self._sim._sensors().data, self._body, self._pose, self._turn)

    @property
    def xpos(self) -> Vector:
        return self._sim._lent("xpos", self._frame().position)

    @property
    def xmat(self) -> Matrix:
        """(3, 3), so that `v @ xmat` is a vector in the frame's own axes."""
        return self._sim._lent("xmat", self._frame().rotation)

    @property
    def xquat(self) -> Vector:
        return self._sim._lent("xquat", self._frame().quaternion)

    @property
    def angvel(self) -> Vector:
        return self._sim._lent("angvel", self._frame().velocity[0])

    @property
    def linvel(self) -> Vector:
        """Of its origin."""
        return self._sim._lent("linvel", self._frame().velocity[1])


class Body(Part):
    __slots__ = ("_places",)
    xfrc_applied, mocap_pos, mocap_quat = _Slice(), _Slice(), _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        super().__init__(sim, index, Pose.identity())
        self._places = _BodyPlaces(xfrc_applied=index)
        if index in sim._model.mocaps:
            self._places |= dict.fromkeys(("mocap_pos", "mocap_quat"), sim._model.mocaps.index(index))

    @property
    def subtree_com(self) -> Vector:
        return self._sim._lent("subtree_com", self._sim._sensors().data.subtree_com[self._body])

    @property
    def contact_force(self) -> Vector:
        """The sum of the forces of its contacts."""
        if self._sim._model.bodies[self._body].weld == WORLD:
            raise ValueError("a body that has no joints above it has no contact_force; read that of the other body")
        data = self._sim._forces()
        force = data.frames.trees[data.frames.shared].rotation @ data.reactions.contacts[self._body][3:]
        return self._sim._lent("contact_force", force)


class _BodyPlaces(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise ValueError(f'only a body with mocap="true" has {name}')
