"""The `data` of an env, in place of `MjData`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import alternatives
from warpenvs.task.names import index_of
from warpenvs.task.state import PhysicalState

# By kind of part: its attributes, and the arrays of `MjData` in which it has a row.
_PARTS = {
    "body": {name: name for name in ("xpos", "xquat", "xmat", "xipos", "subtree_com", "cinert", "cvel", "cfrc_ext")},
    "site": {"xpos": "site_xpos", "xmat": "site_xmat"},
    "geom": {"xpos": "geom_xpos", "xmat": "geom_xmat"},
}
_DERIVED = [
    *(array for arrays in _PARTS.values() for array in arrays.values()),
    *("qfrc_actuator", "qfrc_constraint", "actuator_force", "ten_length", "ten_velocity"),
]


@dataclass(frozen=True)
class Data:
    """A vector env's: read-only copies."""

    qpos: NDArray[Any]
    qvel: NDArray[Any]


class SingleData:
    """Read-only copies, of the moment when it was taken. What follows from the state is worked out on first use."""

    def __init__(self, model: mujoco.MjModel, state: PhysicalState, forward: Callable[[], mujoco.MjData]) -> None:
        inputs = {name: read_only(np.array(getattr(state, name), float)) for name in ("qpos", "qvel", "act", "ctrl")}
        inputs["eq_active"] = read_only(np.array(state.eq_active, bool))
        vars(self).update(inputs, _model=model, _forward=forward)

    @cached_property
    def _derived(self) -> dict[str, NDArray[np.float64]]:
        data = self._forward()
        return {name: read_only(copy.copy(getattr(data, name))) for name in _DERIVED}

    def __getattr__(self, name: str) -> Any:
        if name not in _DERIVED:
            known = ["qpos", "qvel", "act", "ctrl", "eq_active", *_DERIVED, *_PARTS]
            raise AttributeError(f"data has no {name!r}.{alternatives(name, known)}")
        return self._derived[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"data.{name} cannot be set; move the env with set_state")

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker sends the arrays alone, as `AsyncVectorEnv.get_attr` has it do."""
        return Data, (self.qpos, self.qvel)

    def _part(self, kind: str, name: str | int) -> SimpleNamespace:
        index = index_of(self._model, kind, name)
        return SimpleNamespace(id=index, **{key: self._derived[array][index] for key, array in _PARTS[kind].items()})

    def body(self, name: str | int) -> SimpleNamespace:
        return self._part("body", name)

    def site(self, name: str | int) -> SimpleNamespace:
        return self._part("site", name)

    def geom(self, name: str | int) -> SimpleNamespace:
        return self._part("geom", name)


def read_only(array: Any) -> Any:
    """So that a write, which would change only the copy, is an error."""
    array.flags.writeable = False
    return array
