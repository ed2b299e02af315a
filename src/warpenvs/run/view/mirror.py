"""Envs copied into C MuJoCo, one at a time, which then gives their poses, contacts and mass matrices."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from warpenvs.compiler.runtime.buffers import to_numpy
from warpenvs.envs.kernel.parameters import state_name
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.physics.importer.reading import caught_warnings
from warpenvs.physics.switching import RELPOSE_SIZE

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class GeomPoses:
    """Each array's first axes are (envs, geoms)."""

    positions: Floats  # m
    quaternions: Floats  # w, x, y, z
    scales: Floats  # of the nominal size


def _mass(model: mujoco.MjModel, mass: Floats) -> None:
    model.body_inertia *= np.divide(mass, model.body_mass, out=np.ones_like(mass), where=model.body_mass > 0)[:, None]
    model.body_mass = mass


def _inertia(model: mujoco.MjModel, scale: Floats) -> None:
    model.body_inertia *= scale[:, None]


def _size(model: mujoco.MjModel, size: Floats) -> None:
    scale = _body_scales(model, size)
    model.body_mass *= scale**3
    model.body_inertia *= scale[:, None] ** 5
    model.body_pos *= scale[model.body_parentid, None]
    model.body_ipos *= scale[:, None]
    model.jnt_pos *= scale[model.jnt_bodyid, None]
    model.site_pos *= scale[model.site_bodyid, None]
    model.geom_rbound *= scale[model.geom_bodyid]
    for lengths in (model.geom_pos, model.geom_size, model.geom_aabb):
        lengths *= scale[model.geom_bodyid, None]


def _body_scales(model: mujoco.MjModel, size: Floats) -> Floats:
    moves = np.isin(model.body_weldid, model.jnt_bodyid)
    return np.where(moves, size, 1.0)


def _gain(model: mujoco.MjModel, gain: Floats) -> None:
    old = model.actuator_gainprm[:, 0]
    model.actuator_biasprm *= np.divide(gain, old, out=np.ones_like(gain), where=old != 0)[:, None]
    model.actuator_gainprm[:, 0] = gain


# How each parameter changes a model, in the order in which they do.
PARAMETERS: dict[str, Callable[[mujoco.MjModel, Floats], None]] = {
    "mass": _mass,
    "inertia": _inertia,
    "size": _size,
    "friction": lambda model, values: np.copyto(model.geom_friction[:, 0], values),
    "damping": lambda model, values: np.copyto(model.dof_damping, values[model.dof_jntid]),
    "armature": lambda model, values: np.copyto(model.dof_armature, values[model.dof_jntid]),
    "gain": _gain,
    "gravity": lambda model, values: np.copyto(model.opt.gravity, values),
}
# The fields that are changed from what they were, and so are put back before the next env.
_SCALED = """
    body_mass body_inertia body_pos body_ipos jnt_pos site_pos geom_rbound geom_pos geom_size geom_aabb
    actuator_gainprm actuator_biasprm eq_data
"""
_STATE = ("qpos", "qvel", "act", "ctrl", "mocap", "eq_active", "eq_relpose")


class Mirror:
    """`model` and `data` hold the env that was loaded last. Nothing here changes an env."""

    def __init__(self, envs: WarpVectorEnv) -> None:
        self._envs = envs
        task = envs._engine.task
        assert task.system.mj_model is not None
        self.nominal: mujoco.MjModel = copy.copy(task.system.mj_model)  # with this build's terrain
        terrain = envs._variation.draw(task, envs.build_seed)[0].hfield_data
        if terrain is not None:
            self.nominal.hfield_data[:] = terrain
        self.model: mujoco.MjModel = copy.copy(self.nominal)
        self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)  # its boxes are of the nominal sizes
        self.data = mujoco.MjData(self.model)
        self._state: dict[str, NDArray[Any]] = {}
        self._parameters: dict[str, Floats] = {}
        self._varied = {name for name in task.system.parameters() if state_name(name) in envs._engine.state}
        if unknown := sorted(self._varied - {*PARAMETERS}):
            warnings.warn(f"the viewer draws every env with the model's own {', '.join(unknown)}", stacklevel=2)

    def read(self, actions: NDArray[Any] | None = None) -> None:
        """Fetch the envs as they are now. `actions` stand in for the controls of a task that stores none."""
        engine = self._envs._engine
        count = engine.num_envs
        for name in _STATE:
            initial = np.asarray(getattr(engine.task.system.initial, name), dtype=float)
            if name in engine.state and initial.size:
                rows = to_numpy(engine.state[name])[:, :count].T
                # MuJoCo cannot collide an env that has diverged, and its next step is a reset.
                self._state[name] = np.where((abs(rows) < mujoco.mjMAXVAL).all(1, keepdims=True), rows, initial)
            else:
                self._state[name] = np.tile(initial, (count, 1))
        if "ctrl" not in engine.state and actions is not None:
            self._state["ctrl"] = np.nan_to_num(actions)
        self._parameters = {name: self._envs.get_parameter(name) for name in PARAMETERS if name in self._varied}

    def poses(self) -> GeomPoses:
        count = self._envs.num_envs
        positions = np.empty((count, self.model.ngeom, 3))
        rotations = np.empty((count, self.model.ngeom, 9))
        for env in range(count):
            self._set_parameters(env)
            self._set_state(env)
            mujoco.mj_kinematics(self.model, self.data)
            positions[env] = self.data.geom_xpos
            rotations[env] = self.data.geom_xmat
        quaternions = Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_quat(scalar_first=True)
        sizes = _body_scales(self.model, self._parameters.get("size", np.ones((count, self.model.nbody))))
        return GeomPoses(positions, quaternions.reshape(count, -1, 4), sizes[:, self.model.geom_bodyid])

    def forward(self, env: int) -> None:
        """Load an env, and work out all that `mj_forward` does."""
        self._set_parameters(env)
        with caught_warnings():  # they would be of this copy, at every frame, and leave a log file
            if self._parameters:
                mujoco.mj_setConst(self.model, self.data)
            self._set_state(env)
            mujoco.mj_forward(self.model, self.data)

    def _set_parameters(self, env: int) -> None:
        for name in _SCALED.split():
            np.copyto(getattr(self.model, name), getattr(self.nominal, name))
        for name, values in self._parameters.items():
            PARAMETERS[name](self.model, values[env])

    def _set_state(self, env: int) -> None:
        state: Mapping[str, Floats] = {name: rows[env] for name, rows in self._state.items()}
        for name in ("qpos", "qvel", "act", "ctrl", "eq_active"):
            getattr(self.data, name)[:] = state[name]
        mocap = state["mocap"].reshape(-1, 7)
        self.data.mocap_pos[:] = mocap[:, :3]
        self.data.mocap_quat[:] = mocap[:, 3:]
        _hold(self.model, state["eq_relpose"].reshape(-1, RELPOSE_SIZE))


def _hold(model: mujoco.MjModel, relposes: Floats) -> None:
    """Move the anchors of the connects and welds that have taken hold."""
    for index in np.flatnonzero(relposes.any(1)):
        data = model.eq_data[index]
        position, quaternion = np.split(relposes[index], [3])
        turn = Rotation.from_quat(quaternion, scalar_first=True)
        if model.eq_type[index] == int(mujoco.mjtEq.mjEQ_WELD):
            data[3:10] = [*(position + turn.apply(data[:3])), *quaternion]
        else:
            data[3:6] = turn.apply(data[:3] - position, inverse=True)
