"""The engine of `differentiable=True`, which ties each launch into torch's autograd.

The state stays in the kernel's arrays. What stands for it in the graph is a *handle*: a tensor that takes no memory,
whose values mean nothing, and whose gradient is that of the state.
"""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from warpenvs.compiler import Batch, Call, Kernel
from warpenvs.compiler.runtime.tensors import Tensors, TorchBuffers, with_gradients
from warpenvs.envs.draws import Draws, is_never_drawn
from warpenvs.envs.kernel.backward import BackwardKernels, Record, variable_key
from warpenvs.envs.kernel.engine import Engine, Outputs
from warpenvs.envs.kernel.parameters import state_name
from warpenvs.task.inputs import ARGUMENT

Handle = torch.Tensor | None  # None while nothing before it has a gradient

_ADVICE = "This backward pass has reached a step that an earlier one freed. Call envs.unwrapped.detach() between them."


class _TablesOfLaunches(dict[str, Any]):
    """What the launches since the last change of a table have read."""


class DifferentiableEngine(Engine):
    buffers: TorchBuffers

    def __init__(self, *arguments: Any, max_gradient_norm: float | None, **fixed: Any) -> None:
        self._memory: Handle = None
        self._latest: Handle = None  # of the observation, which a masked reset or restore shows again
        self._parameters: Tensors = {}  # by their names as arguments
        self._tables_in_use: weakref.ref[_TablesOfLaunches] | None = None
        self._autoresets = bool(fixed["autoreset"])
        self._bound = max_gradient_norm
        self._backward_calls: dict[Kernel, Call] = {}
        super().__init__(*arguments, **fixed)

    @property
    def _kernels(self) -> BackwardKernels:
        assert self.program.backward is not None
        return self.program.backward

    def detach(self) -> None:
        self._memory = self._latest = None

    def close(self, for_good: bool) -> None:
        """Steps that were taken can still be differentiated."""
        self.detach()
        self._parameters = {}
        super().close(for_good)

    def step(self, actions: Any, outputs: Outputs) -> None:
        if not torch.is_grad_enabled() or not (_has_gradient(actions) or self._memory is not None or self._parameters):
            super().step(actions, outputs)
            self.detach()
            return
        kernels = self._kernels
        actions = self.buffers.tensor(actions) if _has_gradient(actions) else actions
        tape = self._tape(kernels.of_step)
        of_resets = self._tape(kernels.of_refresh) if self._parameters and self._autoresets else {}
        super().step(actions, outputs | tape | of_resets)
        written = {name: x for name, x in outputs.items() if name in ("observation", "final_observation", "reward")}
        outputs |= self._tie(kernels.step, tape, written, {"action": actions})
        if of_resets:
            outputs |= self._tie_refresh(of_resets, outputs)

    def reset(self, seed: Any, mask: Any, options: dict[str, float], outputs: Outputs) -> None:
        tape = self._tape(self._kernels.of_refresh) if self._parameters else {}
        super().reset(seed, mask, options, outputs | tape)
        self._cut(mask)
        self._show_latest(outputs)
        if tape:
            outputs |= self._tie_refresh(tape, outputs)

    def observe(self, outputs: Outputs) -> None:
        super().observe(outputs)
        self._show_latest(outputs)

    def set_state(self, qpos: Any, qvel: Any, mask: Any, tape: Outputs | None = None) -> None:
        tape = self._tape(self._kernels.of_refresh)
        super().set_state(qpos, qvel, mask, tape)
        self._overwrite("qpos", qpos, mask)
        self._overwrite("qvel", qvel, mask)
        self._tie_refresh(tape, {})

    def set_variable(self, name: str, values: Any, mask: Any) -> None:
        super().set_variable(name, values, mask)
        if _has_gradient(values):
            values = values.expand(self.num_envs, *self.task.variables[name].shape)
        self._overwrite(variable_key(name), values, mask)

    def set_parameter(self, name: str, values: Any, mask: Any, tape: Outputs | None = None) -> None:
        if _has_gradient(values) and not (name in self._kernels.parameters and is_never_drawn(self.draws[name])):
            raise ValueError(
                f"{name} is drawn or set by this env, so it has no gradient. "
                f"Make the env with randomize={{{name!r}: None}}, or pass a detached tensor."
            )
        tape = self._tape(self._kernels.of_refresh)
        super().set_parameter(name, values, mask, tape)
        self._link(name, values, mask)
        self._tie_refresh(tape, {})

    def set_draws(self, draws: dict[str, Draws]) -> None:
        super().set_draws(draws)
        for name in (name for name, each in draws.items() if not is_never_drawn(each)):
            self._link(name, None, None)

    def seed(self, seed: Any) -> None:
        super().seed(seed)
        self.detach()

    def note_restored(self, mask: Any) -> None:
        self._cut(mask)
        for name in self._kernels.parameters:
            self._link(name, None, mask)

    def set_table(self, name: str, values: Any) -> None:
        self._keep_tables()
        super().set_table(name, values)

    def send_input(self, name: str) -> None:
        self._keep_tables()
        super().send_input(name)

    def with_gradient(self, key: str, values: Any) -> Any:
        span = self._kernels.spans.get(key)
        if span is None or self._memory is None:
            return values
        return _valued(values, self._memory[:, span].reshape(values.shape))

    def _tape(self, record: Record) -> Tensors:
        return self.buffers.tape(record.layout, self.num_envs)

    def _handle(self, width: int) -> torch.Tensor:
        return self.buffers.handle((self.num_envs, width))

    def _tie(self, kernel: Kernel, tape: Tensors, written: Tensors, inputs: Mapping[str, Any]) -> Tensors:
        """Make what a launch has written, and the state that it has left, functions of what it began from."""
        inputs = {**inputs, "memory": self._memory, **self._parameters}
        widths = {name: x.shape[1] for name, x in inputs.items() if _has_gradient(x)}
        handles = {
            "memory": self._handle(self._kernels.memory_size),
            "latest": self._handle(self.program.observation_size),
        }
        backward = _BackwardLaunch(self, kernel, widths)
        tied = with_gradients(written | handles, inputs, tape, backward, _ADVICE)
        self._memory, self._latest = (x if x.requires_grad else None for x in map(tied.pop, handles))
        return tied

    def _tie_refresh(self, tape: Tensors, outputs: Outputs) -> Tensors:
        shown = outputs.get("observation")
        written = {} if shown is None else {"observation": shown.detach()}
        return self._tie(
            self._kernels.refresh, tape, written, {"observation": self._latest if shown is None else shown}
        )

    def _show_latest(self, outputs: Outputs) -> None:
        if self._latest is not None:
            outputs["observation"] = _valued(outputs["observation"], self._latest)

    def _cut(self, mask: Any) -> None:
        self._memory = self._overwritten(self._memory, None, mask)
        self._latest = self._overwritten(self._latest, None, mask)

    def _overwrite(self, key: str, values: Any, mask: Any) -> None:
        if key in self._kernels.spans:
            span = self._kernels.spans[key]
            self._memory = self._overwritten(self._memory, values, mask, span, self._kernels.memory_size)

    def _link(self, name: str, values: Any, mask: Any) -> None:
        key = state_name(name)
        values = values if _has_gradient(values) else None
        with torch.inference_mode(False), torch.enable_grad():  # the other envs stay linked, whatever the mode
            linked = self._overwritten(self._parameters.pop(key, None), values, mask)
        if linked is not None:
            self._parameters[key] = linked

    def _overwritten(self, old: Handle, new: Any, mask: Any, span: slice | None = None, width: int = 0) -> Handle:
        """A handle on `old`, but in the envs of the mask on `new`: in all of each row, or in a span of that width."""
        new = self.buffers.tensor(new).reshape(self.num_envs, -1) if _has_gradient(new) else None
        if (mask is None and span is None) or (old is None and new is None):
            return new
        chosen = ~self.buffers.zeros((1, 1), np.bool_) if mask is None else self.buffers.tensor(mask).clone()[:, None]
        entries = span or slice(None)

        def pull_back(_: Tensors, given: Tensors) -> Tensors:
            rest = given["handle"].clone()
            rest[:, entries].masked_fill_(chosen, 0.0)
            return {"old": rest, "new": torch.where(chosen, given["handle"][:, entries], 0.0)}

        width = width or next(x.shape[1] for x in (old, new) if x is not None)
        handle = with_gradients({"handle": self._handle(width)}, {"old": old, "new": new}, {}, pull_back)["handle"]
        return handle if handle.requires_grad else None

    def tables_in_use(self) -> Mapping[str, Any]:
        """They stay as they are now for as long as the caller holds them."""
        if self._tables_in_use is None or (tables := self._tables_in_use()) is None:
            tables = _TablesOfLaunches(self._tables)
            self._tables_in_use = weakref.ref(tables)
        return tables

    def _keep_tables(self) -> None:
        """Before one is changed in place."""
        if self._tables_in_use is not None and (tables := self._tables_in_use()) is not None:
            tables |= {name: tables[name].clone() for name in (ARGUMENT, "heights") if name in tables}
        self._tables_in_use = None


class _BackwardLaunch:
    """It holds nothing of the engine's state, so a graph does not keep a closed env's memory."""

    def __init__(self, engine: DifferentiableEngine, kernel: Kernel, widths: dict[str, int]) -> None:
        self._kernel = kernel
        self._widths = widths
        self._calls = engine._backward_calls
        self._tables = engine.tables_in_use()
        self._batch_arguments = engine.num_envs, engine.buffers, engine.threads
        self._bound = engine._bound

    def __call__(self, tape: Tensors, cotangents: Tensors) -> Tensors:
        kernel = self._kernel
        num_envs, buffers, _ = self._batch_arguments
        if kernel not in self._calls:
            self._calls[kernel] = Call(Batch(kernel, *self._batch_arguments))
        gradients = {name: buffers.rows(num_envs, width, np.float32) for name, width in self._widths.items()}
        shared = {**self._tables, "max_gradient_norm": self._bound}
        shared = {name: x for name, x in shared.items() if name in kernel.arguments}
        given = {name: buffers.readable(x) for name, x in cotangents.items()}
        self._calls[kernel](**tape, **given, **shared, **{f"by_{name}": x for name, x in gradients.items()})
        return gradients


def _has_gradient(values: Any) -> bool:
    return isinstance(values, torch.Tensor) and values.requires_grad and torch.is_grad_enabled()


def _valued(values: torch.Tensor, handle: torch.Tensor) -> torch.Tensor:
    """New values, with the gradient of a handle."""
    return with_gradients({"x": values}, {"x": handle}, {}, lambda _, given: given)["x"]
