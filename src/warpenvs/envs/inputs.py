"""Reading and changing a task's tunables, tables and variables from outside, for every kind of env alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import check_names
from warpenvs.compiler.runtime.buffers import checked, is_array, to_numpy
from warpenvs.task.built import BuiltTask
from warpenvs.task.declarations import KINDS_TAKEN, converted
from warpenvs.task.divergence import MAX_OUTPUT
from warpenvs.task.inputs import tunable_value


class InputAccess(ABC):
    """A change holds from the next step or reset on, and compiles nothing. A batch shares its tunables and tables."""

    _task: BuiltTask

    @abstractmethod
    def _send_input(self, name: str) -> None:
        """Bring a tunable's or a table's new contents to where the rules read them."""

    @property
    def tunables(self) -> Mapping[str, Any]:
        """The values that the task's tunables have now, by name."""
        return MappingProxyType({name: self.get_tunable(name) for name in self._task.inputs.tunables})

    def get_tunable(self, name: str) -> Any:
        """Read one of the task's tunables.

        Args:
            name: The name of the class attribute that declares it.

        Returns:
            A Python number or bool, or a read-only NumPy array.
        """
        self._task.inputs.tunable(name)
        values = self._task.inputs.values[name]
        return values if values.ndim else values.item()

    def set_tunable(self, name: str, value: Any) -> None:
        """Change one of the task's tunables for all envs, from the next step or reset on. Nothing is compiled.

        Args:
            name: The name of the class attribute that declares it.
            value: The new value, of the shape and kind of its default.
        """
        inputs = self._task.inputs
        self._change(inputs.values, name, tunable_value(name, inputs.tunable(name), _on_host(value)))

    def get_table(self, name: str) -> Any:
        """Read one of the task's tables.

        Args:
            name: The name of the attribute that holds it. One in `self.clips["walk"]` is "clips.walk".

        Returns:
            A copy, in NumPy.
        """
        inputs = self._task.inputs
        dtype = inputs.table(name).dtype
        return to_numpy(inputs.contents(name)).astype(dtype)

    def set_table(self, name: str, values: Any) -> None:
        """Replace the numbers of a table for all envs, from the next step or reset on. Nothing is compiled.

        Args:
            name: The table's name, as for `get_table`.
            values: An array of the table's shape.
        """
        self._change(self._task.inputs.replaced, name, self._checked_table(name, values))

    def _checked_table(self, name: str, values: Any) -> Any:
        """A copy."""
        table = self._task.inputs.table(name)
        values = self._table_copy(name, values)
        if tuple(values.shape) != table.shape:
            advice = "For lengths that vary, pad the table, and keep its length in a Tunable."
            raise ValueError(f"the table {name} has the shape {table.shape}, got {tuple(values.shape)}. {advice}")
        return values

    def _table_copy(self, name: str, values: Any) -> Any:
        return converted(f"the table {name}", _on_host(values), self._task.inputs.tables[name].dtype)

    def _first_value(self, name: Any) -> NDArray[Any]:
        """Of a variable, which keeps that shape and kind."""
        if not self._task.variables:
            raise ValueError(f"{self._task.name} has no variable {name!r}, nor any other")
        check_names(self._task.name, "variable", [name], self._task.variables, ValueError)
        return self._task.variables[name]

    def _checked_variable(self, name: Any, values: Any, batch_shape: tuple[int, ...]) -> Any:
        """One number, one env's values, or each env's. Those on a device are not read."""
        first = self._first_value(name)
        what = f"the variable {name}"
        if isinstance(values, np.ndarray) or not is_array(values):
            values = converted(what, values, first.dtype)
            if not (abs(values.astype(float)) <= MAX_OUTPUT).all():  # or a persistent one would end every episode
                raise ValueError(f"{what} must be finite, and within the range of float32")
        shape = tuple(values.shape)
        wanted = shape if shape in ((), first.shape) else batch_shape + first.shape
        return checked(values, what, wanted, KINDS_TAKEN[first.dtype.kind])

    def _change(self, held: dict[str, Any], name: str, values: Any) -> None:
        """None takes the entry out. If the env is closed or being captured, nothing changes."""
        before = dict(held)
        if values is None:
            del held[name]
        else:
            held[name] = values
        try:
            self._send_input(name)
        except Exception:
            held.clear()
            held.update(before)
            raise


def restart_persistent(env: Any) -> None:
    """Put its persistent variables back to their first values, so that its next episode depends on its seed alone."""
    for name in env._task.persistent:
        env.set_variable(name, env._task.variables[name])


def _on_host(values: Any) -> Any:
    return to_numpy(values) if is_array(values) else values
