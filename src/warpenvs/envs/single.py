"""The `gymnasium.Env` of every task: a batch of one on the same kernel."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.compiler import Call
from warpenvs.compiler.buffers import checked, to_numpy
from warpenvs.compiler.device import resolve_device
from warpenvs.envs.attributes import TaskAttributes
from warpenvs.envs.engine import Engine
from warpenvs.envs.keywords import build_task, reset_options
from warpenvs.envs.numpy_output import numpy_buffers
from warpenvs.envs.pictures import CAMERA_KEYWORDS, RENDER_MODES, Pictures, picture_options, render_modes
from warpenvs.envs.program import FLAG_ROWS, InfoKey
from warpenvs.rng.streams import copy_to_generator, words_of

_VECTOR_KEYWORDS = ("seed", "output", "autoreset_mode", "rebuild", "threads", "num_envs")


class WarpEnv(TaskAttributes, gymnasium.Env[Any, Any]):
    """One env. Like Gymnasium's own, it leaves time limits and resets to its caller, and draws from `np_random`."""

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        *,
        task: str,
        device: Any = "cpu",
        render_mode: str | None = None,
        observation: Any = "state",
        **keywords: Any,
    ) -> None:
        for keyword in _VECTOR_KEYWORDS:
            if keyword in keywords:
                advice = "pass it to reset()" if keyword == "seed" else "use gymnasium.make_vec"
                raise TypeError(f"a single env takes no {keyword}=; {advice}.")
        camera = {name: keywords.pop(name) for name in CAMERA_KEYWORDS if name in keywords}
        rules = build_task(task, keywords, ["device", "render_mode", "observation"])
        options, buffers = (
            picture_options(rules, render_mode, observation, camera),
            numpy_buffers(resolve_device(device)),
        )
        self._engine = engine = Engine(rules, 1, buffers, threads=None, seed=0)
        self._pictures = Pictures(task, engine, options)
        self.action_space = space = engine.action_space
        self.observation_space = self._pictures.observation_space(engine.observation_space)
        self.render_mode, self.metadata = (
            render_mode,
            {"render_modes": render_modes(rules), "render_fps": rules.render_fps},
        )

        # A step costs less than Python's bookkeeping, so it has its arrays for good. On a CPU, both sets are one.
        shapes = engine.output_shapes(engine.observation_space.dtype, np.float64, step=True, final=False)
        self._outputs = {name: buffers.zeros(*shape) for name, shape in shapes.items()}
        self._action = buffers.zeros((1, *(space.shape or ())), np.float64)
        self._host = {name: to_numpy(array) for name, array in {**self._outputs, "action": self._action}.items()}
        self._copies = self._host["action"] is not self._action
        self._choices = int(space.n) if isinstance(space, spaces.Discrete) else 0
        self._action_shape = None if self._choices else space.shape
        self._step: Call | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        engine = self._engine
        chosen, streams = reset_options(engine.task, options), engine.state["streams"]
        self._warn_if_model_changed()
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        # The kernel borrows `np_random`, so that wrappers which draw from it or replace it act as on the reference.
        generator = self.np_random
        if not isinstance(generator.bit_generator, np.random.PCG64):
            generator = np.random.default_rng(generator.integers(2**63))
        engine.buffers.assign(streams, words_of(generator)[None])
        engine.reset(None, None, chosen, self._outputs)
        copy_to_generator(to_numpy(streams)[0], generator)
        if self._step is None:
            self._step = engine.prepared_step(self._action, self._outputs)
        return self._finish(), self._info([key for key in engine.program.info_keys if key.at_reset], narrow=False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        host, engine = self._host, self._engine
        if isinstance(action, np.ndarray):
            plain = action.shape == self._action_shape and action.dtype.kind == "f"
        else:
            plain = isinstance(action, (int, np.integer)) and 0 <= action < self._choices
        if self._step is None or not plain:
            action = to_numpy(engine.checked_actions(action, ()))
        assert self._step is not None
        host["action"][0] = action
        if self._copies:
            engine.buffers.assign(self._action, host["action"])
        self._step.again()
        observation, flags = self._finish(), host["flags"]
        diverged, info = flags.item(FLAG_ROWS.diverged), dict[str, Any]()
        if diverged:
            info["diverged"] = True
        elif engine.program.info_keys:
            info = self._info(engine.program.info_keys, narrow=action.dtype == np.float32)
        if flags.item(FLAG_ROWS.contact_overflow):
            info["contact_overflow"] = True
        return observation, engine.task.reward_type(host["reward"].item()), host["terminated"].item(), diverged, info

    def _finish(self) -> Any:
        """Fetch the outputs of a launch, show the frame if a window is wanted, and return the observation."""
        if self._copies:
            self._host.update({name: to_numpy(array) for name, array in self._outputs.items()})
        if self.render_mode == "human":
            self.render()
        if not self._pictures.changes_observation:
            return self._host["observation"][0].copy()
        parts = self._pictures.observe(self._host["observation"], self._engine.state["qpos"])
        return (
            {k: to_numpy(x)[0].copy() for k, x in parts.items()}
            if isinstance(parts, dict)
            else to_numpy(parts)[0].copy()
        )

    def _info(self, keys: list[InfoKey], narrow: bool) -> dict[str, Any]:
        if not keys:
            return {}
        values, task = self._host["info"][:, 0].copy(), self._engine.task
        info: dict[str, Any] = {key.name: values[key.rows] for key in keys}
        for names, kind in ((task.info_in_action_dtype if narrow else (), np.float32), (task.whole_info, int)):
            for name in names:
                if name in info:
                    info[name] = kind(info[name])
        return info

    def render(self) -> Any:
        return self._pictures.render()[0]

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
        self._step = None
        self._pictures.close()
        self._engine.close()
