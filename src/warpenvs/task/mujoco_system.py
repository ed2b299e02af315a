"""A MuJoCo model on the traced physics."""

import copy
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import Array, DType, Int, Matrix, Real, Vector, array, map_record, zeros
from warpenvs.compiler.trace.graph import current
from warpenvs.compiler.trace.scalar import node, same
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import Pose, matrix_quaternion, narrowed
from warpenvs.physics.adjustable import Parameter, model_parameters
from warpenvs.physics.collision.terrain import Terrain
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.derived.contact_totals import ContactSearches, ContactTotals, Sides, contact_totals, joins
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.rays import distances
from warpenvs.physics.derived.sensors import SensorFrame, Sensors
from warpenvs.physics.forward import State
from warpenvs.physics.gradients import require_gradients
from warpenvs.physics.importer import fingerprint, import_model
from warpenvs.physics.importer.equalities import equalities
from warpenvs.physics.importer.meshes import with_mesh_choices
from warpenvs.physics.importer.support import refuse
from warpenvs.physics.importer.visible import triangle_tables, visible_geoms
from warpenvs.physics.integrators import step
from warpenvs.physics.model import WORLD, Applied, Model
from warpenvs.physics.parameters import (
    inverse_weight_counts,
    inverse_weights,
    moves_inverse_weights,
    with_parameters,
)
from warpenvs.physics.smooth.kinematics import with_mocap
from warpenvs.physics.switching import RELPOSE_SIZE, with_switches
from warpenvs.render.camera import Camera
from warpenvs.task.names import index_of
from warpenvs.task.parameters import Settings, appearance_parameters, applied
from warpenvs.task.signature import model_signature
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import Advance, Controller, Readings, System

# The fingerprints of the models at whose meshes a kernel casts rays. Only they need trees of triangles, which are slow
# to build. It is no attribute of a system, since one may take a kernel that was traced for another.
_WITH_RAYS_AT_MESHES: set[Hashable] = set()


class MujocoSystem(System):
    """Holds the controls for `frame_skip` timesteps.

    If it `lags`, its readings are those that `MjData` has after `mj_step` or `mj_forward`: poses that are a timestep
    old after a step, and no `cfrc_ext` before one.
    """

    mj_model: mujoco.MjModel
    _mesh_lists: tuple[tuple[int, tuple[int, ...]], ...] = ()
    _origin: tuple["MujocoSystem", Mapping[str, Vector], Vector] | None = None  # if `with_parameters` made it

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
        return self._advance(state, forces, self.frame_skip, None)

    def step_under(self, state: PhysicalState, forces: AppliedForces, controller: Controller) -> Advance:
        return self._advance(state, forces, self.frame_skip, controller)

    def settle(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        return self._advance(state, forces, timesteps, controller)

    def _advance(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        start = State(state.qpos, state.qvel, state.warm_start, state.act)
        feedback = None if controller is None else _Placing(self, state, controller)
        result = step(self.placed(state, forces), start, state.ctrl, timesteps, feedback, not self.lags)
        return Advance(replace(state, **vars(result.state)), result.derived, result.contact_overflow)

    def can_touch(self, sides: Sides) -> bool:
        return any(joins(sides, pair.first, pair.second) for pair in self.model.pairs)

    def readings(self, state: PhysicalState, forces: AppliedForces, solved: Any) -> Readings:
        return _TracedReadings(self, state, forces, solved)

    def require_gradients(self) -> None:
        require_gradients(self.model)

    def precision(self) -> DType:
        return precision(self.model)

    def identity(self) -> Hashable:
        return fingerprint(self.mj_model), self._mesh_lists

    def signature(self) -> dict[str, list[float]]:
        lists = {f"meshes of body {body}": [float(x) for x in meshes] for body, meshes in self._mesh_lists}
        return model_signature(self.mj_model) | lists

    def tables(self) -> dict[str, NDArray[Any]]:
        if _WITH_RAYS_AT_MESHES and self.identity() in _WITH_RAYS_AT_MESHES:
            return self.model.assets.tables | triangle_tables(self.mj_model, self.model.other_meshes)
        return self.model.assets.tables

    def attributes(self) -> dict[str, Any]:
        return {"init_qpos": self.initial.qpos.copy(), "init_qvel": self.initial.qvel.copy()}

    def parameters(self) -> dict[str, Parameter]:
        return (self._origin[0] if self._origin else self)._parameters

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        return model_parameters(self.model) | appearance_parameters(self.mj_model)

    def constant_count(self, names: Collection[str]) -> int:
        return sum(inverse_weight_counts(self.model)) if moves_inverse_weights(self.model, names) else 0

    def constants(self, values: Mapping[str, Vector]) -> Vector:
        return inverse_weights(with_parameters(self.model, values)) if self.constant_count(values) else zeros(0)

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        changed = super().with_parameters(values, constants)
        changed.model = with_parameters(self.model, values, constants if len(constants) else None)
        changed._origin = self, values, constants
        return changed

    def with_settings(self, settings: Settings) -> Self:
        if not settings:
            return self
        nominal, given, constants = self._origin or (self, {}, zeros(0))
        # As operands even if they are constants, since the physics takes what is not traced to be as it was imported.
        operands = map_record(lambda value: node(value, current().real), dict(settings))
        values = {**given, **applied(self.parameter_values, operands)}
        if nominal.constant_count(settings):
            constants = nominal.constants(values)
        changed = nominal.with_parameters(values, constants)
        if "friction" not in settings:
            changed.model = replace(changed.model, frictions=self.model.frictions)
        return cast(Self, changed)

    def with_meshes(self, lists: Mapping[int, tuple[int, ...]]) -> Self:
        changed = copy.copy(self)
        changed._mesh_lists = tuple(sorted(lists.items()))
        changed.model = with_mesh_choices(self.mj_model, self.model, dict(changed._mesh_lists))
        changed._parameters = self._parameters | model_parameters(changed.model)
        return changed

    def switching(self, switched: frozenset[int]) -> Self:
        changed = super().switching(switched)
        changed.model = replace(self.model, equalities=equalities(self.mj_model, switched))
        return changed

    def looking_up(self, arrays: Mapping[str, Array[Real]]) -> Self:
        changed = copy.copy(self)
        changed.model = replace(self.model, frictions=arrays.get("friction"))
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


class _Placing:
    """A controller as the integrators take it."""

    def __init__(self, system: MujocoSystem, state: PhysicalState, controller: Controller) -> None:
        self._system = system
        self._state = state
        self._controller = controller

    def at(self, substep: Int, state: State) -> tuple[Model, Vector]:
        return self._placed(*self._controller.inputs(substep, replace(self._state, **vars(state))))

    def last(self) -> tuple[Model, Vector]:
        return self._placed(*self._controller.last_inputs())

    def _placed(self, state: PhysicalState, forces: AppliedForces) -> tuple[Model, Vector]:
        return self._system.placed(state, forces), narrowed(state.ctrl)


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
        self._has_stepped = solved is not None
        self._totals: dict[tuple[Sides, bool], ContactTotals] = {}

    def frame(self, kind: str, index: int) -> SensorFrame:
        if kind == "body":
            return SensorFrame(self._posed, index, Pose.identity())
        part = self._model.sites[index] if kind == "site" else self._model.geoms[index]
        turn = getattr(self._system.mj_model, f"{kind}_quat")[index]
        if kind == "geom" and index in self._model.mesh_trees:  # each mesh turns its geom otherwise
            turn = matrix_quaternion(part.pose.rotation)
        return SensorFrame(self._posed, part.body, part.pose, turn)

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

    @cached_property
    def _searches(self) -> ContactSearches:
        return ContactSearches(self._model, self._posed.frames)

    def contacts(self, sides: Sides, with_forces: bool) -> ContactTotals:
        is_solved = with_forces or self._has_stepped
        if (sides, is_solved) not in self._totals:
            lists = [self._forced.contacts] if is_solved else self._searches.lists(sides)
            self._totals[sides, is_solved] = contact_totals(self._model, lists, sides)
        return self._totals[sides, is_solved]

    def terrain_height(self, geom: int, offset: Vector, axes: Matrix) -> Real:
        return Terrain(self._model.assets, self._model.geoms[geom].asset).height(array(narrowed(offset) @ axes))

    def ray_distances(self, origins: Matrix, directions: Matrix, geoms: Collection[int]) -> Vector:
        model = self._model
        shown = visible_geoms(self._system.mj_model)
        visible = {geom: model.mesh_trees.get(geom, tree) for geom, tree in shown.items() if geom in geoms}
        if any(model.geoms[geom].type == GeomType.MESH for geom in visible):
            _WITH_RAYS_AT_MESHES.add(self._system.identity())
        # As operands, constants divide by zero as a kernel's numbers do, where Python's would raise.
        starts, ways = (
            [array([node(x, current().real) for x in row]) for row in each] for each in (origins, directions)
        )
        rays = [(-1, start, way) for start, way in zip(starts, ways, strict=True)]
        seen = replace(model, assets=replace(model.assets, visible=visible))
        return distances(seen, replace(self._posed.frames, shared=WORLD), rays)
