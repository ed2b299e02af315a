"""The part of an env's kernel that draws, keeps and applies each env's own parameters and noise.

Which parameters differ by env is compiled in. Their values, their ranges and when they are drawn are run-time inputs.
"""

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    FLOAT64,
    INT,
    Bool,
    Interface,
    Place,
    Real,
    Table,
    Vector,
    array,
    narrow,
    repeat,
    select,
    when,
)
from warpenvs.envs.randomization import NOISES, WHEN, all_parameters
from warpenvs.physics.smooth.kinematics import narrowed
from warpenvs.rng.generator import Generator
from warpenvs.rng.seeds import RANDOMIZATION
from warpenvs.task.built import BuiltTask

DRAW_WIDTH = 4  # the entries of `Draw.row`
_MOST_UNROLLED = 128  # entries that share a draw; more are drawn in a loop, and looked up where they are needed


def state_name(parameter: str) -> str:
    return f"parameter_{parameter}"


class PerEnvParameters:
    """With no names, this adds nothing to the kernel."""

    def __init__(self, interface: Interface, task: BuiltTask, names: tuple[str, ...]) -> None:
        self._io = interface
        self._task = task
        self._specs = {name: all_parameters(task)[name] for name in names}
        self._long = {
            name: interface.state_array(state_name(name), FLOAT64, spec.nominal.size)
            for name, spec in self._specs.items()
            if spec.shared and spec.nominal.size > _MOST_UNROLLED
        }
        self._values = {
            name: interface.state(state_name(name), FLOAT64, spec.nominal.size)
            for name, spec in self._specs.items()
            if name not in self._long
        }
        self._constants: Place[Vector] | None = None
        if names:
            # A stream of its own, so that turning randomisation on moves none of an episode's draws.
            self._rng = Generator(interface, "randomization_streams", RANDOMIZATION)
            self._constants = interface.state("constants", FLOAT32, task.system.constant_count(names))

    def _current(self) -> dict[str, Vector]:
        return {name: narrowed(self.values(name)) for name in self._specs if name not in NOISES}

    def values(self, name: str) -> Vector:
        """Empty if the parameter does not differ by env."""
        if name in self._long:
            return array([self._long[name].at(entry).get() for entry in range(len(self._long[name]))])
        return self._values[name].get() if name in self._values else array([])

    def task(self) -> BuiltTask:
        """The task with this env's parameters."""
        if self._constants is None or not self._current():
            return self._task
        system = self._task.system.with_parameters(self._current(), narrowed(self._constants.get()))
        return self._task.on(system.looking_up(self._long))

    def seed_on_request(self) -> Bool:
        """Returns which envs were seeded."""
        return self._rng.seed_on_request() if self._specs else False

    def update(self, seeded: Bool, resetting: Bool, selected: Bool) -> Bool:
        """Draw what is due, take what the launch gives, and derive the constants. Returns which envs changed."""
        if self._constants is None:
            return False
        io = self._io
        draws = self._io.lookup("draws", FLOAT64, DRAW_WIDTH)
        given = io.parameter("given_parameter", INT)  # 1 for the first name, and so on
        changed = seeded | resetting | (selected & (given > 0))
        with when(changed):
            for moment, due in (("build", seeded), ("reset", resetting)):
                for index, name in enumerate(self._specs):
                    low, high, drawn_at, adds = draws(index)
                    with when(due & (drawn_at == WHEN.index(moment))):
                        self._draw(name, low, high, adds != 0)
            for index, name in enumerate(self._specs, start=1):
                with when(selected & (given == index)):
                    self._take(name)
            self._constants.set(self._task.system.constants(self._current()))
        return changed

    def _draw(self, name: str, low: Real, high: Real, adds: Bool) -> None:
        nominal = self._specs[name].nominal.ravel()
        drawn = self._rng.uniform(low, high, 1 if self._specs[name].shared else nominal.size)
        if name not in self._long:
            self._values[name].set(np.where(adds, nominal + drawn, nominal * drawn))
            return
        for entry, value in Table(nominal.tolist(), least=FLOAT64).numbered():
            self._long[name].at(entry).set(select(adds, value + drawn[0], value * drawn[0]))

    def _take(self, name: str) -> None:
        size = self._specs[name].nominal.size
        if name not in self._long:
            self._values[name].set(self._io.read(state_name(name), FLOAT64, size))
            return
        given = self._io.read_array(state_name(name), FLOAT64, size)
        for entry in repeat(size):
            self._long[name].at(entry).set(given.at(entry).get())

    def noisy(self, name: str, values: Vector) -> Vector:
        """With normal noise of this env's deviation, if it has that parameter."""
        if name not in self._values:
            return values
        (deviation,) = self._values[name].get()
        return array(values) + narrow(deviation) * self._rng.noise(len(values))
