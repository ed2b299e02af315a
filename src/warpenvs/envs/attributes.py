"""The attributes that scripts read from Gymnasium's envs, for the single and the vector env alike."""

import copy
import warnings
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from warpenvs.compiler.buffers import checked, to_numpy
from warpenvs.envs.classic_task import ClassicTask
from warpenvs.envs.engine import Engine
from warpenvs.envs.mujoco_task import MujocoTask
from warpenvs.physics.importer import fingerprint


class TaskAttributes(ABC):
    """A task's keywords and constants can be read. They are compiled into its kernel, so setting one is refused."""

    _engine: Engine
    _model: mujoco.MjModel | None = None
    _model_was_read = False

    @property
    @abstractmethod
    def qpos(self) -> Any: ...

    @property
    @abstractmethod
    def qvel(self) -> Any: ...

    @abstractmethod
    def set_state(self, qpos: Any, qvel: Any) -> None: ...

    def _constants(self) -> dict[str, Any]:
        return self._engine.task.attributes() if "_engine" in vars(self) else {}

    if not TYPE_CHECKING:  # or a type checker would take every misspelt attribute for a constant

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and name in (constants := self._constants()):
                return constants[name]
            raise AttributeError(f"this env has no attribute {name!r}")

        def __setattr__(self, name: str, value: Any) -> None:
            if not name.startswith("_") and name in self._constants():
                raise AttributeError(f"{name} is compiled into the env and cannot be set; make a new env with keywords")
            super().__setattr__(name, value)

    def _task_of(self, kind: Any, attribute: str) -> Any:
        if not isinstance(self._engine.task, kind):
            raise AttributeError(attribute)
        return self._engine.task

    @property
    def state(self) -> Any:
        """A classic-control task's state as the reference orders it: a read-only copy, in NumPy. It can be assigned."""
        state = self._task_of(ClassicTask, "state").to_state(to_numpy(self.qpos), to_numpy(self.qvel))
        return _read_only(state)

    @state.setter
    def state(self, values: Any) -> None:
        order = self._task_of(ClassicTask, "state").state_order
        values = to_numpy(checked(values, "state", (*self.qpos.shape[:-1], len(order))))
        self.set_state(*np.split(values[..., np.argsort(order)], 2, axis=-1))

    @property
    def data(self) -> SimpleNamespace:
        """In place of `MjData`: read-only NumPy copies of `qpos` and `qvel`."""
        self._task_of(MujocoTask, "data")
        return SimpleNamespace(qpos=_read_only(to_numpy(self.qpos)), qvel=_read_only(to_numpy(self.qvel)))

    @property
    def model(self) -> mujoco.MjModel:
        """A copy of the task's model, to read."""
        if self._model is None:
            self._model = copy.copy(self._task_of(MujocoTask, "model").mj_model)
        self._model_was_read = True
        return self._model

    def _warn_if_model_changed(self) -> None:
        if self._model_was_read:
            self._model_was_read = False
            if fingerprint(self._model) != fingerprint(self._task_of(MujocoTask, "model").mj_model):
                warnings.warn("changes to `model` have no effect; make a new env with xml_file=", stacklevel=3)


def _read_only(array: Any) -> Any:
    """So that a write, which would change only the copy, is an error."""
    array.flags.writeable = False
    return array
