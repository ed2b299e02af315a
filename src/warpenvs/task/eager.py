"""A task's rules on NumPy's own numbers, stepped by C MuJoCo. Nothing is traced or compiled."""

import copy
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.derived.contact_totals import ContactTotals, Sides, joins
from warpenvs.physics.importer import problems
from warpenvs.physics.importer.editing import (
    derive_constants,
    give_fields,
    move_anchors,
    parameter_fields,
    require_editable,
)
from warpenvs.physics.importer.reading import caught_warnings
from warpenvs.physics.importer.sensors import sensor
from warpenvs.physics.importer.support import refuse
from warpenvs.rng.generator import MAX_DRAWS, Size
from warpenvs.rng.legacy import HostLegacyGenerator
from warpenvs.task.arithmetic import NUMPY
from warpenvs.task.built import BuiltTask
from warpenvs.task.mujoco_system import MujocoSystem
from warpenvs.task.parameters import Settings, applied, merged
from warpenvs.task.rng import Rng
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import MOTION, Advance, Controller, Readings
from warpenvs.task.values import fitted

Floats = NDArray[np.float64]

_OBJECTS = {"body": mujoco.mjtObj.mjOBJ_XBODY, "site": mujoco.mjtObj.mjOBJ_SITE, "geom": mujoco.mjtObj.mjOBJ_GEOM}
_BLOW_UPS = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class NotFinite(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} is not finite")
        self.cause = cause


class EagerRng(Rng):
    """NumPy's generator, with only the methods that a kernel's has."""

    def __init__(self, generator: np.random.Generator | HostLegacyGenerator) -> None:
        super().__init__(generator, NUMPY)

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Any:
        return self._lift(self._generator.choice(a, size, p=p))

    def draw_if(self, test: Any, draw: Callable[[], Any], otherwise: Any) -> Any:
        return self._lift(fitted("the draw of rng.draw_if", draw(), otherwise) if test else otherwise)

    def redraw_until(self, draw: Callable[[], Any], accepts: Callable[[Any], Any]) -> Any:
        drawn = draw()
        for _ in range(MAX_DRAWS):
            if accepts(drawn):
                break
            drawn = draw()
        return drawn


class EagerMujoco(MujocoSystem):
    """With the solver's settings of the model file. What `step` and `readings` give lasts until their next call."""

    def __init__(self, task: BuiltTask, hfield_data: NDArray[np.float32] | None) -> None:
        """`hfield_data` is the build's, if it is not the model's."""
        if task.system.mj_model is None:
            raise ValueError(f"{task.name} is not on a model file, so MuJoCo cannot step it")
        refuse(problems(task.system.mj_model))  # they may have state that a `PhysicalState` does not hold
        vars(self).update(vars(task.system))
        self.stepped_model = copy.copy(self.mj_model)
        self.stepped_model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        if hfield_data is not None:
            self.stepped_model.hfield_data[:] = hfield_data
        self._stepping = mujoco.MjData(self.stepped_model)
        self._posing = mujoco.MjData(self.stepped_model)
        self.drawn: Settings = {}  # by `randomize`; the rules' settings come over these
        self._settings: Settings = {}  # that the stepped model has
        self._eq_data = self.mj_model.eq_data.copy()

    def with_settings(self, settings: Settings) -> Self:
        """In place, since it has one model to step."""
        settings = merged(self.drawn, settings)
        if settings != self._settings:
            nominal = {name: each.nominal for name, each in self.parameters().items()}
            values = {name: np.array(x, dtype=float) for name, x in applied(nominal, settings).items()}
            require_editable(self.mj_model, self.model, values)
            give_fields(self.stepped_model, parameter_fields(self.mj_model, self.model, values))
            derive_constants(self.stepped_model, mujoco.MjData(self.stepped_model))
            self.parameter_values = nominal | values
            self._settings = settings
            self._eq_data = self.stepped_model.eq_data.copy()
        return self

    def _anchor(self, state: PhysicalState) -> None:
        self.stepped_model.eq_data[:] = self._eq_data
        move_anchors(self.stepped_model, state.eq_relpose)

    def settle(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        try:
            return self._advance(state, forces, timesteps, controller)
        except NotFinite:
            return Advance(replace(state, qvel=np.full_like(state.qvel, np.nan)))

    def _advance(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        if controller is None:
            return self._held(state, forces, timesteps)
        advance = Advance(state)
        for timestep in range(timesteps):
            given, forces = controller.inputs(timestep, advance.state)
            advance = self._held(replace(given, warm_start=advance.state.warm_start), forces, 1)
        controller.last_inputs()
        return advance

    def _held(self, state: PhysicalState, forces: AppliedForces, timesteps: int) -> Advance:
        self._anchor(state)
        data = _loaded(self._stepping, state, forces)
        data.warning.number[:] = 0
        with caught_warnings() as messages:
            mujoco.mj_step(self.stepped_model, data, timesteps)
        if data.warning.number[_BLOW_UPS].any():  # MuJoCo has gone back to qpos0
            raise NotFinite("the state")
        for message in messages:
            warnings.warn(f"MuJoCo: {message}", stacklevel=1)
        mujoco.mj_rnePostConstraint(self.stepped_model, data)
        moved = {name: getattr(data, name).copy() for name in MOTION}
        return Advance(replace(state, **moved, warm_start=data.qacc_warmstart.copy()), data)

    def forward(self, state: PhysicalState, forces: AppliedForces) -> mujoco.MjData:
        self._anchor(state)
        data = _loaded(self._posing, state, forces)
        with caught_warnings():  # a step from this state gives the same ones
            mujoco.mj_forward(self.stepped_model, data)
        mujoco.mj_rnePostConstraint(self.stepped_model, data)
        return data

    def readings(self, state: PhysicalState, forces: AppliedForces, solved: Any) -> Readings:
        if self.lags and solved is not None:
            return _EagerReadings(self.stepped_model, solved, solved)
        posed = self.forward(state, forces)
        if self.lags:
            posed.cfrc_ext[:] = 0
        return _EagerReadings(self.stepped_model, posed, posed if solved is None else solved)


def untraced(task: BuiltTask, system: EagerMujoco) -> BuiltTask:
    changed = task.on(system)
    changed.conventions = replace(task.conventions, arithmetic=NUMPY)
    return changed


def _loaded(data: mujoco.MjData, state: PhysicalState, forces: AppliedForces) -> mujoco.MjData:
    mocap = np.reshape(state.mocap, (-1, 7))
    inputs = {
        "sim.ctrl": [state.ctrl],
        "sim.mocap": [mocap],
        "an applied force": [forces.qfrc_applied, forces.xfrc_applied],
        "the state": [state.qpos, state.qvel],
        "sim.act": [state.act],
    }
    for cause, arrays in inputs.items():
        if not all(np.isfinite(values).all() for values in arrays):
            raise NotFinite(cause)
    data.time = 0
    data.qpos = state.qpos
    data.qvel = state.qvel
    data.qacc_warmstart = state.warm_start
    data.act = state.act
    data.ctrl = state.ctrl
    data.mocap_pos = mocap[:, :3]
    data.mocap_quat = mocap[:, 3:]
    data.eq_active = state.eq_active
    data.qfrc_applied = forces.qfrc_applied
    data.xfrc_applied = forces.xfrc_applied
    return data


@dataclass(frozen=True)
class _EagerFrame:
    position: Floats
    rotation: Floats
    quaternion: Floats
    velocity: Floats
    jacobian: Floats


class _EagerReadings(Readings):
    def __init__(self, model: mujoco.MjModel, posed: mujoco.MjData, forced: mujoco.MjData) -> None:
        self._model = model
        self._posed = posed
        self._forced = forced

    def frame(self, kind: str, index: int) -> _EagerFrame:
        model = self._model
        data = self._posed
        part = getattr(data, kind)(index)
        velocity = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, _OBJECTS[kind], index, velocity, 0)
        quaternion = np.zeros(4)
        if kind == "body":
            quaternion[:] = part.xquat
        else:
            fixed = getattr(model, kind)(index)
            mujoco.mju_mulQuat(quaternion, data.xquat[fixed.bodyid[0]], fixed.quat)
        jacobian = np.zeros((2, 3, model.nv))
        body = index if kind == "body" else getattr(model, f"{kind}_bodyid")[index]
        mujoco.mj_jac(model, data, jacobian[1], jacobian[0], part.xpos, body)
        return _EagerFrame(part.xpos, part.xmat.reshape(3, 3), quaternion, velocity.reshape(2, 3), jacobian)

    def field(self, name: str) -> Floats:
        if name == "mass_matrix":
            matrix = np.zeros((self._model.nv, self._model.nv))
            mujoco.mj_fullM(self._model, self._posed, matrix)
            return matrix
        return getattr(self._posed, name)

    def forces(self, name: str) -> Floats:
        return getattr(self._forced, name)

    def sensor(self, index: int) -> Floats:
        found = sensor(self._model, index)
        refuse([f"{found.label} {found.refusal}"] if found.refusal else [])
        return (self._forced if found.needs_forces else self._posed).sensor(index).data

    def contact_force(self, body: int) -> Floats:
        total, force = np.zeros(3), np.zeros(6)
        for index, contact in enumerate(self._forced.contact):
            first, second = self._model.geom_bodyid[contact.geom] == body
            if first != second:
                mujoco.mj_contactForce(self._model, self._forced, index, force)
                total += (1 if second else -1) * force[:3] @ contact.frame.reshape(3, 3)
        return total

    def contacts(self, sides: Sides, with_forces: bool) -> ContactTotals:
        dists = []
        total = np.zeros(3)
        normal_force = 0.0
        force = np.zeros(6)
        for index, contact in enumerate(self._forced.contact):
            first, second = contact.geom.tolist()
            if not contact.exclude and joins(sides, first, second):
                mujoco.mj_contactForce(self._model, self._forced, index, force)
                sign = (first in sides[0] and second in sides[1]) - (second in sides[0] and first in sides[1])
                total += sign * force[:3] @ contact.frame.reshape(3, 3)
                normal_force += force[0]
                dists.append(contact.dist)
        return ContactTotals(len(dists), min(dists, default=0.0), total, normal_force)

    def ray_distances(self, origins: Floats, directions: Floats, geoms: Collection[int]) -> Floats:
        model = self._model
        groups = model.geom_group.copy()
        model.geom_group[:] = ~np.isin(np.arange(model.ngeom), list(geoms))  # `mj_ray` picks geoms only by group
        first_group = np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]
        distances = np.full(len(origins), -1.0)
        for index, (origin, direction) in enumerate(zip(origins.copy(), directions.copy(), strict=True)):
            if np.linalg.norm(direction) > mujoco.mjMINVAL:
                distances[index] = mujoco.mj_ray(model, self._posed, origin, direction, first_group, True, -1, None)
        model.geom_group[:] = groups
        return distances

    def terrain_height(self, geom: int, offset: Floats, axes: Floats) -> float:
        *half, top, _ = self._model.hfield_size[self._model.geom_dataid[geom]]
        reach = np.array(half) * (1 - 1e-12)  # a ray down the very edge may miss
        start = self._posed.geom_xpos[geom] + [*axes @ np.clip(offset @ axes, -reach, reach), top + 1]
        return top + 1 - mujoco.mj_rayHfield(self._model, self._posed, geom, start, np.array([0.0, 0.0, -1.0]))
