"""Envs copied into C MuJoCo, one at a time, which then gives their poses, contacts and mass matrices."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import mujoco
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from warpenvs.compiler.runtime.buffers import to_numpy
from warpenvs.envs.randomization import NOISES
from warpenvs.envs.vector import WarpVectorEnv
from warpenvs.physics.importer.editing import (
    Fields,
    body_sizes,
    derive_constants,
    give_fields,
    move_anchors,
    parameter_fields,
)
from warpenvs.physics.importer.reading import caught_warnings
from warpenvs.task.mujoco_system import MujocoSystem

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class GeomPoses:
    """Each array's first axes are (envs, geoms)."""

    positions: Floats  # m
    quaternions: Floats  # w, x, y, z
    scales: Floats  # of the nominal size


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
        self.data = mujoco.MjData(self.model)
        self._state: dict[str, NDArray[Any]] = {}
        self._parameters: dict[str, Floats] = {}
        self._imported = cast(MujocoSystem, task.system).model
        self._fields: dict[int, tuple[bytes, Fields]] = {}  # by env, with the parameters that they are of
        own = envs._engine.program.own.names
        self._varied = [name for name in own if name not in (*NOISES, "mesh")]
        if "mesh" in own:
            warnings.warn("the viewer draws every env with the model's own meshes", stacklevel=2)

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
        self._parameters = {name: self._envs.get_parameter(name) for name in self._varied}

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
        return GeomPoses(positions, quaternions.reshape(count, -1, 4), self._scales())

    def _scales(self) -> Floats:
        sizes = body_sizes(self._imported, self._parameters.get("size", np.ones((self._envs.num_envs, 1))))
        scales = sizes[:, self.model.geom_bodyid]
        if "geom_size" in self._parameters:
            own, nominal = (np.linalg.norm(x, axis=-1) for x in (self._parameters["geom_size"], self.nominal.geom_size))
            scales *= np.divide(own, nominal, out=np.ones_like(own), where=nominal > 0)
        return scales

    def forward(self, env: int) -> None:
        """Load an env, and work out all that `mj_forward` does."""
        self._set_parameters(env)
        with caught_warnings():  # they would be of this copy, at every frame, and leave a log file
            if self._parameters:
                derive_constants(self.model, self.data)
            self._set_state(env)
            mujoco.mj_forward(self.model, self.data)

    def _set_parameters(self, env: int) -> None:
        own = {name: values[env].ravel() for name, values in self._parameters.items()}
        key = b"".join(values.tobytes() for values in own.values())
        if env not in self._fields or self._fields[env][0] != key:
            self._fields[env] = key, parameter_fields(self.nominal, self._imported, own)
        give_fields(self.model, self._fields[env][1])

    def _set_state(self, env: int) -> None:
        state: Mapping[str, Floats] = {name: rows[env] for name, rows in self._state.items()}
        for name in ("qpos", "qvel", "act", "ctrl", "eq_active"):
            getattr(self.data, name)[:] = state[name]
        mocap = state["mocap"].reshape(-1, 7)
        self.data.mocap_pos[:] = mocap[:, :3]
        self.data.mocap_quat[:] = mocap[:, 3:]
        move_anchors(self.model, state["eq_relpose"])
