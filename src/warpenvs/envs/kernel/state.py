"""Loading and storing an `EnvState` in a kernel. The arrays' names, widths and types are those of snapshots."""

import itertools
from dataclasses import fields, replace
from typing import Any

import numpy as np

from warpenvs.compiler import FLOAT32, FLOAT64, INT, Interface, Real, Vector, array, cast, map_record
from warpenvs.geometry.spatial import narrowed
from warpenvs.physics.switching import RELPOSE_SIZE
from warpenvs.task.built import BuiltTask
from warpenvs.task.state import EnvState, EpisodeStatus, PhysicalState

_MOTION = {"qpos": FLOAT64, "qvel": FLOAT64, "warm_start": FLOAT32}
SWITCHES = ("eq_active", "eq_relpose")  # stored only by a task that switches an equality
_PHYSICAL = [field.name for field in fields(PhysicalState)]


class StateStore:
    """What the task does not store starts each step as it starts an episode."""

    def __init__(self, interface: Interface, task: BuiltTask) -> None:
        self._task = task
        initial = self._packed(task.initial)
        self._places = {name: interface.state(name, _MOTION.get(name, FLOAT64), len(x)) for name, x in initial.items()}
        self._episode = interface.state("episode", INT, len(fields(EpisodeStatus)))

    def _packed(self, state: EnvState) -> dict[str, Vector]:
        """The vectors that are stored, but for the episode's."""
        values = [x for value in state.vars.values() for x in array(value).flat]
        vectors = vars(state.physics) | {"previous": values, "variables": [state.steps, *values]}
        switches = SWITCHES if self._task.system.switched else ()
        return {name: array(vectors[name]) for name in (*_MOTION, *self._task.conventions.stored, *switches)}

    def array(self, name: str) -> Vector:
        """Empty if it is not stored."""
        return self._places[name].get() if name in self._places else array([])

    def load(self) -> EnvState:
        loaded = {name: place.get() for name, place in self._places.items()}
        if self._task.system.switched:
            loaded |= self._switches(loaded["eq_active"] != 0, loaded["eq_relpose"])
        physics = replace(self._task.system.initial, **{name: loaded[name] for name in _PHYSICAL if name in loaded})
        physics = replace(physics, act=narrowed(physics.act), ctrl=narrowed(physics.ctrl))
        episode = self.load_episode()
        steps, *values = loaded["variables"] if "variables" in loaded else (episode.steps, *loaded["previous"])
        return EnvState(physics, self._variables(values), cast(steps, INT), episode)

    def _switches(self, eq_active: Vector, eq_relpose: Vector) -> dict[str, Vector]:
        """With constants for the equalities that no rule switches."""
        system = self._task.system
        active = array(system.initial.eq_active)
        relposes = array(system.initial.eq_relpose).reshape(-1, RELPOSE_SIZE)
        for index in system.switched:
            active[index] = eq_active[index]
            relposes[index] = eq_relpose.reshape(-1, RELPOSE_SIZE)[index]
        return {"eq_active": active, "eq_relpose": relposes.ravel()}

    def _variables(self, values: list[Real]) -> dict[str, Any]:
        stored = iter(values)
        variables = {}
        for name, first in self._task.variables.items():
            items = [_typed(x, first.dtype) for x in itertools.islice(stored, first.size)]
            variables[name] = array(items).reshape(first.shape)
        return variables

    def save(self, state: EnvState) -> None:
        """All but the episode."""
        for name, values in self._packed(state).items():
            self._save(name, values)

    def save_variables(self, state: EnvState) -> None:
        for name, values in self._packed(state).items():
            if name not in _PHYSICAL:
                self._save(name, values)

    def save_motion(self, qpos: Vector, qvel: Vector) -> None:
        """The solver then starts afresh."""
        self._save("qpos", qpos)
        self._save("qvel", qvel)
        self._save("warm_start", array(self._task.system.initial.warm_start))

    def _save(self, name: str, values: Vector) -> None:
        if name not in _PHYSICAL:
            values = map_record(lambda x: cast(x, FLOAT64), values)  # which holds every int exactly
        self._places[name].set(values)

    def load_episode(self) -> EpisodeStatus:
        steps, *flags = self._episode.get()
        return EpisodeStatus(steps, *[flag != 0 for flag in flags])

    def save_episode(self, episode: EpisodeStatus) -> None:
        self._episode.set(array(list(vars(episode).values())))


def variable_rows(task: BuiltTask, name: str) -> tuple[str, slice]:
    """The array that holds a variable, and its rows there."""
    has_steps = "variables" in task.conventions.stored
    start = has_steps + sum(first.size for other, first in task.variables.items() if other < name)
    return "variables" if has_steps else "previous", slice(start, start + task.variables[name].size)


def _typed(value: Real, dtype: np.dtype[Any]) -> Any:
    """A variable, from the float64 that it is stored as."""
    if dtype.kind == "b":
        return value != 0
    if dtype.kind == "i":
        return cast(value, INT)
    return cast(value, FLOAT64 if dtype.itemsize >= 8 else FLOAT32)
