"""A MuJoCo model on the traced physics."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import DType, Matrix, Real, Vector, array, zeros
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision.terrain import Terrain
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.sensors import SensorFrame, Sensors
from warpenvs.physics.forward import State
from warpenvs.physics.importer import fingerprint, import_model
from warpenvs.physics.importer.equalities import equalities
from warpenvs.physics.importer.support import refuse
from warpenvs.physics.integrators import step
from warpenvs.physics.model import Applied, Model
from warpenvs.physics.parameters import (
    INERTIAL,
    inverse_weight_counts,
    inverse_weights,
    with_parameters,
)
from warpenvs.physics.smooth.kinematics import narrowed, with_mocap
from warpenvs.physics.switching import RELPOSE_SIZE, with_switches
from warpenvs.render.camera import Camera
from warpenvs.task.names import index_of
from warpenvs.task.parameters import Parameter, model_parameters
from warpenvs.task.signature import model_signature
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import Advance, Readings, System


class MujocoSystem(System):
    """Holds the controls for `frame_skip` timesteps.

    If it `lags`, its readings are those that `MjData` has after `mj_step` or `mj_forward`: poses that are a timestep
    old after a step, and no `cfrc_ext` before one.
    """

    mj_model: mujoco.MjModel

    def __init__(
        self, mj_model: mujoco.MjModel, frame_skip: int, keyframe: str | None = None, lags: bool = False
    ) -> None:
        self.mj_model = mj_model
        self.frame_skip = frame_skip
        self.lags = lags
        self.dt = mj_model.opt.timestep * frame_skip
        self.initial = _at_rest(mj_model) if keyframe is None else _at_keyframe(mj_model, keyframe)

    @cached_property
    def model(self) -> Model:
        return import_model(self.mj_model)

    def placed(self, state: PhysicalState, forces: AppliedForces) -> Model:
        """The model with its mocap bodies and equalities as the state has them, and under these forces."""
        model = with_switches(with_mocap(self.model, state.mocap), state.eq_active, state.eq_relpose)
        if all(same(x, 0) for x in (*forces.qfrc_applied, *forces.xfrc_applied.flat)):
            return model
        return replace(model, applied=Applied(narrowed(forces.qfrc_applied), narrowed(forces.xfrc_applied)))

    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        start = State(state.qpos, state.qvel, state.warm_start, state.act)
        result = step(self.placed(state, forces), start, state.ctrl, self.frame_skip)
        return Advance(replace(state, **vars(result.state)), result.derived, result.contact_overflow)

    def readings(self, state: PhysicalState, forces: AppliedForces, solved: Any) -> Readings:
        return _TracedReadings(self, state, forces, solved)

    def precision(self) -> DType:
        return precision(self.model)

    def identity(self) -> Hashable:
        return fingerprint(self.mj_model)

    def signature(self) -> dict[str, list[float]]:
        return model_signature(self.mj_model)

    def tables(self) -> dict[str, NDArray[Any]]:
        return self.model.assets.tables

    def attributes(self) -> dict[str, Any]:
        return {"init_qpos": self.initial.qpos.copy(), "init_qvel": self.initial.qvel.copy()}

    def parameters(self) -> dict[str, Parameter]:
        return model_parameters(self.model)

    def constant_count(self, names: Collection[str]) -> int:
        return sum(inverse_weight_counts(self.model)) if set(names) & set(INERTIAL) else 0

    def constants(self, values: Mapping[str, Vector]) -> Vector:
        return inverse_weights(with_parameters(self.model, values)) if self.constant_count(values) else zeros(0)

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        changed = super().with_parameters(values, constants)
        changed.model = with_parameters(self.model, values, constants if len(constants) else None)
        return changed

    def switching(self, switched: frozenset[int]) -> Self:
        changed = super().switching(switched)
        changed.model = replace(self.model, equalities=equalities(self.mj_model, switched))
        return changed

    def camera(self, *arguments: Any) -> Camera:
        return Camera(self.mj_model, self.model, *arguments)


def _at_rest(model: mujoco.MjModel) -> PhysicalState:
    moved = model.body_mocapid >= 0
    return PhysicalState(
        qpos=model.qpos0.copy(),
        qvel=np.zeros(model.nv),
        warm_start=np.zeros(model.nv),
        act=np.zeros(model.na),
        ctrl=np.zeros(model.nu),
        mocap=np.c_[model.body_pos[moved], model.body_quat[moved]].ravel(),
        eq_active=model.eq_active0.astype(bool),
        eq_relpose=np.zeros(RELPOSE_SIZE * model.neq),
    )


def _at_keyframe(model: mujoco.MjModel, name: str) -> PhysicalState:
    key = model.key(index_of(model, "key", name))
    mocap = np.c_[key.mpos.reshape(-1, 3), key.mquat.reshape(-1, 4)].ravel()
    arrays = {name: getattr(key, name).copy() for name in ("qpos", "qvel", "act", "ctrl")}
    return replace(_at_rest(model), **arrays, mocap=mocap)


class _TracedReadings(Readings):
    def __init__(
        self, system: MujocoSystem, state: PhysicalState, forces: AppliedForces, solved: Derived | None
    ) -> None:
        self._system = system
        self._model = model = system.placed(state, forces)
        if system.lags and solved:
            self._posed = solved
        else:
            self._posed = Derived(model, state.qpos, state.qvel, narrowed(state.ctrl), None, state.act)
        self._forced = solved or self._posed
        self._state = state
        self._sensors = Sensors(self._posed)
        self._force_sensors = Sensors(self._forced)

    def frame(self, kind: str, index: int) -> SensorFrame:
        if kind == "body":
            return SensorFrame(self._posed, index, Pose.identity())
        part = self._model.sites[index] if kind == "site" else self._model.geoms[index]
        return SensorFrame(self._posed, part.body, part.pose, getattr(self._system.mj_model, f"{kind}_quat")[index])

    def field(self, name: str) -> Any:
        return self._posed.actuation.forces if name == "actuator_force" else getattr(self._posed, name)

    def forces(self, name: str) -> Any:
        if self._system.lags or self._forced is not self._posed:
            return getattr(self._forced, name)
        state = self._state
        ctrl = narrowed(state.ctrl)
        return getattr(
            Derived(self._model, state.qpos, state.qvel, ctrl, self._posed.constraint_forces, state.act), name
        )

    def sensor(self, index: int) -> Vector:
        sensor = self._model.sensors[index]
        refuse([f"{sensor.label} {sensor.refusal}"] if sensor.refusal else [])
        return (self._force_sensors if sensor.needs_forces else self._sensors).read(index)

    def contact_force(self, body: int) -> Vector:
        frames = self._forced.frames
        return frames.trees[frames.shared].rotation @ self._forced.constraint_forces.contacts[body][3:]

    def terrain_height(self, geom: int, offset: Vector, axes: Matrix) -> Real:
        return Terrain(self._model.assets, self._model.geoms[geom].asset).height(array(narrowed(offset) @ axes))
