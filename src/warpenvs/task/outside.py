"""Finds the state and the randomness that a rule keeps outside `sim`.

A rule runs only while it is traced. A filter that it updates would start afresh at every step, and a number that it
draws would be the same in every env and episode. So all that its code can reach is compared before and after.
"""

import dis
import functools
import gc
import inspect
import operator
import os
import pickle
import random
import sys
import time
import traceback
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpenvs.compiler.strict import Scalar

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_CLOCKS = (time.time, time.time_ns, time.monotonic, time.perf_counter, time.process_time)
_UNTRACED_METHODS = ("edit", "setup", "variables", "terrain", "action_space")
# A library may draw, or read a clock, unless it is known not to. Of Python's own modules, only these do.
_QUIET_LIBRARIES = ("numpy", "mujoco", "warpenvs")
_DRAWING_MODULES = ("random", "secrets", "uuid", "time", "os", "posix", "nt")
# Where methods, properties, decorators and partial functions keep what they call.
_WRAPPED = ("__self__", "__func__", "__wrapped__", "fget", "func", "args", "keywords")
_MISSING = object()

_DRAW_ADVICE = "so every env and episode would get one value. Draw from the rng of reset, apply_action or update."
_STATE_ADVICE = "Set constants in setup(), and declare what changes in variables()."


@functools.lru_cache(1024)
def _mentions(code: types.CodeType) -> list[list[str]]:
    """The global and enclosed names that it uses, each with its attributes, as ["np", "random", "rand"]."""
    chains: list[list[str]] = []
    in_chain = False
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_DEREF", "STORE_DEREF"):
            chains.append([instruction.argval])
            in_chain = True
        elif in_chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            chains[-1].append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            chains.append(["__import__"])
            in_chain = False
        elif instruction.opname != "EXTENDED_ARG":
            in_chain = False
    nested = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    chains += [chain for each in nested for chain in _mentions(each)]
    return [chain for chain in chains if chain[0] not in code.co_cellvars]


def enclosed(function: types.FunctionType) -> dict[str, Any]:
    """The values of the names that it takes from the functions around it."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def _members(instance: Any) -> dict[str, Any]:
    """With those of its classes, since an assignment hides them."""
    members: dict[str, Any] = {}
    for owner in (*type(instance).__mro__[::-1], instance):
        for name, member in getattr(owner, "__dict__", {}).items():
            if isinstance(member, types.MemberDescriptorType):
                member = getattr(instance, name, None)
            if not name.startswith("__"):
                members[name] = member
    return members


def _is_generator(value: Any) -> bool:
    if isinstance(value, random.SystemRandom):  # it has no state
        return False
    return isinstance(value, _GENERATORS) or ("torch" in sys.modules and type(value) is sys.modules["torch"].Generator)


def _stream_state(generator: Any) -> bytes:
    return pickle.dumps(generator) if isinstance(generator, _GENERATORS) else generator.get_state().numpy().tobytes()


def _is_same(before: Any, after: Any) -> bool:
    return before is after or (type(before) is type(after) and isinstance(before, _PLAIN) and bool(before == after))


def _is_constant(value: Any, depth: int = 4) -> bool:
    """Whether a cache could hold it."""
    if isinstance(value, Scalar) or _is_generator(value):
        return False
    parts: Iterable[Any]
    if isinstance(value, np.ndarray):
        parts = np.asarray(value).flat if value.dtype == object else ()
    elif isinstance(value, _COLLECTIONS):
        parts = value
    else:
        parts = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return not depth or callable(value) or all(_is_constant(part, depth - 1) for part in parts)


@dataclass
class _Watch:
    """Something that can change, and what it held before the rule ran."""

    label: Callable[[Any], str]  # of an entry, by its key
    read: Callable[[], dict[Any, Any]]
    may_cache: bool = False  # a constant may fill an entry that was missing or None
    may_change: bool = False  # to any constant, as a library's own affairs do
    is_stream: bool = False

    def __post_init__(self) -> None:
        self.before = self.read()

    def complaint(self) -> str | None:
        after = self.read()
        for key in self.before | after:
            old = self.before.get(key, _MISSING)
            new = after.get(key, _MISSING)
            was_empty = old is _MISSING or old is None
            may_differ = self.may_change or (self.may_cache and was_empty) or isinstance(old, functools.cached_property)
            if _is_same(old, new) or (may_differ and _is_constant(new)):
                continue
            if self.is_stream or _is_generator(new):
                return f"draws from {self.label(key)}, but runs only once, {_DRAW_ADVICE}"
            return f"sets {self.label(key)}, but runs only once. {_STATE_ADVICE}"
        return None


class _Reach:
    """The task's attributes, the names that its rules use, and all that those hold or call in turn."""

    def __init__(self, rules: Any) -> None:
        self.watches: list[_Watch] = []
        self.may_draw = False  # other than from a generator that is watched
        self._seen: dict[int, Any] = {id(rules): rules}
        self._packages = {base.__module__.partition(".")[0] for base in type(rules).__mro__} - {"builtins", "warpenvs"}
        self._todo: deque[tuple[str, Any]] = deque()

        own = _Watch("self.{}".format, lambda: _members(rules))
        self.watches.append(own)
        for name, member in own.before.items():
            if name not in _UNTRACED_METHODS:
                self._add(f"self.{name}", member)
        for base in type(rules).__mro__:  # for `super()`
            self._seen[id(base)] = base
            self._add_methods(base, _UNTRACED_METHODS)
        while self._todo:
            self._visit(*self._todo.popleft())

    def is_users(self, module: str | None) -> bool:
        """Whether the module is the task's or beside it, and not an installed library."""
        package = (module or "").partition(".")[0]
        if package in self._packages:
            return True
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        is_installed = "site-packages" in path or "dist-packages" in path
        return not (is_installed or package in sys.stdlib_module_names or package == "warpenvs")

    def _add(self, label: str, value: Any) -> None:
        if not isinstance(value, _PLAIN) and id(value) not in self._seen:
            self._seen[id(value)] = value
            self._todo.append((label, value))

    def _add_methods(self, owner: type, left_out: tuple[str, ...] = ()) -> None:
        for name, member in vars(owner).items():
            if inspect.isfunction(member) and name not in left_out:
                self._add(f"{owner.__name__}.{name}", member)

    def _follow(self, watch: _Watch) -> None:
        self.watches.append(watch)
        for key, value in watch.before.items():
            if not isinstance(value, _PLAIN):
                self._add(watch.label(key), value)

    def _visit(self, label: str, value: Any) -> None:
        def whole(key: Any) -> str:
            return label

        if _is_generator(value):
            self.watches.append(_Watch(whole, lambda: {0: _stream_state(value)}, is_stream=True))
        elif isinstance(value, np.ndarray):
            if value.flags.writeable:
                self.watches.append(_Watch(whole, lambda: {0: value.tobytes()}))
        elif isinstance(value, _COLLECTIONS):
            self._follow(_Watch(whole, lambda: dict(enumerate(value))))
        elif isinstance(value, dict):
            is_own = label.startswith("self.") and label.count(".") == 1
            self._follow(_Watch(whole, lambda: dict(value), may_cache=not is_own))
        elif isinstance(value, Iterator) and type(value).__module__ in ("builtins", "itertools"):
            self._follow(_Watch(whole, lambda: dict(enumerate(_position(value)))))
        elif isinstance(value, types.FunctionType) and self.is_users(value.__module__):
            self._visit_function(value)
        elif isinstance(value, type) and self.is_users(value.__module__):
            self._follow(_Watch(f"{value.__name__}.{{}}".format, lambda: _class_members(value), may_cache=True))
            for base in value.__mro__:
                self._add_methods(base)
        elif isinstance(value, types.ModuleType):  # handed on whole, so any of it may be used
            self.may_draw = True
        else:
            self._visit_object(label, value)

    def _visit_function(self, function: types.FunctionType) -> None:
        chains = _mentions(function.__code__)

        def named() -> dict[str, Any]:
            scope = function.__globals__ | enclosed(function)
            return dict(_resolved(scope, chain) for chain in chains)

        self._follow(_Watch(str, named, may_cache=True))
        self._follow(_Watch(f"{function.__name__}.{{}}".format, lambda: dict(vars(function)), may_cache=True))
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._add(f"a default argument of {function.__name__}", default)
        # A space's `sample` makes a generator of its own.
        self.may_draw |= ["__import__"] in chains or "sample" in function.__code__.co_names

    def _visit_object(self, label: str, value: Any) -> None:
        is_code = inspect.isroutine(value) or inspect.isclass(value)
        module = (is_code and getattr(value, "__module__", None)) or type(value).__module__
        self.may_draw |= self._may_draw(module)
        if self.is_users(type(value).__module__) or isinstance(value, types.SimpleNamespace):
            self._follow(_Watch(f"{label}.{{}}".format, lambda: _members(value), may_cache=True))
            self._add(label, type(value))
        elif is_code or isinstance(value, (property, functools.partial)):
            for name in _WRAPPED:
                if not isinstance(part := getattr(value, name, None), types.ModuleType):
                    self._add(label, part)
        elif self._may_draw(module):
            self._watch_library_object(label, value)

    def _may_draw(self, module: str) -> bool:
        package = module.partition(".")[0]
        if module.startswith("numpy.random") or package in _DRAWING_MODULES:
            return True
        return not (package in sys.stdlib_module_names or package in _QUIET_LIBRARIES or self.is_users(module))

    def _watch_library_object(self, label: str, value: Any) -> None:
        """Such as a controller, a space or a distribution. Only what it holds itself is looked at."""
        watch = _Watch(f"{label}.{{}}".format, lambda: dict(getattr(value, "__dict__", {})), may_change=True)
        self.watches.append(watch)
        for name, member in watch.before.items():
            if _is_generator(member):
                self._add(watch.label(name), member)


def _class_members(owner: type) -> dict[str, Any]:
    return {name: member for name, member in vars(owner).items() if not name.startswith("__")}


def _position(iterator: Iterator[Any]) -> list[Any]:
    """Python has no one way to ask how far an iterator has got."""
    return [repr(iterator), operator.length_hint(iterator), *gc.get_referents(iterator)]


def _resolved(scope: dict[str, Any], chain: list[str]) -> tuple[str, Any]:
    """A name and its value, followed through modules: only what a rule names of a module counts."""
    value = scope.get(chain[0])
    length = 1
    while isinstance(value, types.ModuleType) and length < len(chain):
        value = getattr(value, chain[length], None)
        length += 1
    return ".".join(chain[:length]), value


def _shared_streams() -> dict[str, Any]:
    streams = {"np.random": pickle.dumps(np.random.get_state(legacy=False)), "random": pickle.dumps(random.getstate())}
    if "torch" in sys.modules:
        streams["torch"] = _stream_state(sys.modules["torch"].default_generator)
    return streams


def _imports_under_way(frame: types.FrameType | None) -> int:
    return sum("importlib" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))


@contextmanager
def _noting_entropy(reach: _Reach, complaints: list[str]) -> Iterator[None]:
    """A new generator without a seed, or a clock, leaves nothing to compare. So its call is seen as it happens."""

    imports = _imports_under_way(inspect.currentframe())

    def note(frame: types.FrameType, event: str, called: Any) -> None:
        is_unseeded = event == "call" and frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is None
        if is_unseeded or (event == "c_call" and called is os.urandom):
            # Some modules seed a generator as they are imported.
            if _imports_under_way(frame) == imports:
                complaints.append(f"draws from a generator of its own, but runs only once, {_DRAW_ADVICE}")
        elif event == "c_call" and called in _CLOCKS and reach.is_users(frame.f_globals.get("__name__")):
            complaints.append("reads the clock, but runs only once. Use sim.time.")

    # A thread has one such hook, and a profiler that holds it could not be put back.
    if not reach.may_draw or sys.getprofile() is not None:
        yield
        return
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)


@contextmanager
def nothing_kept_outside(rules: Any, label: str) -> Iterator[None]:
    """Around a call of the rule with that label."""
    reach = _Reach(rules)
    # Other threads draw from the shared streams too, so these count only against rules that could have.
    if reach.may_draw:
        reach.watches.insert(0, _Watch(str, _shared_streams, is_stream=True))
    complaints: list[str] = []
    with _noting_entropy(reach, complaints):
        yield
    for complaint in (*[watch.complaint() for watch in reach.watches], *complaints):
        if complaint is not None:
            raise ValueError(f"{label} {complaint}")
