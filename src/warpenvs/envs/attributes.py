"""The attributes that scripts read from Gymnasium's envs, for the single and the vector env alike."""

import copy
import warnings
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import checked, to_numpy
from warpenvs.envs.data import Data, SingleData, read_only
from warpenvs.envs.goals import GOAL_METHODS, goal_method
from warpenvs.envs.inputs import InputAccess
from warpenvs.task.eager import EagerMujoco
from warpenvs.task.state import AppliedForces, PhysicalState


class TaskAttributes(InputAccess):
    """A task's keywords and constants can be read. They are compiled into its kernel, so setting one is refused."""

    _model: mujoco.MjModel | None = None

    @property
    @abstractmethod
    def qpos(self) -> Any: ...

    @property
    @abstractmethod
    def qvel(self) -> Any: ...

    @abstractmethod
    def set_state(self, qpos: Any, qvel: Any) -> None: ...

    def _constants(self) -> dict[str, Any]:
        return {**self._task.attributes(), **self.tunables} if "_task" in vars(self) else {}

    if not TYPE_CHECKING:  # or a type checker would take every misspelt attribute for a constant

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and name in (constants := self._constants()):
                value = constants[name]
                return read_only(value) if isinstance(value, np.ndarray) else value
            if name in GOAL_METHODS:
                observations = vars(self).get("single_observation_space", vars(self).get("observation_space"))
                return goal_method(self._task, observations, name)
            raise AttributeError(f"this env has no attribute {name!r}")

        def __setattr__(self, name: str, value: Any) -> None:
            # The reference keeps most of its keywords under an underscore.
            if name.removeprefix("_") in self._constants():
                if name in self.tunables:
                    raise AttributeError(f"{name} is a tunable; use set_tunable({name!r}, value)")
                raise AttributeError(f"{name} is compiled into the env; use a keyword, or randomize= and set_parameter")
            super().__setattr__(name, value)

    def _state_order(self) -> tuple[int, ...]:
        if not (order := self._task.system.state_order):
            raise AttributeError("state")
        return order

    def _mj_model(self, attribute: str) -> mujoco.MjModel:
        if (model := self._task.system.mj_model) is None:
            raise AttributeError(attribute)
        return model

    @property
    def state(self) -> Any:
        """A classic-control task's state in Gymnasium's order, as a read-only NumPy copy. It can be assigned whole."""
        order = self._state_order()
        return read_only(np.concatenate([to_numpy(self.qpos), to_numpy(self.qvel)], axis=-1)[..., order])

    @state.setter
    def state(self, values: Any) -> None:
        order = self._state_order()
        values = to_numpy(checked(values, "state", (*self.qpos.shape[:-1], len(order))))
        self.set_state(*np.split(values[..., np.argsort(order)], 2, axis=-1))

    @property
    def data(self) -> Any:
        """In a MuJoCo task, an object whose `qpos` and `qvel` are read-only NumPy copies of the state."""
        self._mj_model("data")
        return Data(qpos=read_only(to_numpy(self.qpos)), qvel=read_only(to_numpy(self.qvel)))

    @property
    def model(self) -> mujoco.MjModel:
        """In a MuJoCo task, a copy of the nominal `MjModel`. Changing it has no effect on the env."""
        if self._model is None:
            self._model = copy.copy(self._mj_model("model"))
        return self._model

    def _warn_if_model_changed(self) -> None:
        if self._model is not None and _numbers(self._model) != _numbers(self._mj_model("model")):
            warnings.warn("changes to `model` have no effect; use randomize= and set_parameter", stacklevel=3)


class SingleAttributes(TaskAttributes):
    """What only Gymnasium's single MuJoCo envs have."""

    @abstractmethod
    def _physics(self) -> PhysicalState:
        """In NumPy."""

    @abstractmethod
    def _eager_system(self) -> EagerMujoco: ...

    @property
    def data(self) -> SingleData:
        """In a MuJoCo task, read-only copies of the state and of what `mj_forward` makes of it, as in `MjData`.

        They are of the moment when this is read, so read it anew after each step.
        """
        model = self._mj_model("data")
        state = self._physics()
        forces = AppliedForces(np.zeros(model.nv), np.zeros((model.nbody, 6)))
        return SingleData(model, state, lambda: self._eager_system().forward(state, forces))

    def get_body_com(self, body_name: str) -> NDArray[np.float64]:
        """Get the position of a body's frame, which is what Gymnasium's method gives in spite of its name.

        Args:
            body_name: The body's name in the model.

        Returns:
            The (3,) position in the world, in m.
        """
        return self.data.body(body_name).xpos


def _numbers(model: mujoco.MjModel) -> list[bytes]:
    """The fields that scripts change. Comparing all would take longer than a reset."""
    names = "body_mass body_inertia body_pos body_ipos dof_damping dof_armature dof_frictionloss jnt_range"
    names += " jnt_stiffness geom_size geom_pos geom_friction geom_rgba actuator_gear actuator_gainprm qpos0"
    options = [
        model.opt.gravity,
        model.opt.wind,
        np.array([model.opt.timestep, model.opt.density, model.opt.viscosity]),
    ]
    return [values.tobytes() for values in (*options, *[getattr(model, name) for name in names.split()])]
