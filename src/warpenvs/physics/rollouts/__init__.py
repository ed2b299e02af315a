"""Many steps of many copies of a model in one launch, with gradients if the arrays are torch's."""

import math
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
import warp as wp

from warpenvs.cache import Cache
from warpenvs.checks import check_names, checked_count, convert
from warpenvs.compiler import FLOAT64, Batch, Call, Kernel
from warpenvs.compiler.runtime.buffers import Buffers, HostBuffers, checked, dtype_name, is_array, is_tensor, to_numpy
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.runtime.memory import require_memory
from warpenvs.physics.adjustable import Parameter, model_parameters
from warpenvs.physics.constraint.surfaces import precision
from warpenvs.physics.gradients import require_gradients
from warpenvs.physics.importer import fingerprint, import_model
from warpenvs.physics.importer.support import refuse
from warpenvs.physics.model import Model
from warpenvs.physics.rollouts.kernels import MOTION, RolloutKernels, cotangent_of, gradient_by

_calls = Cache(16, size_of=lambda _: 1)


@dataclass(frozen=True)
class Rollouts:
    """The state after each of the T steps of N rollouts. It unpacks as `qpos, qvel, act`.

    Attributes:
        qpos: The (N, T, nq) positions.
        qvel: The (N, T, nv) velocities.
        act: The (N, T, na) activations.
        sensordata: The (N, T, nsensordata) sensor values of the state that each step began from, or None unless they
            were asked for.
        contact_overflow: The (N,) bools that say whether contacts were dropped in any step.
    """

    qpos: Any
    qvel: Any
    act: Any
    sensordata: Any
    contact_overflow: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.qpos, self.qvel, self.act))


def rollout(
    model: mujoco.MjModel,
    qpos: Any,
    qvel: Any,
    ctrl: Any,
    *,
    act: Any = None,
    parameters: Mapping[str, Any] | None = None,
    substeps: int = 1,
    sensors: bool = False,
    device: Any = "auto",
    threads: int | None = None,
) -> Rollouts:
    """Step N copies of a model T times, in one launch. An array without the axis of N serves them all.

    If any array is a tensor, so are the results, and they have gradients by those that require one. If any array is
    float64, so are the results and the arithmetic, which takes about twice as long.

    Args:
        model: The MuJoCo model.
        qpos: The (N, nq) positions at the start.
        qvel: The (N, nv) velocities at the start.
        ctrl: The (N, T, nu) controls, each held for one step.
        act: The (N, na) activations at the start; by default, zeros.
        parameters: Values of parameters that an env can randomise, by name, such as (N, nbody) for "mass".
        substeps: The number of the model's timesteps in a step.
        sensors: Whether to return `sensordata`.
        device: Where to run. "auto" is the device of the tensors, or for NumPy a GPU if there is one.
        threads: The number of CPU threads; by default, the cores that this process may use.

    Returns:
        The state after each step, without the start.

    Raises:
        UnsupportedModel: For a feature that is not implemented, or that has no gradient when one is required.
    """
    if not isinstance(model, mujoco.MjModel):
        import_model(model)  # which words the error
    if not isinstance(parameters, Mapping | None):
        raise TypeError(f'parameters must be a dict, such as {{"mass": masses}}, got {type(parameters).__name__}')
    substeps = checked_count(substeps, "substeps", 1, 2**31 - 1)
    sensors = convert("sensors", sensors, bool)
    key = fingerprint(model)
    imported, known = cached_trace((rollout, key), lambda: _imported(model))
    inputs = _checked_inputs(imported, known, qpos, qvel, act, ctrl, parameters or {})
    is_precise = any(dtype_name(each.values) == "float64" for each in inputs.values())
    tensors = [each.values for each in inputs.values() if is_tensor(each.values)]
    has_gradients = any(each.requires_grad for each in tensors) and sys.modules["torch"].is_grad_enabled()
    if has_gradients:
        require_gradients(imported)
    if sensors:
        refuse([f"{sensor.label} {sensor.refusal}" for sensor in imported.sensors if sensor.refusal])
    real = FLOAT64 if is_precise else precision(imported)
    options = real, tuple(sorted(parameters or ())), sensors, substeps if has_gradients else None
    kernels = cached_trace((rollout, key, *options), lambda: RolloutKernels(imported, *options))

    launches = _Launches(imported, kernels, inputs, _buffers(tensors, device), threads)
    results = launches.run(np.float64 if is_precise else np.float32, substeps, has_gradients)
    return Rollouts(**{"sensordata": None} | results)


def _imported(source: mujoco.MjModel) -> tuple[Model, dict[str, Parameter]]:
    model = import_model(source)
    return model, {name: spec for name, spec in model_parameters(model).items() if name != "mesh"}


@dataclass(frozen=True)
class _Input:
    label: str
    values: Any
    shape: tuple[int, ...]  # of one rollout's

    @property
    def count(self) -> int:
        return len(self.values) if self.values.ndim > len(self.shape) else 1


def _checked_inputs(
    model: Model, known: dict[str, Parameter], qpos: Any, qvel: Any, act: Any, ctrl: Any, parameters: Mapping[str, Any]
) -> dict[str, _Input]:
    """By the kernels' names for them."""
    check_names("the model", "parameter", parameters, known, ValueError)
    ctrl = _array("ctrl", ctrl)
    if ctrl.ndim not in (2, 3):
        raise ValueError(f"ctrl must have the shape (N, T, {model.nu}) or (T, {model.nu}), got {tuple(ctrl.shape)}")
    inputs = {
        "start_qpos": _checked("qpos", qpos, (model.nq,)),
        "start_qvel": _checked("qvel", qvel, (model.nv,)),
        "start_act": _checked("act", np.zeros(model.na, np.float32) if act is None else act, (model.na,)),
        "ctrl": _checked(
            "ctrl", ctrl, (checked_count(ctrl.shape[-2], "ctrl's number of steps", 1, 2**31 - 1), model.nu)
        ),
    }
    for name, given in parameters.items():
        spec = known[name]
        inputs[name] = _checked(name, given, spec.nominal.shape)
        if isinstance(values := inputs[name].values, np.ndarray):
            spec.check(name, values)
            fixed = ~spec.can_change
            if not np.allclose(values.reshape(-1, len(fixed))[:, fixed], spec.nominal.ravel()[fixed]):
                raise ValueError(f"{name} can change only for {spec.only}; leave the others nominal")
    counts = {each.label: each.count for each in inputs.values() if each.count != 1}
    if len({*counts.values()}) > 1 or 0 in counts.values():
        raise ValueError(f"the arrays must have one positive number of rollouts, got {counts}")
    return inputs


def _array(label: str, values: Any) -> Any:
    if is_array(values):
        return to_numpy(values) if isinstance(values, wp.array) else values
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{label} must be an array: {error}") from None


def _checked(label: str, values: Any, shape: tuple[int, ...]) -> _Input:
    values = _array(label, values)
    batch = tuple(values.shape[:1]) if values.ndim > len(shape) else ()
    return _Input(label, checked(values, label, (*batch, *shape)), shape)


def _buffers(tensors: Sequence[Any], device: Any) -> Buffers:
    if not tensors:
        resolved = resolve_device(device)
        return HostBuffers(resolved) if resolved.is_cpu else Buffers(resolved)
    from warpenvs.compiler.runtime.tensors import TorchBuffers

    own = next((each.device for each in tensors if not each.is_cpu), "cpu")
    return TorchBuffers(resolve_device(own if device == "auto" else device))


class _Launches:
    """Of one call. It keeps no array, so that autograd can free them."""

    def __init__(
        self, model: Model, kernels: RolloutKernels, inputs: dict[str, _Input], buffers: Any, threads: int | None
    ) -> None:
        self._model = model
        self._kernels = kernels
        self._buffers = buffers
        self._threads = threads
        self._count = max(each.count for each in inputs.values())
        self._steps = inputs["ctrl"].shape[0]
        self._is_torch = any(is_tensor(each.values) for each in inputs.values())
        self._rows = {name: self._as_rows(each) for name, each in inputs.items()}

    def _as_rows(self, given: _Input) -> Any:
        shape = (given.count, math.prod(given.shape))
        if not self._is_torch:
            return self._buffers.readable(np.broadcast_to(given.values.reshape(shape), (self._count, shape[1])))
        values = self._buffers.tensor(given.values)
        values = values if dtype_name(values) == "float64" else values.float()
        return values.resolve_neg().reshape(shape).expand(self._count, -1)

    def _call(self, kernel: Kernel, **arrays: Any) -> None:
        buffers = self._buffers

        def prepare() -> Call:
            batch = Batch(kernel, self._count, buffers, self._threads)
            return Call(batch, **batch.copy_tables(self._model.assets.tables))

        key = kernel, self._count, self._is_torch, buffers.device.alias, self._threads, threading.get_ident()
        call = _calls.get_as(key, prepare)
        call(steps=self._steps, **{name: each for name, each in arrays.items() if name in kernel.arguments})

    def run(self, dtype: type, substeps: int, has_gradients: bool) -> dict[str, Any]:
        kernels = self._kernels
        buffers = self._buffers
        rows = self._rows
        self._rows = {}
        each = self._steps * (np.dtype(dtype).itemsize * sum(kernels.widths.values()) + kernels.tape.size)
        require_memory(self._count, lambda count: count * each, buffers.device)
        results = {name: buffers.empty((self._count, self._steps, x), dtype) for name, x in kernels.widths.items()}
        overflow = buffers.empty((self._count,), np.bool_)
        tape = buffers.tape(kernels.tape, self._count, self._steps) if has_gradients else {}
        written = {name: self._flat(x) for name, x in results.items() if kernels.widths[name]}
        self._call(kernels.forward, substeps=substeps, contact_overflow=overflow, **rows, **written, **tape)
        if has_gradients:
            results = self._with_gradients(results, rows, tape)
        results["contact_overflow"] = overflow
        return results if self._is_torch else {name: to_numpy(x) for name, x in results.items()}

    def _flat(self, steps: Any) -> Any:
        return steps.reshape((self._count, steps.shape[1] * steps.shape[2]))

    def _with_gradients(self, results: dict[str, Any], rows: dict[str, Any], tape: dict[str, Any]) -> dict[str, Any]:
        from warpenvs.compiler.runtime.tensors import with_gradients

        forms = {name: (tuple(x.shape), dtype_name(x)) for name, x in rows.items() if x.requires_grad}

        def pull_back(saved: dict[str, Any], cotangents: dict[str, Any]) -> dict[str, Any]:
            given = {cotangent_of(name): self._buffers.readable(self._flat(x)) for name, x in cotangents.items()}
            gradients = {name: self._buffers.empty(*form) for name, form in forms.items()}
            self._call(self._kernels.backward, **saved, **given, **{gradient_by(k): x for k, x in gradients.items()})
            return gradients

        values = {name: x.detach() for name, x in rows.items() if name.removeprefix("start_") not in (*MOTION, "ctrl")}
        return with_gradients(results, rows, values | tape, pull_back)
