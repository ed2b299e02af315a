"""A task's kernel with the state of a batch: what the vector env and the single env both drive."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ClosedEnvironmentError, ResetNeeded

from warpenvs.compiler import Batch, Call
from warpenvs.compiler.buffers import Buffers, checked, checked_mask
from warpenvs.compiler.kernel import remembered
from warpenvs.envs.program import FLAG_COUNT, RESET, SET_STATE, STEP, Program, option_argument
from warpenvs.envs.task import Task
from warpenvs.rng.seeds import fresh_seeds, seed_arguments

Outputs = dict[str, Any]  # arrays on the device, by the kernel's names for them


class Engine:
    """Every method checks all its input before it launches, so an error leaves the state as it was."""

    def __init__(
        self, task: Task[Any], num_envs: int, buffers: Buffers, threads: int | None, seed: int | None, **fixed: int
    ) -> None:
        """`fixed` are arguments of every launch: `autoreset`, `max_episode_steps` and `spawn_key`."""
        self.task, self.num_envs, self.buffers, self.threads = task, num_envs, buffers, threads
        seeding = seed_arguments(fresh_seeds(num_envs) if seed is None else seed, num_envs, buffers)
        self.program = remembered(task.identity(), lambda: Program(task))
        self.action_space = task.action_space()
        self.observation_space = task.observation_space(self.program.observation_size)
        self._batch: Batch | None = Batch(self.program.kernel, num_envs, buffers, threads)
        self._call: Call | None = Call(self._batch, **fixed, **_option_arguments(dict(task.reset_options)))
        self.ready = False  # to step: it has been reset, and is not closed

        qpos, qvel = (np.broadcast_to(row, (num_envs, len(row))) for row in (task.initial.qpos, task.initial.qvel))
        self._call(command=SET_STATE, qpos=buffers.upload(qpos), qvel=buffers.upload(qvel), **seeding)
        # Later launches may come on any stream.
        buffers.synchronize()

    @property
    def state(self) -> dict[str, Any]:
        self._launcher()
        assert self._batch is not None
        return self._batch.state

    def close(self) -> None:
        self._batch, self._call, self.ready = None, None, False

    def _launcher(self, needs_reset: str | None = None) -> Call:
        if self._call is None:
            raise ClosedEnvironmentError("this env is closed; make a new one")
        if needs_reset and not self.ready:
            raise ResetNeeded(f"call reset() on all envs before {needs_reset}")
        return self._call

    def output_shapes(self, observation: Any, real: Any, step: bool, final: bool) -> dict[str, tuple[Any, Any]]:
        """The shape and dtype of each output of a reset or a step. `final` adds those of same-step autoreset."""
        count, size, keys = self.num_envs, self.program.observation_size, self.program.info_rows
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
        space, name = self.action_space, "actions" if batch else "the action"
        if not isinstance(space, spaces.Discrete):
            return checked(actions, name, batch + space.shape)
        actions = checked(actions, name, batch, "iub")
        if isinstance(actions, np.ndarray) and (actions.min() < 0 or actions.max() >= space.n):
            wrong = actions[(actions < 0) | (actions >= space.n)][0]
            raise ValueError(f"{name} must be from 0 to {space.n - 1}, got {wrong}")
        return actions

    def step(self, actions: Any, outputs: Outputs) -> None:
        """The actions come from `checked_actions`."""
        self._launcher()(command=STEP, action=self.buffers.readable(actions), **outputs)

    def prepared_step(self, actions: Any, outputs: Outputs) -> Call:
        """A step between fixed arrays, with neither autoreset nor a time limit, for `Call.again`."""
        assert self._batch is not None
        return Call(self._batch, command=STEP, action=actions, **outputs)

    def reset(self, seed: Any, mask: Any, options: dict[str, float], outputs: Outputs) -> None:
        """Reset the envs in the mask, which comes from `checked_mask`, or all if it is None."""
        if isinstance(mask, np.ndarray) and not mask.any():
            raise ValueError("options['reset_mask'] must have at least one True value")
        partial = mask is not None and not (isinstance(mask, np.ndarray) and mask.all())
        call = self._launcher("a masked reset" if partial else None)
        seeding = seed_arguments(seed, self.num_envs, self.buffers)
        mask = self.buffers.readable(mask) if partial else None
        call(command=RESET, mask=mask, **seeding, **_option_arguments(options), **outputs)
        self.ready = True

    def set_state(self, qpos: Any, qvel: Any, mask: Any) -> None:
        call, initial, readable = self._launcher("set_state()"), self.task.initial, self.buffers.readable
        qpos = checked(qpos, "qpos", (self.num_envs, len(initial.qpos)))
        qvel = checked(qvel, "qvel", (self.num_envs, len(initial.qvel)))
        mask = None if mask is None else readable(checked_mask(mask, "mask", self.num_envs))
        call(command=SET_STATE, qpos=readable(qpos), qvel=readable(qvel), mask=mask)


def _option_arguments(options: dict[str, float]) -> dict[str, float]:
    return {option_argument(name): value for name, value in options.items()}
