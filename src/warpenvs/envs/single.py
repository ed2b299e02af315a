"""The `gymnasium.Env` of every task: a batch of one on the same kernel."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.buffers import checked, to_numpy
from warpenvs.compiler.device import resolve_device
from warpenvs.envs.engine import Engine
from warpenvs.envs.keywords import build_task, check_render_mode, reset_options
from warpenvs.envs.numpy_output import numpy_buffers
from warpenvs.envs.program import Flags
from warpenvs.rng.streams import copy_to_generator, words_of

_VECTOR_KEYWORDS = ("seed", "output", "autoreset_mode", "rebuild", "threads", "num_envs")


class WarpEnv(gymnasium.Env[Any, Any]):
    """One env. Like Gymnasium's own, it leaves time limits and resets to its caller, and draws from `np_random`."""

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012

    def __init__(self, *, task: str, device: Any = "cpu", render_mode: str | None = None, **keywords: Any) -> None:
        for keyword in _VECTOR_KEYWORDS:
            if keyword in keywords:
                advice = "pass it to reset()" if keyword == "seed" else "use gymnasium.make_vec"
                raise TypeError(f"a single env takes no {keyword}=; {advice}.")
        check_render_mode(render_mode)
        rules, buffers = build_task(task, keywords, ["device"]), numpy_buffers(resolve_device(device))
        self._engine = engine = Engine(rules, 1, buffers, threads=1, seed=0)
        self.action_space, self.observation_space = engine.action_space, engine.observation_space
        self.metadata = {**self.metadata, "render_fps": round(1 / rules.dt)}
        shapes = engine.output_shapes(self.observation_space.dtype, np.float64, step=True, final=False)
        self._outputs = {name: buffers.empty(*shape) for name, shape in shapes.items()}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        engine = self._engine
        chosen, streams = reset_options(engine.task, options), engine.state["streams"]
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        # The kernel borrows `np_random`, so that wrappers which draw from it or replace it act as on the reference.
        generator = self.np_random
        if not isinstance(generator.bit_generator, np.random.PCG64):
            generator = np.random.default_rng(generator.integers(2**63))
        engine.buffers.assign(streams, words_of(generator)[None])
        engine.reset(None, None, chosen, self._outputs)
        copy_to_generator(to_numpy(streams)[0], generator)
        return self._read("observation")[0].copy(), self._info(engine.program.reset_info_count)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        engine = self._engine
        action = to_numpy(engine.checked_actions(action, ()))
        engine.step(action[None], self._outputs)
        flags = Flags(*self._read("flags")[:, 0].tolist())
        info: dict[str, Any] = {"diverged": True} if flags.diverged else self._info(len(engine.program.info_keys))
        if action.dtype == np.float32 and not flags.diverged:
            info.update({key: np.float32(info[key]) for key in engine.task.info_in_action_dtype})
        if flags.contact_overflow:
            info["contact_overflow"] = True
        reward, terminated = engine.task.reward_type(self._read("reward")[0]), bool(self._read("terminated")[0])
        return self._read("observation")[0].copy(), reward, terminated, flags.diverged, info

    def _read(self, name: str) -> NDArray[Any]:
        return to_numpy(self._outputs[name])

    def _info(self, count: int) -> dict[str, Any]:
        return dict(zip(self._engine.program.info_keys, self._read("info")[:count, 0], strict=False)) if count else {}

    @property
    def qpos(self) -> NDArray[np.float64]:
        """A copy of the positions."""
        return to_numpy(self._engine.state["qpos"])[:, 0].copy()

    @property
    def qvel(self) -> NDArray[np.float64]:
        """A copy of the velocities."""
        return to_numpy(self._engine.state["qvel"])[:, 0].copy()

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Move the env, and refresh what follows from its state. Its episode goes on."""
        initial = self._engine.task.initial
        qpos, qvel = checked(qpos, "qpos", initial.qpos.shape), checked(qvel, "qvel", initial.qvel.shape)
        self._engine.set_state(to_numpy(qpos)[None], to_numpy(qvel)[None], None)

    def close(self) -> None:
        self._engine.close()
