"""A rule's own functions as the bodies of loops: once for each timestep, step or row, and until a test passes.

A kernel traces such a body once. What it changes in `sim` must therefore pass through memory to reach the next trip,
or the code after the loop.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    Matrix,
    Real,
    Scope,
    Table,
    Variable,
    Vector,
    array,
    constant,
    iterate,
    map_record,
    repeat,
    traced,
)
from warpenvs.compiler.strict import kind_of_all, objects
from warpenvs.compiler.trace.scalar import dtype_of, same
from warpenvs.task.arithmetic import Arithmetic
from warpenvs.task.outside import enclosed
from warpenvs.task.state import AppliedForces, PhysicalState
from warpenvs.task.system import MOTION, Controller
from warpenvs.task.values import one_bool, precise, unchanged

if TYPE_CHECKING:
    from warpenvs.task.sim import Sim

Saved = dict[str, Any]  # all that a rule can change, as `Sim._saved` gives it
Watch = Callable[[], AbstractContextManager[Any]]  # what a function of the task's runs inside
VARIABLE = "vars."  # starts the keys of the variables
_FIXED = (*MOTION, "eq_active", "_eq_relpose")  # a timestep's rule may not change these
_CARRIED = ("ctrl", "mocap_pos", "mocap_quat", VARIABLE)


class TimestepRule(Controller):
    """Runs a function of the timestep's number on a `sim` that is moved to each timestep's state."""

    def __init__(self, sim: Sim, rule: Callable[[Any], None], watch: Watch) -> None:
        self._sim = sim
        self._rule = rule
        self._watch = watch
        self._start = sim._saved()
        self._scope = Scope() if sim._arithmetic.is_traced else None
        self._carried = {name: values for name, values in self._start.items() if name.startswith(_CARRIED)}
        self._memory = {} if self._scope is None else {name: Variable(x) for name, x in self._carried.items()}
        self._last: Callable[[], Saved] = lambda: self._start

    def inputs(self, timestep: Int, state: PhysicalState) -> tuple[PhysicalState, AppliedForces]:
        sim = self._sim
        carried = self._carried | {name: memory.get() for name, memory in self._memory.items()}
        sim._restore(self._start | carried | {name: getattr(state, name) for name in MOTION})
        before = sim._saved()
        with self._watch(), sim._at_timestep(timestep), nothing_kept_by(self._rule, sim):
            if self._rule(sim._arithmetic.lift(timestep)) is not None:
                raise TypeError("a timestep's rule returns a value, which nothing uses. Assign it to sim.ctrl.")
        after = sim._saved()
        self._check(before, after)
        after |= {name: self._start[name] for name in MOTION}
        if self._scope is None:
            self._carried = {name: after[name] for name in carried}
            self._last = lambda: after
            return sim._physics()

        for name, memory in self._memory.items():
            memory.set(after[name])
            # What the rule leaves alone keeps the value from before the loop, which may be a constant.
            after[name] = map_record(_unless_same, after[name], before[name], self._start[name])
        self._last = _kept(after, self._scope)
        sim._restore({name: after[name] for name in carried})
        return sim._physics()

    def _check(self, before: Saved, after: Saved) -> None:
        for name in _FIXED:
            if not unchanged(before[name].ravel().tolist(), after[name].ravel().tolist()):
                what = f"sim.{name}" if name in MOTION else "an equality"
                raise ValueError(
                    f"a timestep's rule changes {what}. It may set ctrl, applied forces, mocap bodies and vars."
                )
        for name in before:
            if name.startswith(VARIABLE) and kind_of_all(after[name], before[name]) != kind_of_all(before[name]):
                raise ValueError(f"the variable {name.removeprefix(VARIABLE)} cannot hold more. Start it at 0.0.")

    def last_inputs(self) -> tuple[PhysicalState, AppliedForces]:
        self._sim._restore(self._last())
        return self._sim._physics()


def _unless_same(new: Any, old: Any, otherwise: Any) -> Any:
    return otherwise if same(new, old) else new


def _kept(record: Any, scope: Scope) -> Callable[[], Any]:
    """From inside a loop in that scope: a function for after it, which gives the record of each env's last trip."""

    def keep(value: Any) -> Any:
        if not traced(value) or scope.sees(value):
            return value
        with scope.ahead():
            memory = Variable(constant(0, dtype_of(value)))
        memory.set(value)
        return memory

    places = map_record(keep, record)
    return lambda: map_record(lambda x: x.get() if isinstance(x, Variable) else x, places)


def each_row(function: Callable[[Vector], Real], rows: Matrix, arithmetic: Arithmetic) -> Vector:
    """A number for each row."""
    if not arithmetic.is_traced:
        return np.array([function(row) for row in rows])
    if len(rows) == 1:
        return array([function(rows[0])])
    results = Array.blank(0.0, len(rows))
    for index, row in Table(list(rows)).numbered():
        results.at(index).set(function(row))
    return array([results.at(index).get() for index in range(len(rows))])


class _Plain:
    """As a `Variable`, outside a kernel."""

    def __init__(self, record: Any) -> None:
        self.set(record)

    def get(self) -> Any:
        return self._record

    def set(self, record: Any) -> None:
        self._record = record


class _Relay:
    """Takes the `MOTION` and the variables from one trip of a loop to the next."""

    def __init__(self, sim: Sim) -> None:
        self._sim = sim
        self._start = sim._saved()
        self._names = [name for name in self._start if name in MOTION or name.startswith(VARIABLE)]
        first = {name: self._start[name] for name in self._names}
        self._memory = Variable(precise(first)) if sim._arithmetic.is_traced else _Plain(first)

    def resume(self) -> None:
        """All else is as it was before the loop."""
        self._sim._restore(self._start | self._memory.get())

    def hand_on(self) -> None:
        saved = self._sim._saved()
        self._memory.set({name: saved[name] for name in self._names})


def step_ahead(sim: Sim, count: Int, after: Callable[[], Any]) -> None:
    is_traced = sim._arithmetic.is_traced
    relay = _Relay(sim)
    own = (Variable if is_traced else _Plain)((sim._warm_start, sim._steps, sim._overflow))

    def resume() -> None:
        relay.resume()
        sim._warm_start, sim._steps, sim._overflow = own.get()
        sim._solved = None
        sim._latest = {}

    for _ in repeat(count) if is_traced else range(count):
        resume()
        advance = sim._system.settle(*sim._physics(), sim._frame_skip, None)
        sim._take(advance)
        sim._steps = sim._steps + 1
        before = sim._contents(*sim._values)
        with nothing_kept_by(after, sim):
            returned = after()
        if returned is not None or not unchanged(before, sim._contents(*sim._values)):
            raise ValueError("the function of sim.step_ahead may change only sim.vars, and returns nothing")
        relay.hand_on()
        own.set((sim._warm_start, sim._steps, sim._overflow | advance.contact_overflow))
    resume()


def redraw(sim: Sim, draw: Callable[[], Any], accepts: Callable[[], Any], tries: int, undoes: bool) -> Bool:
    """Returns whether the last try passed."""
    start = sim._saved()
    relay = None if undoes else _Relay(sim)
    warm_start = sim._warm_start
    solved = sim._solved
    settings = sim._start.parameters

    def attempt() -> Bool:
        nonlocal solved
        if relay is None:
            sim._restore(start)
        else:
            relay.resume()
        if sim._start.parameters is not settings:
            sim._take_settings(settings)
        sim._warm_start = warm_start
        sim._solved = None  # so that contacts are those of the drawn state
        sim._latest = {}
        with nothing_kept_by(draw, sim):
            if draw() is not None:
                raise TypeError("the draw of sim.redraw_until returns a value, which nothing uses. Assign it to sim.")
        if relay is not None:
            relay.hand_on()
        with nothing_kept_by(accepts, sim):
            passed = accepts()
        passed = one_bool("the test of sim.redraw_until", passed, sim._arithmetic)
        if sim._warm_start is not warm_start:  # it has settled, which ends the earlier forces
            solved = None
        return passed

    if sim._arithmetic.is_traced:
        scope = Scope()
        for _, keep_going in iterate(tries):
            passed = attempt()
            last = _kept((sim._saved(), array(sim._warm_start), sim._start.parameters, passed), scope)
            keep_going(np.logical_not(passed))
        saved, kept_warm_start, kept_settings, passed = last()
        if sim._warm_start is not warm_start:
            sim._warm_start = kept_warm_start
        if sim._start.parameters is not settings:
            sim._take_settings(kept_settings)
    else:
        passed = any(attempt() for _ in range(tries))
        saved = sim._saved()
    sim._restore(saved)
    sim._solved = solved
    sim._latest = {}
    return passed


@contextmanager
def nothing_kept_by(function: Callable[..., Any], sim: Sim) -> Iterator[None]:
    """Around the one call of a loop's body. A change to a local of the rule around it would reach no second trip."""
    if not sim._arithmetic.is_traced:
        yield
        return
    before = _held_by(function, sim, set())
    yield
    for name, contents in _held_by(function, sim, set()).items():
        old = before.get(name, [])
        if len(old) != len(contents) or not all(map(_is_kept, old, contents)):
            raise ValueError(
                f"{getattr(function, '__name__', 'a function')} changes {name.partition(' ')[0]}, which is not its "
                "own, but runs only once for the whole loop. Keep what must outlast a trip in sim.vars."
            )


def _is_kept(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) is bytes and old == new)


def _held_by(function: Any, sim: Sim, seen: set[int]) -> dict[str, list[Any]]:
    """What a function's enclosed names and given arguments hold, and those of the functions among them."""
    if id(function) in seen:
        return {}
    seen.add(id(function))
    held: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        held = {"func": function.func, "arguments": function.args, **function.keywords}
    elif inspect.isfunction(function):
        held = enclosed(function)
    found = {}
    for name, value in held.items():
        found[f"{name} {id(function)}"] = _contents(value, sim)
        found |= _held_by(value, sim, seen) if callable(value) else {}
    return found


def _contents(value: Any, sim: Sim, depth: int = 3) -> list[Any]:
    """Objects that stay the same ones for as long as the value is not changed."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        is_live = any(np.may_share_memory(objects(value), objects(own)) for own in sim._values.values())
        return [value] if is_live else [value, *objects(value).flat]
    if isinstance(value, np.ndarray):
        return [value, value.tobytes()]
    if depth and isinstance(value, (list, tuple, dict)):
        parts = value.values() if isinstance(value, dict) else value
        return [value, *(x for part in parts for x in _contents(part, sim, depth - 1))]
    return [value]
