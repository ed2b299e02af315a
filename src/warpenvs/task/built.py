"""A task that is ready to run: its rules under their keywords, and the system that steps them."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.task.contract import Task
from warpenvs.task.conventions import Conventions
from warpenvs.task.declarations import Persistent
from warpenvs.task.inputs import Inputs
from warpenvs.task.names import index_of
from warpenvs.task.state import EnvState
from warpenvs.task.system import System


class BuiltTask:
    """It checks what the rules declare. `calls.py` runs those that take a `sim`."""

    def __init__(self, rules: Task, keywords: dict[str, Any], system: System, conventions: Conventions) -> None:
        self.name = type(rules).__name__  # for messages
        self.rules = rules
        self.keywords = keywords  # every one, with the value that it was built with
        self.inputs = Inputs(rules, keywords)
        self.system = system
        self.conventions = conventions
        self.called: set[str] = set()  # the rules that have run, on this system or another

    def on(self, system: System) -> Self:
        changed = copy.copy(self)
        changed.system = system
        return changed

    @property
    def lanes(self) -> int | None:
        return self.system.lanes

    def identity(self) -> Hashable:
        """Equal for tasks that trace to the same kernel; None if there is no telling."""
        if self.conventions.identity is None:
            return None
        return self.conventions.identity, self.system.identity(), self.inputs.identity()

    def signature(self) -> dict[str, list[float]]:
        """What a snapshot must share with an env beside the keywords."""
        variables = self.variables if "variables" in self.conventions.stored else {}
        return self.system.signature() | {f"variable {name}": [*x.shape] for name, x in variables.items()}

    def attributes(self) -> dict[str, Any]:
        """What scripts can read from the env."""
        return {**self.conventions.attributes, **self.keywords, "dt": self.system.dt, **self.system.attributes()}

    @property
    def initial(self) -> EnvState:
        return EnvState(self.system.initial, self.variables)

    @property
    def truncates(self) -> bool:
        """Whether it has a rule for that. It may have a keyword or a property of the name instead."""
        member = type(self.rules).truncated
        return callable(member) and member is not Task.truncated

    @cached_property
    def _declared_variables(self) -> Mapping[str, Any]:
        if not isinstance(declared := self.rules.variables(), Mapping):
            raise TypeError(f"{self.name}.variables must return a dict, got {type(declared).__name__}")
        return declared

    @property
    def persistent(self) -> list[str]:
        """The variables that outlive a reset."""
        return [name for name, value in self._declared_variables.items() if isinstance(value, Persistent)]

    @cached_property
    def variables(self) -> dict[str, NDArray[Any]]:
        """As the first reset finds them, and every later one unless they are persistent."""
        declared = self._declared_variables
        variables = {name: np.asarray(x.first if isinstance(x, Persistent) else x) for name, x in declared.items()}
        for name, value in variables.items():
            if not (isinstance(name, str) and name.isidentifier() and name[0] != "_"):
                raise ValueError(f"{self.name}.variables has the key {name!r}, which cannot be an attribute's name")
            if value.dtype.kind not in "bif" or not np.isfinite(value).all():
                raise ValueError(f"{self.name}'s variable {name} must be finite numbers or bools, got {value!r}")
            if value.dtype.kind == "i" and (value != value.astype(np.int32)).any():
                raise ValueError(f"{self.name}'s variable {name} must fit in an int of 32 bits, got {value!r}")
        return dict(sorted(variables.items()))

    @cached_property
    def action_space(self) -> Any:
        space = self.rules.action_space()
        if isinstance(space, spaces.Discrete) and space.start == 0:
            return space
        if isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype.kind == "f" and space.shape[0]:
            return space
        if type(self.rules).action_space is Task.action_space:
            advice = "Add some in edit(), or define action_space() and apply forces in apply_action()."
            raise ValueError(f"{self.name}'s model has no actuators. {advice}")
        raise ValueError(f"{self.name}'s action space must be a Box of some floats or a Discrete from 0, got {space}")

    def terrain(self, rng: np.random.Generator) -> NDArray[np.float32] | None:
        """A build's `hfield_data`, if it is not the model's."""
        drawn = self.rules.terrain(rng)
        model = self.rules.model
        if not isinstance(drawn, Mapping):
            raise TypeError(f"{self.name}.terrain must return a dict, from the names of height fields to their data")
        data = model.hfield_data.copy()
        for name, given in drawn.items():
            index = index_of(model, "hfield", name)
            heights = np.asarray(given, dtype=np.float32)
            shape = int(model.hfield_nrow[index]), int(model.hfield_ncol[index])
            if heights.shape != shape or not ((heights >= 0) & (heights <= 1)).all():
                found = f"{heights.shape}, from {heights.min():g} to {heights.max():g}"
                raise ValueError(f"the terrain {name!r} must have the shape {shape} and be from 0 to 1; it is {found}")
            data[model.hfield_adr[index] :][: heights.size] = heights.ravel()
        return data if drawn else None
