"""The part of an env's kernel that draws, keeps and applies each env's own parameters and noise.

Which entries differ by env is compiled in. Their values, and how and when they are drawn, are run-time inputs.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    Bool,
    Interface,
    Place,
    Real,
    Table,
    Variable,
    Vector,
    array,
    cast,
    clip,
    constant,
    narrow,
    repeat,
    select,
    when,
)
from warpenvs.envs.draws import (
    DISTRIBUTIONS,
    MOST_DRAWS,
    WHEN,
    Draws,
    DrawStep,
    combined,
    require_free_of_builds,
    steps,
)
from warpenvs.envs.kernel.noise import StepNoise
from warpenvs.envs.randomization import NOISES, all_parameters
from warpenvs.geometry.spatial import narrowed
from warpenvs.rng.generator import Generator
from warpenvs.rng.seeds import RANDOMIZATION
from warpenvs.task.built import BuiltTask
from warpenvs.task.parameters import Settings

Entries = Mapping[str, tuple[int, ...]]  # of some parameters, by their flat indices

_STEP_WIDTH = 1 + len(fields(DrawStep))  # the parameter's place among the names comes first
_MOST_COPIED = 128  # entries of a parameter; more are looked up where they are needed


def state_name(parameter: str) -> str:
    return f"parameter_{parameter}"


@dataclass(frozen=True)
class OwnEntries:
    """Those that differ by env. All others are constants in the kernel, and nominal in its state."""

    drawn: Entries  # that `randomize` chose
    set_by_reset: Entries = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return sorted({*self.drawn, *self.set_by_reset})

    def of(self, name: str) -> list[int]:
        return sorted({*self.drawn.get(name, ()), *self.set_by_reset.get(name, ())})

    @property
    def drawn_count(self) -> int:
        return sum(map(len, self.drawn.values()))


@dataclass(frozen=True)
class OwnValues:
    """One env's parameters, each flat, and the constants that its system derives from them."""

    values: dict[str, Vector]
    constants: Vector

    @property
    def of_system(self) -> dict[str, Vector]:
        return {name: values for name, values in self.values.items() if name not in NOISES}


class NewEntries(Exception):
    """Ends a trace, which must be made again with these. Only running `reset` shows which entries it sets."""

    def __init__(self, own: OwnEntries) -> None:
        self.own = own


def draw_table(task: BuiltTask, own: OwnEntries, draws: Mapping[str, Draws]) -> NDArray[np.float64]:
    """The number of steps, then the steps. Its shape does not depend on the draws, so it can be replaced in place."""
    known = all_parameters(task)
    for name in draws:
        require_free_of_builds(task.name, name, known[name], draws[name], own.set_by_reset.get(name, ()))
    rows = [
        [own.names.index(name), *vars(step).values()]
        for moment in ("build", "reset")
        for name in sorted(draws)
        for step in steps(known[name], draws[name], moment)
    ]
    table = np.zeros((1 + MOST_DRAWS * own.drawn_count, _STEP_WIDTH))
    table[0, 0] = len(rows)
    table[1 : 1 + len(rows)] = np.reshape(rows, (-1, _STEP_WIDTH))
    return table


class PerEnvParameters:
    """With no entries, this adds nothing to the kernel."""

    def __init__(self, interface: Interface, task: BuiltTask, own: OwnEntries) -> None:
        self._io = interface
        self._task = task
        self._own = own
        known = all_parameters(task) if own.names else {}
        self._nominal = {name: known[name].nominal.ravel() for name in own.names}
        self._values = {
            name: interface.state_array(state_name(name), FLOAT64, len(x)) for name, x in self._nominal.items()
        }
        self._constants: Place[Vector] | None = None
        if own.drawn:
            # A stream of its own, so that turning randomisation on moves none of an episode's draws.
            self._rng = Generator(interface, "randomization_streams", RANDOMIZATION)
        if own.names:
            self._constants = interface.state("constants", FLOAT32, task.system.constant_count(own.names))
        deviations = {name: self._values[name].at(0).get for name in NOISES if name in self._values}
        self.noise = StepNoise(task, deviations, self._rng if own.drawn else None)

    def _current(self) -> dict[str, Vector]:
        """With constants for the entries that do not differ by env."""
        current = {name: array(nominal) for name, nominal in self._nominal.items() if name not in NOISES}
        for name, values in current.items():
            for entry in self._own.of(name):
                values[entry] = narrow(self._values[name].at(entry).get())
        return current

    def values(self, name: str) -> Vector:
        """Empty if the parameter does not differ by env."""
        return array([self._values[name].at(entry).get() for entry in range(len(self._nominal.get(name, ())))])

    def task(self) -> BuiltTask:
        """The task with this env's parameters."""
        if self._constants is None or not (current := self._current()):
            return self._task
        system = self._task.system.with_parameters(current, narrowed(self._constants.get()))
        return self._task.on(system.looking_up({name: x for name, x in self._values.items() if len(x) > _MOST_COPIED}))

    def own_values(self) -> OwnValues:
        noises = {name: self.values(name) for name in NOISES if name in self._values}
        return OwnValues(
            self._current() | noises, array([]) if self._constants is None else narrowed(self._constants.get())
        )

    def seed_on_request(self) -> Bool:
        """Returns which envs were seeded."""
        return self._rng.seed_on_request() if self._own.drawn else False

    def update(self, seeded: Bool, resetting: Bool, selected: Bool) -> Bool:
        """Draw what is due, take what the launch gives, and derive the constants. Returns which envs changed."""
        if self._constants is None:
            return False
        io = self._io
        given = io.parameter("given_parameter", INT)  # 1 for the first name, and so on
        io.alternatives({state_name(name): len(nominal) for name, nominal in self._nominal.items()})
        changed = seeded | resetting | (selected & (given > 0))
        with when(changed):
            with when(resetting):
                for name, entries in self._own.set_by_reset.items():
                    nominal = self._nominal_table(name)
                    for entry in Table(entries):
                        self._values[name].at(entry).set(nominal.at(entry))
            if self._own.drawn_count:
                self._draw(seeded, resetting)
            for index, name in enumerate(self._own.names, start=1):
                with when(selected & (given == index)):
                    self._take(name)
            self._constants.set(self._task.system.constants(self._current()))
        return changed

    def _nominal_table(self, name: str) -> Table[Real]:
        return Table(self._nominal[name].tolist(), least=FLOAT64)

    def _take(self, name: str) -> None:
        size = len(self._nominal[name])
        given = self._io.read_array(state_name(name), FLOAT64, size)
        is_own = Table(np.isin(np.arange(size), self._own.of(name)).tolist())
        for entry, nominal in self._nominal_table(name).numbered():
            self._values[name].at(entry).set(select(is_own.at(entry), given.at(entry).get(), nominal))

    def _draw(self, seeded: Bool, resetting: Bool) -> None:
        table = self._io.lookup("draws", FLOAT64, _STEP_WIDTH)
        drawn = Variable(constant(0.0, FLOAT64))
        for index in repeat(cast(table(0)[0], INT)):
            parameter, *numbers = table(1 + index)
            step = DrawStep(*numbers)
            with when((seeded & (step.when == WHEN.index("build"))) | (resetting & (step.when == WHEN.index("reset")))):
                with when(step.distribution != DISTRIBUTIONS.index("repeat")):
                    drawn.set(self._sample(step))
                for name in (name for name, entries in self._own.drawn.items() if entries):
                    with when(parameter == self._own.names.index(name)):
                        place = self._values[name][cast(step.entry, INT)]
                        start = select(step.restarts != 0, step.nominal, place.get())
                        place.set(array(combined(step.how, start, drawn.get())).item())

    def _sample(self, step: DrawStep) -> Real:
        drawn = Variable[Real](constant(0.0, FLOAT64))
        is_a = {name: step.distribution == number for number, name in enumerate(DISTRIBUTIONS)}
        with when(is_a["normal"]):
            drawn.set(self._rng.normal(step.first, step.second))
        with when(~is_a["normal"]):
            drawn.set(self._rng.uniform(step.first, step.second))
        with when(is_a["log_uniform"]):
            drawn.set(np.exp(drawn.get()))
        with when(is_a["integer"]):
            drawn.set(np.floor(drawn.get()))
        return clip(drawn.get(), step.low, step.high)

    def keep(self, settings: Settings) -> None:
        """Store what the task's `reset` has set."""
        known = self._own.set_by_reset
        found = {name: tuple(sorted({*known.get(name, ()), *settings.get(name, ())})) for name in {*known, *settings}}
        if found != known:
            raise NewEntries(replace(self._own, set_by_reset=dict(sorted(found.items()))))
        for name, entries in settings.items():
            for entry, value in entries.items():
                self._values[name].at(entry).set(value)
        if self._constants is not None and self._task.system.constant_count(settings):
            self._constants.set(self._task.system.constants(self._current()))
