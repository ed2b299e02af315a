"""Batched physics without a task."""

from typing import Any

import mujoco
import numpy as np
import warp as wp

from warpenvs.compiler import FLOAT32, INT, Batch, Call, Interface, Kernel, when, zeros
from warpenvs.compiler.buffers import Buffers, checked, checked_mask
from warpenvs.compiler.device import resolve_device
from warpenvs.compiler.kernel import remembered
from warpenvs.compiler.launch import MAX_ENVS, checked_count
from warpenvs.physics.constraints import precision
from warpenvs.physics.forward import State
from warpenvs.physics.importer import fingerprint, import_model
from warpenvs.physics.integrators import step
from warpenvs.physics.model import Model


class Simulation:
    """`num_envs` copies of a MuJoCo model, stepped by one kernel. Each starts at `qpos0`, at rest.

    Methods take NumPy, torch or Warp arrays. On CUDA they run on Warp's current stream and read nothing back.
    The model is copied, so later changes to it have no effect.

    Raises:
        UnsupportedModel: if the model has a feature that changes the dynamics and is not implemented.
    """

    def __init__(
        self, mj_model: mujoco.MjModel, num_envs: int, device: Any = "auto", *, threads: int | None = None
    ) -> None:
        self._num_envs = checked_count(num_envs, "num_envs", 1, MAX_ENVS)
        self._buffers = Buffers(resolve_device(device))
        self._model = model = import_model(mj_model)
        kernel = remembered((Simulation, fingerprint(mj_model)), lambda: build_kernel(model))
        self._batch = Batch(kernel, num_envs, self._buffers, threads)
        self._overflow = self._buffers.zeros((self._num_envs,), np.bool_)
        self._call = Call(self._batch, contact_overflow=self._overflow)
        self.reset()

    @property
    def num_envs(self) -> int:
        return self._num_envs

    @property
    def device(self) -> wp.Device:
        return self._buffers.device

    @property
    def qpos(self) -> wp.array:
        """A live (num_envs, nq) view, which every later call updates."""
        return self._batch.state["qpos"][:, : self._num_envs].transpose()

    @property
    def qvel(self) -> wp.array:
        """A live (num_envs, nv) view, which every later call updates."""
        return self._batch.state["qvel"][:, : self._num_envs].transpose()

    @property
    def contact_overflow(self) -> wp.array:
        """A live (num_envs,) view of bools: which envs had contacts past the capacity in the last `step`."""
        return self._overflow

    def step(self, ctrl: Any = None, substeps: int = 1) -> None:
        """Advance by `substeps` timesteps under the (num_envs, nu) controls, or under zeros."""
        substeps = checked_count(substeps, "substeps", 1, 2**31 - 1)
        self._call(substeps=substeps, ctrl=None if ctrl is None else self._rows(ctrl, "ctrl", self._model.nu))

    def set_state(self, qpos: Any, qvel: Any, mask: Any = None) -> None:
        """Set the envs in the (num_envs,) bool mask, or all. Both arrays have a row for every env."""
        qpos, qvel = self._rows(qpos, "qpos", self._model.nq), self._rows(qvel, "qvel", self._model.nv)
        self._call(given=1, qpos=qpos, qvel=qvel, mask=self._mask(mask))

    def reset(self, mask: Any = None) -> None:
        """Put the envs in the (num_envs,) bool mask, or all, at `qpos0` and at rest."""
        self._call(mask=self._mask(mask))

    def _rows(self, values: Any, name: str, width: int) -> Any:
        return self._buffers.readable(checked(values, name, (self._num_envs, width)))

    def _mask(self, mask: Any) -> Any:
        return None if mask is None else self._buffers.readable(checked_mask(mask, "mask", self._num_envs))


def build_kernel(model: Model) -> Kernel:
    def program(interface: Interface) -> None:
        sizes = {"qpos": model.nq, "qvel": model.nv, "warm_start": model.nv}
        qpos, qvel, warm_start = (interface.state(name, FLOAT32, size) for name, size in sizes.items())
        substeps = interface.parameter("substeps", INT)
        with when(substeps > 0):
            ctrl = interface.read("ctrl", FLOAT32, model.nu)
            result = step(model, State(qpos.get(), qvel.get(), warm_start.get()), ctrl, substeps)
            qpos.set(result.state.qpos)
            qvel.set(result.state.qvel)
            warm_start.set(result.state.warm_start)
            interface.write("contact_overflow", result.contact_overflow)
        with when(substeps == 0):
            with when(interface.selected("mask")):
                given = interface.parameter("given", INT) != 0
                qpos.set(np.where(given, interface.read("qpos", FLOAT32, model.nq), model.qpos0))
                qvel.set(interface.read("qvel", FLOAT32, model.nv))
                warm_start.set(zeros(model.nv))
                interface.write("contact_overflow", False)

    return Kernel("the model's physics", program, precision(model))
