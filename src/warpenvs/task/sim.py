"""One env as a task's rules see it, under the names of `mujoco.MjData`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import mujoco
import numpy as np

from warpenvs.checks import alternatives, check_names
from warpenvs.compiler import Bool, Int, Matrix, Real, Vector, traced
from warpenvs.compiler.strict import StrictArray, elements, kind_of_all
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.geoms import GeomType
from warpenvs.physics.importer.common import describe
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.switching import RELPOSE_SIZE, relpose
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.loans import Loan, Readout
from warpenvs.task.names import index_of
from warpenvs.task.state import AppliedForces, EnvState, PhysicalState
from warpenvs.task.switches import require_switchable
from warpenvs.task.system import Readings, System

FORCES = ("qfrc_applied", "xfrc_applied")
_ATTACHMENTS = (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD))
# A joint's entries in qpos and in qvel.
_JOINT_WIDTHS = {JointType.FREE: (7, 6), JointType.BALL: (4, 3), JointType.SLIDE: (1, 1), JointType.HINGE: (1, 1)}


def _fitted(name: str, value: Any, like: Any) -> Any:
    """The value in the shape of `like`, and of its kind if that holds it."""
    value = elements(value, kind_of_all(value, like))
    shape = elements(like).shape
    if value.size != 1 and value.shape != shape[max(len(shape) - value.ndim, 0) :]:
        raise ValueError(f"{name} has the shape {shape}, and cannot take a value of shape {value.shape}")
    return np.broadcast_to(value.reshape(()) if value.size == 1 else value, shape)


class Values:
    """Named values as attributes. One keeps its shape when it is assigned, and no other name can be."""

    __slots__ = ("_arithmetic", "_values")
    _label: ClassVar[str] = "sim.vars"

    def __init__(self, values: Mapping[str, Any], arithmetic: Arithmetic, kind: str | None = None) -> None:
        self._arithmetic = arithmetic
        self._values = {name: arithmetic.lift(value, kind) for name, value in values.items()}

    def _unknown(self, name: str) -> AttributeError:
        known = [each for each in (*self._values, *dir(type(self))) if each[0] != "_"]
        return AttributeError(f"{self._label} has no {name!r}.{alternatives(name, known)}")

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
            self._assign(name, self._arithmetic.lift(_fitted(f"{self._label}.{name}", value, self._values[name])))
        else:
            raise AttributeError(f"{self._label}.{name} cannot be set") if name in dir(self) else self._unknown(name)


def _field(name: str) -> Any:
    return property(lambda sim: sim._lent(f"sim.{name}", sim._readings().field(name)))


def _forces(name: str) -> Any:
    return property(lambda sim: sim._lent(f"sim.{name}", sim._readings().forces(name)))


class Sim(Values):
    """One env. Its arrays can be assigned or changed in place; all else follows from them.

    Poses and velocities always match the state. Forces are those of the last timestep, as after `mj_step`.
    """

    __slots__ = ("_latest", "_loans", "_solved", "_start", "_steps", "_system", "_variables", "_warm_start")
    _label = "sim"

    if TYPE_CHECKING:
        qpos: Vector
        qvel: Vector
        act: Vector
        ctrl: Vector  # it lasts until it is changed
        mocap_pos: Matrix
        mocap_quat: Matrix
        eq_active: Vector  # bools
        qfrc_applied: Vector  # these two last for one step
        xfrc_applied: Matrix

    def __init__(self, system: System, state: EnvState, arithmetic: Arithmetic) -> None:
        physics = state.physics
        mocap = physics.mocap.reshape(-1, 7)
        arrays = {name: getattr(physics, name) for name in ("qpos", "qvel", "act", "ctrl")}
        arrays |= {"mocap_pos": mocap[:, :3], "mocap_quat": mocap[:, 3:]}
        arrays |= {"bodies": physics.bodies} if len(physics.bodies) else {}
        arrays |= {"_eq_relpose": physics.eq_relpose.reshape(-1, RELPOSE_SIZE)}
        super().__init__(arrays | _no_forces(system), arithmetic, "f")
        self._values["eq_active"] = arithmetic.lift(physics.eq_active, "b")
        self._system = system
        self._start = state
        self._variables = Values(state.vars, arithmetic)
        self._steps = state.steps
        self._warm_start = physics.warm_start
        self._solved: Any = None
        self._loans: list[Loan] = []
        self._latest: tuple[list[Any], Readings] | None = None  # with the contents that they are of

    def _assign(self, name: str, value: Any) -> None:
        """In place, as in `MjData`, so that slices taken earlier stay live."""
        self._values[name][...] = value

    def _lent(self, name: str, values: Any) -> Any:
        """A copy for the rules, of values that they cannot change."""
        values = self._arithmetic.lift(values, "f")
        if isinstance(values, StrictArray):
            values = values.view(Readout)
            values.loan = Loan(name)
            self._loans.append(values.loan)
        return values

    @property
    def model(self) -> mujoco.MjModel:
        """The task's, with the nominal parameters."""
        return self._system.mj_model

    @property
    def vars(self) -> Any:
        """The task's variables, as attributes."""
        return self._variables

    @property
    def steps(self) -> Int:
        """Since the episode began."""
        return self._arithmetic.lift(self._steps)

    @property
    def time(self) -> Real:
        return self.steps * self._system.dt

    actuator_force = _field("actuator_force")
    qfrc_actuator = _field("qfrc_actuator")
    ten_length = _field("ten_length")
    ten_velocity = _field("ten_velocity")
    cinert = _field("cinert")
    cvel = _field("cvel")
    cfrc_ext = _forces("cfrc_ext")
    qfrc_constraint = _forces("qfrc_constraint")

    def joint(self, name: str | int) -> "JointView":
        return JointView(self, index_of(self.model, "joint", name))

    def body(self, name: str | int) -> "BodyView":
        return BodyView(self, index_of(self.model, "body", name))

    def site(self, name: str | int) -> "PartView":
        return PartView(self, "site", index_of(self.model, "site", name))

    def geom(self, name: str | int) -> "PartView":
        return PartView(self, "geom", index_of(self.model, "geom", name))

    def equality(self, name: str | int) -> "EqualityView":
        return EqualityView(self, index_of(self.model, "equality", name))

    def sensor(self, name: str | int) -> Vector:
        """Its values, as a vector even if there is one."""
        index = index_of(self.model, "sensor", name)
        return self._lent(f"sim.sensor({name!r})", self._readings().sensor(index))

    def ground_height(self, geom: str | int, point: Any) -> Real:
        """The z of a level plane or height field at a point's x and y."""
        lift = self._arithmetic.lift
        lower = self._arithmetic.lower
        index = index_of(self.model, "geom", geom)
        kind = self.model.geom_type[index]
        frame = self._readings().frame("geom", index)
        origin, turn = lower(frame.position, "f"), lower(frame.rotation, "f")
        if kind not in (GeomType.PLANE, GeomType.HFIELD) or traced(turn[2, 2]) or abs(turn[2, 2] - 1) > 1e-12:
            raise ValueError(f"the geom {geom!r} is not a fixed, level plane or height field")
        if kind == GeomType.PLANE:
            return lift(origin[2])
        offset = lower(point, "f")[:2] - origin[:2]
        return lift(origin[2] + self._readings().terrain_height(index, offset, turn[:2, :2]))

    def parameter(self, name: str) -> Vector:
        """This env's values of a parameter that `randomize` can name."""
        known = self._system.parameter_values
        check_names("the model", "parameter", [name], known, ValueError)
        return self._lent(f"sim.parameter({name!r})", known[name])

    def _contents(self, *names: str) -> list[Any]:
        """Of those arrays, or of all and of the variables: to tell whether they have changed."""
        held = [self._values[name] for name in names] or [*self._values.values(), *self._variables._values.values()]
        return [x for values in held for x in self._arithmetic.lower(values).ravel().tolist()]

    def _physics(self) -> tuple[PhysicalState, AppliedForces]:
        """Copies, since the traced physics reads lazily, and must not see later changes."""
        arrays = {name: self._arithmetic.lower(values) for name, values in self._values.items()}
        forces = AppliedForces(*map(arrays.pop, FORCES))
        mocap = np.hstack([arrays.pop("mocap_pos"), arrays.pop("mocap_quat")]).ravel()
        relposes = arrays.pop("_eq_relpose").ravel()
        state = PhysicalState(**arrays, warm_start=self._warm_start, mocap=mocap, eq_relpose=relposes)
        if self._arithmetic.is_traced:
            require_switchable(self._system, state)
        return state, forces

    def _state(self) -> EnvState:
        variables = {name: self._arithmetic.lower(value) for name, value in self._variables._values.items()}
        return replace(self._start, physics=self._physics()[0], vars=variables, steps=self._steps)

    def _readings(self) -> Readings:
        contents = self._contents(*self._values)
        if self._latest is None or not unchanged(self._latest[0], contents):
            self._latest = contents, self._system.readings(*self._physics(), self._solved)
        return self._latest[1]

    def _step(self) -> Bool:
        """Returns whether contacts overflowed."""
        advance = self._system.step(*self._physics())
        for name in ("qpos", "qvel", "act"):
            self._assign(name, self._arithmetic.lift(getattr(advance.state, name), "f"))
        self._values |= {name: self._arithmetic.lift(x) for name, x in _no_forces(self._system).items()}
        self._warm_start = advance.state.warm_start
        self._solved = advance.solved
        self._latest = None
        self._steps = self._steps + 1
        return advance.contact_overflow


def _no_forces(system: System) -> dict[str, Any]:
    model = system.mj_model
    dofs, bodies = (0, 0) if model is None else (model.nv, model.nbody)
    return {"qfrc_applied": np.zeros(dofs), "xfrc_applied": np.zeros((bodies, 6))}


def unchanged(before: list[Any], after: list[Any]) -> bool:
    return all(same(old, new) or (_is_nan(old) and _is_nan(new)) for old, new in zip(before, after, strict=True))


def _is_nan(x: Any) -> bool:
    return isinstance(x, float) and x != x


class _Slice:
    """A part's own slice of one of the env's arrays."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, part: Any, owner: type) -> Vector:
        return getattr(part._sim, self._name)[part._places[self._name]]

    def __set__(self, part: Any, value: Any) -> None:
        values = self.__get__(part, type(part))
        values[...] = part._sim._arithmetic.lift(_fitted(f"this {part._kind}'s {self._name}", value, values))


class JointView:
    """Each attribute is a vector, even for one dof."""

    __slots__ = ("_places", "_sim")
    _kind = "joint"
    qpos = _Slice()
    qvel = _Slice()
    qfrc_applied = _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        nq, nv = _JOINT_WIDTHS[JointType(sim.model.jnt_type[index])]
        qposadr, dofadr = int(sim.model.jnt_qposadr[index]), int(sim.model.jnt_dofadr[index])
        dofs = slice(dofadr, dofadr + nv)
        self._sim = sim
        self._places = {"qpos": slice(qposadr, qposadr + nq), "qvel": dofs, "qfrc_applied": dofs}


class EqualityView:
    __slots__ = ("_index", "_sim")

    def __init__(self, sim: Sim, index: int) -> None:
        self._sim = sim
        self._index = index

    @property
    def active(self) -> Bool:
        return self._sim.eq_active[self._index]

    @active.setter
    def active(self, value: Any) -> None:
        self._sim.eq_active[self._index] = self._one_bool(value)

    def _one_bool(self, value: Any) -> Bool:
        return self._sim._arithmetic.lift(_fitted("an equality's active", value, False), "b")

    def hold(self, active: Any) -> None:
        """Set `active`. If that turns a connect or a weld on, it takes hold of its bodies where they now are."""
        sim = self._sim
        model = sim.model
        index = self._index
        if model.eq_type[index] not in _ATTACHMENTS or model.eq_objtype[index] != int(mujoco.mjtObj.mjOBJ_BODY):
            raise ValueError(
                f"only a connect or a weld between body1 and body2 can take hold, and "
                f"{describe(model, 'eq', index)} is none. Set its active instead."
            )
        active = self._one_bool(active)
        frames = [sim._readings().frame("body", int(ids[index])) for ids in (model.eq_obj1id, model.eq_obj2id)]
        relposes = sim._values["_eq_relpose"]
        takes_hold = np.logical_and(active, np.logical_not(self.active))
        relposes[index] = np.where(takes_hold, sim._arithmetic.lift(relpose(*frames), "f"), relposes[index])
        self.active = active


class PartView:
    """A frame that is fixed to a body, in the world's axes."""

    __slots__ = ("_index", "_kind", "_sim")

    def __init__(self, sim: Sim, kind: str, index: int) -> None:
        self._sim = sim
        self._kind = kind
        self._index = index

    def _frame(self) -> Any:
        return self._sim._readings().frame(self._kind, self._index)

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


class BodyView(PartView):
    __slots__ = ("_places",)
    xfrc_applied = _Slice()
    mocap_pos = _Slice()
    mocap_quat = _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        super().__init__(sim, "body", index)
        self._places = _BodyPlaces(xfrc_applied=index)
        if (mocapid := int(sim.model.body_mocapid[index])) >= 0:
            self._places |= dict.fromkeys(("mocap_pos", "mocap_quat"), mocapid)

    @property
    def subtree_com(self) -> Vector:
        return self._sim._lent("subtree_com", self._sim._readings().field("subtree_com")[self._index])

    @property
    def contact_force(self) -> Vector:
        """The sum of the forces of its contacts."""
        model = self._sim.model
        if not model.body_dofnum[model.body_weldid[self._index]]:
            raise ValueError("a body that has no joints above it has no contact_force; read that of the other body")
        return self._sim._lent("contact_force", self._sim._readings().contact_force(self._index))


class _BodyPlaces(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise ValueError(f'only a body with mocap="true" has {name}')
