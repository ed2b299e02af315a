"""The kernels of a rollout. Each loops over the steps, and the backward one takes each step's start from a tape."""

from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

import numpy as np

from warpenvs.compiler import (
    FLOAT64,
    INT,
    Bool,
    DType,
    Int,
    Interface,
    Kernel,
    Tape,
    TapeLayout,
    Variable,
    Vector,
    array,
    map_record,
    repeat,
    vjp,
    when,
    zeros,
)
from warpenvs.compiler.trace.storage import leaves
from warpenvs.geometry.spatial import join, narrowed
from warpenvs.physics.adjustable import model_parameters
from warpenvs.physics.derived.data import Derived
from warpenvs.physics.derived.sensors import Sensors
from warpenvs.physics.forward import State
from warpenvs.physics.model import Model
from warpenvs.physics.parameters import inverse_weights, moves_inverse_weights, with_parameters
from warpenvs.physics.travel import far_coordinates, far_step

Arrays = dict[str, Vector]

MOTION = ("qpos", "qvel", "act")


def cotangent_of(name: str) -> str:
    """The backward kernel's name for what it is given of an output."""
    return f"{name}_cotangent"


def gradient_by(name: str) -> str:
    """Likewise for what it gives of an input."""
    return f"{name}_gradient"


class RolloutKernels:
    """They take the `MOTION` as "start_qpos" and so on, "ctrl", and the parameters. Steps lie end to end in a row."""

    def __init__(
        self, model: Model, real: DType, parameters: Collection[str], has_sensors: bool, substeps: int | None
    ) -> None:
        """With `substeps` there is a `backward` too. Without, they are an argument."""
        self._model = model
        self._real = real
        self._parameters = {name: spec for name, spec in model_parameters(model).items() if name in parameters}
        self._has_sensors = has_sensors
        self._substeps = substeps
        self.widths = {"qpos": model.nq, "qvel": model.nv, "act": model.na}  # of the outputs, for each step
        if has_sensors:
            self.widths["sensordata"] = sum(sensor.size for sensor in model.sensors)
        self.tape = TapeLayout("tape")
        self.forward = Kernel("the model's rollouts", self._trace_forward, real)
        if substeps is not None:
            self.backward = Kernel("the gradients of the model's rollouts", self._trace_backward, real)

    def _read_parameters(self, interface: Interface) -> Arrays:
        """With constants for the entries that cannot change."""
        return {
            name: np.where(spec.can_change, interface.read(name, self._real, spec.nominal.size), spec.nominal.ravel())
            for name, spec in self._parameters.items()
        }

    def _weights(self, values: Arrays) -> Vector:
        if not moves_inverse_weights(self._model, values):
            return zeros(0)
        return inverse_weights(with_parameters(self._model, values))

    def _step(
        self, start: State, ctrl: Vector, values: Arrays, weights: Vector, substeps: Int
    ) -> tuple[Arrays, Vector, Bool]:
        """The outputs, the next warm start, and whether contacts overflowed."""
        model = with_parameters(self._model, values, weights if len(weights) else None) if values else self._model
        after, overflow = far_step(model, start, ctrl, substeps)
        outputs = {name: getattr(after, name) for name in MOTION}
        if self._has_sensors:
            sensors = Sensors(Derived(model, start.qpos, start.qvel, ctrl, None, start.act))
            outputs["sensordata"] = join(*map(sensors.read, range(len(model.sensors)))) + 0.0
        return outputs, after.warm_start, overflow

    def _trace_forward(self, interface: Interface) -> None:
        model = self._model
        values = self._read_parameters(interface)
        weights = self._weights(values)
        given = {name: interface.read(f"start_{name}", FLOAT64, self.widths[name]) for name in MOTION}
        first = {name: narrowed(each) for name, each in given.items()}
        first["qpos"][far_coordinates(model)] = given["qpos"][far_coordinates(model)]
        motion = Variable(first)
        warm_start = Variable(zeros(model.nv))
        overflow = Variable[Bool](False)
        substeps = self._substeps or interface.parameter("substeps", INT)
        for step in repeat(interface.parameter("steps", INT)):
            start = motion.get()
            ctrl = interface.read("ctrl", self._real, model.nu, at=step)
            tape = Tape(self.tape) if self._substeps else None
            if tape is not None:
                self._start = tape.put((start, ctrl))
            with nullcontext() if tape is None else tape.recording():
                state = State(warm_start=warm_start.get(), **start)
                outputs, solved, overflowed = self._step(state, ctrl, values, weights, substeps)
            if tape is not None:
                tape.write(interface, step)
            for name, each in outputs.items():
                interface.write(name, each, at=step)
            motion.set({name: outputs[name] for name in MOTION})
            warm_start.set(solved)
            overflow.set(overflow.get() | overflowed)
        interface.write("contact_overflow", overflow.get())

    def _trace_backward(self, interface: Interface) -> None:
        model = self._model
        values = self._read_parameters(interface)
        weights, pull_weights_back = vjp(self._weights, values)
        of_motion = Variable({name: zeros(self.widths[name]) for name in MOTION})
        of_model = Variable(map_record(lambda _: 0.0, (values, weights)))
        steps = interface.parameter("steps", INT)

        def outputs(inputs: tuple[Arrays, Vector, Arrays, Vector]) -> Arrays:
            return self._step(State(warm_start=zeros(model.nv), **inputs[0]), *inputs[1:], self._substeps)[0]

        for back in repeat(steps):
            step = steps - 1 - back
            given = {x: interface.read(cotangent_of(x), self._real, width, at=step) for x, width in self.widths.items()}
            of_motion.add({name: given[name] for name in MOTION})
            given |= of_motion.get()
            of_ctrl = Variable(zeros(model.nu))
            # So that a loss which leaves out a rollout that has diverged gets no NaN from it.
            with when(_is_any(given)):
                tape = Tape(self.tape)
                tape.read(interface, step)
                start, ctrl = tape.get(self._start)
                with tape.playing():
                    _, pull_back = vjp(outputs, (start, ctrl, values, weights))
                by_start, by_ctrl, *by_model = pull_back(given)
                of_motion.set(by_start)
                of_ctrl.set(by_ctrl)
                of_model.add(tuple(by_model))
            interface.write(gradient_by("ctrl"), of_ctrl.get(), at=step)

        by_values, by_weights = of_model.get()
        total = Variable(by_values)
        with when(_is_any(by_weights)):
            total.add(pull_weights_back(by_weights))
        gradients = total.get() | {f"start_{name}": each for name, each in of_motion.get().items()}
        for name, each in gradients.items():
            interface.write(gradient_by(name), each)


def _is_any(cotangents: Any) -> Bool:
    return np.any(array(leaves(cotangents)) != 0)
