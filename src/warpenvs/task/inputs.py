"""One env's values of its task's tunables and tables, and how rules read them.

A kernel has few arguments, so all of them lie in one array of float64, which holds every int and float32 exactly.
"""

import inspect
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import check_names
from warpenvs.compiler import FLOAT32, FLOAT64, INT, Int, Real, array, cast, clip, select, traced
from warpenvs.compiler.strict import is_known, kind_of_all, known, lower
from warpenvs.compiler.trace.addressed import MOST_ENTRIES, load_at
from warpenvs.compiler.trace.graph import current
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.declarations import TaskTable, Tunable, converted, current_reader

ARGUMENT = "inputs"  # the kernel's name for the array


def declared_tunables(rules: type) -> dict[str, Tunable]:
    """In the order in which they are written."""
    names = dict.fromkeys(name for base in reversed(rules.__mro__) for name in vars(base))
    found = {name: member for name in names if isinstance(member := inspect.getattr_static(rules, name), Tunable)}
    for name, tunable in found.items():
        if name[0] == "_":
            raise ValueError(f"{rules.__name__}.{name} is a Tunable, so its name must be fit for a keyword")
        if sum(other is tunable for other in found.values()) > 1:
            raise ValueError(f"{rules.__name__}.{name} shares its Tunable with another name; give each its own")
    return found


def tunable_value(name: str, tunable: Tunable, given: Any) -> NDArray[Any]:
    """One number serves all the entries of an array."""
    values = converted(name, given, tunable.default.dtype)
    if values.shape not in ((), tunable.default.shape):
        form = f"have the shape {tunable.default.shape}" if tunable.default.ndim else "be one number"
        raise ValueError(f"{name} must {form}, got the shape {values.shape}")
    if np.isnan(values).any():
        raise ValueError(f"{name} must not be NaN")
    return np.broadcast_to(values, tunable.default.shape)


def _held(name: str, value: Any, depth: int = 2) -> Iterator[tuple[str, Any]]:
    """A value and those in its dicts and lists, under names such as "clips.walk"."""
    yield name, value
    if depth and isinstance(value, (dict, list, tuple)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(f"{name}.{key}", part, depth - 1)


class Inputs:
    def __init__(self, rules: Any, keywords: Mapping[str, Any]) -> None:
        """`rules` have been set up."""
        self._task_name = type(rules).__name__
        self.tunables = declared_tunables(type(rules))
        self.values = {name: tunable_value(name, each, keywords[name]) for name, each in self.tunables.items()}
        self.tables: dict[str, TaskTable] = {}
        # What `set_table` has given, on the host or the device. Nothing writes to these, so snapshots share them.
        self.replaced: dict[str, Any] = {}
        self._find_tables(rules)

        self._names = {id(each): name for name, each in (self.tunables | self.tables).items()}
        shapes = {name: each.shape for name, each in (self.values | self.tables).items()}
        *starts, self.size = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
        self.starts = dict(zip(shapes, starts, strict=True))
        if self.size > MOST_ENTRIES:
            raise ValueError(f"{self._task_name}'s tables have {self.size} entries, and at most {MOST_ENTRIES} fit")

    def _find_tables(self, rules: Any) -> None:
        members = {
            name: member for owner in (*type(rules).__mro__[::-1], rules) for name, member in vars(owner).items()
        }
        for name, value in itertools.chain.from_iterable(itertools.starmap(_held, members.items())):
            if isinstance(value, TaskTable) and value not in self.tables.values():
                self.tables[name] = value
            if isinstance(value, Tunable) and name not in self.tunables:
                raise TypeError(f"{self._task_name}.{name} is a Tunable, so it must be a class attribute of its own")

    def identity(self) -> Hashable:
        """What a trace depends on, beside the task's class."""
        return tuple((name, table.shape, table.dtype) for name, table in self.tables.items())

    def name_of(self, declared: Tunable | TaskTable) -> str:
        if id(declared) not in self._names:
            advice = "Make it in setup(), as an attribute of self or in a dict or list that is one."
            raise TypeError(f"{declared!r} does not belong to {self._task_name}. {advice}")
        return self._names[id(declared)]

    def tunable(self, name: Any) -> Tunable:
        self._check_name("tunable", name, self.tunables)
        return self.tunables[name]

    def table(self, name: Any) -> TaskTable:
        self._check_name("table", name, self.tables)
        return self.tables[name]

    def _check_name(self, kind: str, name: Any, names: Mapping[str, Any]) -> None:
        if not names:
            raise ValueError(f"{self._task_name} has no {kind} {name!r}, nor any warpenvs.{kind.title()}")
        check_names(self._task_name, kind, [name], names, ValueError)

    def contents(self, name: str) -> Any:
        """Of a tunable or a table, as they are now."""
        return self.values[name] if name in self.values else self.replaced.get(name, self.tables[name]._first)


@contextmanager
def inputs_readable(inputs: Inputs, arithmetic: Arithmetic) -> Iterator[None]:
    """Around a call of a method that may read them."""
    token = current_reader.set(InputReader(inputs, arithmetic))
    try:
        yield
    finally:
        current_reader.reset(token)


class InputReader:
    """Gives rules their inputs, in the arithmetic that they run on."""

    def __init__(self, inputs: Inputs, arithmetic: Arithmetic) -> None:
        self._inputs = inputs
        self._arithmetic = arithmetic

    def tunable(self, tunable: Tunable) -> Any:
        name = self._inputs.name_of(tunable)
        values = self._inputs.values[name]
        if self._arithmetic.is_traced:
            loaded = [self._load(name, values.dtype, 0, item) for item in range(values.size)]
            values = array(loaded).reshape(values.shape)
        values = self._arithmetic.lift(values)
        if isinstance(values, np.ndarray):
            values.flags.writeable = False
        return values

    def entries(self, table: TaskTable, index: Any) -> Any:
        name = self._inputs.name_of(table)
        parts = _index_parts(index, table.shape)
        if not self._arithmetic.is_traced:
            return self._arithmetic.lift(self._inputs.contents(name)[tuple(parts)])

        # NumPy works out the shape, with each traced part standing for the places of its own entries.
        traced_parts = {axis: part for axis, part in enumerate(parts) if any(map(traced, np.ravel(part)))}
        shape = list(table.shape)
        for axis, part in traced_parts.items():
            shape[axis] = part.size
            parts[axis] = np.arange(part.size).reshape(part.shape)
        places = [np.asarray(np.broadcast_to(grid, shape)[tuple(parts)]) for grid in np.indices(shape, sparse=True)]
        strides = [math.prod(table.shape[axis + 1 :]) for axis in range(len(shape))]

        def entry(*place: int) -> Real:
            moved = sum(part.flat[place[axis]] * strides[axis] for axis, part in traced_parts.items())
            fixed = sum(place[axis] * strides[axis] for axis in range(len(shape)) if axis not in traced_parts)
            return self._load(name, table.dtype, moved, int(fixed))

        loaded = itertools.starmap(entry, zip(*[each.flat for each in places], strict=True))
        return self._arithmetic.lift(array(list(loaded)).reshape(places[0].shape))

    def _load(self, name: str, dtype: np.dtype[Any], index: Int, item: int) -> Real:
        value = load_at(current().interface.address(ARGUMENT), FLOAT64, index, self._inputs.starts[name] + item)
        if dtype.kind == "b":
            return value != 0
        return cast(value, INT if dtype.kind == "i" else FLOAT32 if dtype == np.float32 else FLOAT64)


def _index_parts(index: Any, shape: tuple[int, ...]) -> list[Any]:
    """For each axis, a slice or an array of ints that are in range. One with traced ints holds objects."""
    parts = list(index) if isinstance(index, tuple) else [index]
    rest = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
    del parts[rest : rest + 1]
    if len(parts) > len(shape):
        raise IndexError(f"a Table of the shape {shape} cannot take {len(parts)} indices")
    parts[rest:rest] = [slice(None)] * (len(shape) - len(parts))
    return [_in_range(part, count) for part, count in zip(parts, shape, strict=True)]


def _in_range(part: Any, count: int) -> Any:
    if isinstance(part, slice):
        if not is_known([part.start, part.stop, part.step]):
            raise TypeError("a slice of a Table cannot depend on the state. Write `table[i + np.arange(n)]`.")
        return part
    if part is None or part is Ellipsis or kind_of_all(part) != "i":
        raise TypeError(f"a Table takes slices and ints, as from `x.astype(int)`, and not {part!r}")
    if isinstance(part, int) and not -count <= part < count:  # Python's own ints never come from the state
        raise IndexError(f"index {part} is out of range for a Table's {count} entries")
    if is_known(part):
        part = known(part)
        return np.clip(np.where(part < 0, part + count, part), 0, count - 1)
    part = lower(part)
    return array([clip(select(x < 0, x + count, x), 0, count - 1) for x in part.flat]).reshape(part.shape)
