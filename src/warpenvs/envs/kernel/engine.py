"""A task's kernel with the state of a batch: what the vector env and the single env both drive."""

import math
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError, ResetNeeded
from numpy.typing import NDArray

from warpenvs.compiler import Batch, Call
from warpenvs.compiler.runtime.buffers import Buffers, checked, to_numpy
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.trace.addressed import MOST_ENTRIES
from warpenvs.envs.draws import Draws, covered
from warpenvs.envs.kernel.overwriting import overwrite, overwrite_envs
from warpenvs.envs.kernel.parameters import draw_table, state_name
from warpenvs.envs.kernel.program import FLAG_COUNT, RESET, SET_STATE, STEP, Program, option_argument
from warpenvs.envs.kernel.state import variable_rows
from warpenvs.envs.randomization import parameter
from warpenvs.rng.seeds import fresh_seeds, seed_arguments
from warpenvs.task.built import BuiltTask
from warpenvs.task.divergence import report
from warpenvs.task.inputs import ARGUMENT

Outputs = dict[str, Any]  # arrays on the device, by the kernel's names for them


def traced(task: BuiltTask, draws: Mapping[str, Draws], gradients: tuple[str, ...] | None = None) -> Program:
    drawn = tuple((name, covered(parameter(task, name), draws[name])) for name in sorted(draws))
    identity = task.identity()
    build = partial(Program, task, drawn, gradients)
    return build() if identity is None else cached_trace((identity, gradients, *drawn), build)


class Engine:
    """Every method checks all its input before it launches, so an error leaves the state as it was."""

    def __init__(
        self,
        task: BuiltTask,
        program: Program,
        num_envs: int,
        buffers: Buffers,
        threads: int | None,
        draws: dict[str, Draws],
        seed: int | None = None,
        rebuild: int = 0,
        **fixed: int,
    ) -> None:
        """`program` is `traced` with these `draws`. `fixed` are `autoreset` and `max_episode_steps`."""
        self.task = task
        self.num_envs = num_envs
        self.buffers = buffers
        self.threads = threads
        self.draws = dict(sorted(draws.items()))
        self.rebuild = rebuild
        self.program = program
        self.action_space = task.action_space
        self.observation_space = task.conventions.observation_space(self.program.observation_size)
        if num_envs * program.measured_size > MOST_ENTRIES:
            most = MOST_ENTRIES // program.measured_size
            raise ValueError(f"the delays and histories of {task.name} fit at most {most} envs, got {num_envs}")
        # Of two steps, since a caller holds the last one's while the next is made.
        outputs = 2 * 8 * (self.program.observation_size + self.program.info_rows + 1)
        self._batch: Batch | None = Batch(self.program.kernel, num_envs, buffers, threads, outputs)
        seeding = self._seeding(fresh_seeds(num_envs) if seed is None else seed)
        self._draw_table = buffers.from_host(draw_table(task, program.own, draws)) if program.own.drawn_count else None
        self._tables = self._batch.copy_tables(task.system.tables())
        if ARGUMENT in program.kernel.arguments:
            self._tables[ARGUMENT] = buffers.zeros((task.inputs.size,), np.float64)
        options = _option_arguments(dict(task.conventions.reset_options))
        self._divergence = buffers.zeros((num_envs,), np.int32)  # the kernel writes only those of envs that diverge
        self._reported: set[str] = set()
        self._call: Call | None = Call(self._batch, **self._own_arrays(), **fixed, **options)
        self.ready = False  # to step: it has been reset, and is not closed
        self.closed = False

        def for_all(row: Any) -> Any:
            return buffers.upload(np.broadcast_to(row.ravel(), (num_envs, row.size)))

        for name in task.inputs.starts:
            self.send_input(name)
        for name, first in task.variables.items():
            self.set_variable(name, first, None)
        for name in program.own.names:
            self.set_parameter(name, for_all(parameter(task, name).nominal), None)
        self._call(
            command=SET_STATE, qpos=for_all(task.system.initial.qpos), qvel=for_all(task.system.initial.qvel), **seeding
        )
        # Later launches may come on any stream.
        buffers.synchronize()

    @property
    def batch(self) -> Batch:
        self._launcher()
        assert self._batch is not None
        return self._batch

    @property
    def state(self) -> dict[str, Any]:
        return self.batch.state

    def _own_arrays(self) -> dict[str, Any]:
        """Every launch takes these."""
        return {"draws": self._draw_table, "divergence": self._divergence, **self._tables}

    def _seeding(self, seed: Any) -> dict[str, Any]:
        return {} if seed is None else {"spawn_key": self.rebuild, **seed_arguments(seed, self.num_envs, self.buffers)}

    def seed(self, seed: Any) -> None:
        """Restart the streams, and draw the parameters that are drawn once per build."""
        self._launcher()(**self._seeding(seed))

    def set_draws(self, draws: dict[str, Draws]) -> None:
        if self._draw_table is not None:
            self.buffers.assign(self._draw_table, draw_table(self.task, self.program.own, self.draws | draws))
        self.draws.update(draws)

    def set_table(self, name: str, values: Any) -> None:
        """In place, so that captured steps see the change."""
        if name in self._tables:
            self.buffers.assign(self._tables[name], values)

    def send_input(self, name: str) -> None:
        """Copy a tunable or a table of the task to the device. In place, so that captured steps see the change."""
        self._launcher()
        if ARGUMENT in self._tables:  # or no rule reads any
            values = self.task.inputs.contents(name)
            start = self.task.inputs.starts[name]
            overwrite(self.buffers, self._tables[ARGUMENT][start : start + math.prod(values.shape)], values.reshape(-1))

    def variable(self, name: str) -> Any:
        """A view of its rows of the state."""
        array, rows = variable_rows(self.task, name)
        return self.state[array][rows]

    def set_variable(self, name: str, values: Any, mask: Any) -> None:
        """The values and the mask are checked."""
        if self.task.variables[name].size:
            overwrite_envs(self.buffers, self.variable(name), self.num_envs, values, mask)

    def set_parameter(self, name: str, values: Any, mask: Any, tape: Outputs | None = None) -> None:
        """The values are checked, and the mask is on the device."""
        values = self.buffers.readable(values)
        if values.ndim > 2:  # a kernel takes one stride for all of an env's items
            values = self.buffers.contiguous(values).reshape((self.num_envs, -1))
        given = {"given_parameter": 1 + self.program.own.names.index(name), state_name(name): values}
        self._launcher()(mask=mask, **given, **(tape or {}))

    def observe(self, outputs: Outputs) -> None:
        """Write the latest observation again."""
        self._launcher()(**outputs)

    def require_reset(self, action: str) -> None:
        self._launcher(action)

    def close(self, for_good: bool) -> None:
        """Only `for_good` frees the state. Otherwise, clearing `closed` opens it again."""
        self.ready = False
        self.closed = True
        if for_good:
            self._batch = self._call = self._divergence = None

    def _launcher(self, needs_reset: str | None = None) -> Call:
        if self._call is None or self.closed:
            raise ClosedEnvironmentError("this env is closed; make a new one")
        if needs_reset and not self.ready:
            raise ResetNeeded(f"call reset() on all envs before {needs_reset}")
        return self._call

    def output_shapes(self, observation: Any, real: Any, step: bool, final: bool) -> dict[str, tuple[Any, Any]]:
        """The shape and dtype of each output of a reset or a step. `final` adds those of same-step autoreset."""
        count = self.num_envs
        size = self.program.observation_size
        keys = self.program.info_rows
        shapes: dict[str, tuple[Any, Any]] = {
            "observation": ((count, size), observation),
            "flags": ((FLAG_COUNT, count), np.bool_),
        }
        if self.program.info_keys:
            shapes["info"] = ((keys, count), real)
        if final:
            shapes |= {f"final_{name}": shapes[name] for name in ("observation", "info") if name in shapes}
        if step:
            shapes |= {
                "reward": ((count,), real),
                "terminated": ((count,), np.bool_),
                "truncated": ((count,), np.bool_),
            }
        return shapes

    def checked_actions(self, actions: Any, batch: tuple[int, ...]) -> Any:
        """The actions as an array with the leading shape `batch`. Only NumPy values are range-checked."""
        self._launcher("step()")
        space = self.action_space
        name = "actions" if batch else "the action"
        if not isinstance(space, spaces.Discrete):
            return checked(actions, name, batch + space.shape)
        actions = checked(actions, name, batch, "iub")
        if isinstance(actions, np.ndarray) and not _all_below(actions, int(space.n)):
            wrong = actions[(actions < 0) | (actions >= space.n)][0]
            raise ValueError(f"{name} must be from 0 to {space.n - 1}, got {wrong}")
        return actions

    def step(self, actions: Any, outputs: Outputs) -> None:
        """The actions come from `checked_actions`."""
        self._launcher()(command=STEP, action=self.buffers.readable(actions), **outputs)

    def prepared_step(self, actions: Any, outputs: Outputs) -> Call:
        """A step between fixed arrays, with neither autoreset nor a time limit, for `Call.again`."""
        return Call(self.batch, command=STEP, action=actions, **self._own_arrays(), **outputs)

    def divergences(self) -> tuple[str | None, ...]:
        """For each env, what was not finite when it last diverged. This reads from the device."""
        self._launcher()
        causes = [None, *self.program.divergence_causes]
        return tuple(causes[number] for number in to_numpy(self._divergence))

    def warn_of_divergences(self, among: NDArray[np.bool_] | None) -> None:
        """Of each cause once. `among` are the envs that have just diverged, or None for a single env."""
        envs = np.zeros(1, int) if among is None else np.flatnonzero(among)
        numbers, firsts = np.unique(to_numpy(self._divergence)[envs], return_index=True)
        for number, env in zip(numbers, envs[firsts], strict=True):
            # One that was restored after it diverged has no cause.
            if number and (cause := self.program.divergence_causes[number - 1]) not in self._reported:
                self._reported.add(cause)
                warnings.warn(report(self.task.name, cause, None if among is None else env), RuntimeWarning, 4)

    def reset(self, seed: Any, mask: Any, options: dict[str, float], outputs: Outputs) -> None:
        """Reset the envs in the mask, which comes from `checked_mask`, or all if it is None."""
        if isinstance(mask, np.ndarray) and not mask.any():
            raise ValueError("options['reset_mask'] must have at least one True value")
        partial = mask is not None and not (isinstance(mask, np.ndarray) and mask.all())
        call = self._launcher("a masked reset" if partial else None)
        seeding = self._seeding(seed)
        mask = self.buffers.readable(mask) if partial else None
        call(command=RESET, mask=mask, **seeding, **_option_arguments(options), **outputs)
        self.ready = True

    def set_state(self, qpos: Any, qvel: Any, mask: Any, tape: Outputs | None = None) -> None:
        call = self._launcher("set_state()")
        initial = self.task.system.initial
        readable = self.buffers.readable
        qpos = checked(qpos, "qpos", (self.num_envs, len(initial.qpos)))
        qvel = checked(qvel, "qvel", (self.num_envs, len(initial.qvel)))
        mask = self.buffers.readable_mask(mask, self.num_envs)
        call(command=SET_STATE, qpos=readable(qpos), qvel=readable(qvel), mask=mask, **(tape or {}))

    # These three matter only to a `DifferentiableEngine`.

    def detach(self) -> None:
        """End the graph at the state as it is."""

    def note_restored(self, mask: Any) -> None:
        """The envs in the mask, or all, have been overwritten from a snapshot."""

    def with_gradient(self, key: str, values: Any) -> Any:
        """A copy of "qpos", "qvel" or a variable, as a function of what has led to it."""
        return values


def _option_arguments(options: dict[str, float]) -> dict[str, float]:
    return {option_argument(name): value for name, value in options.items()}


def _all_below(values: NDArray[Any], bound: int) -> bool:
    """And none negative. A negative one would set the sign of their bitwise or, which is one quick pass."""
    joined = int(np.bitwise_or.reduce(values, axis=None))
    return joined >= 0 and (joined < bound or int(values.max()) < bound)
