"""The `gymnasium.Env` of every task: a batch of one on the same kernel."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler.runtime.buffers import checked, to_numpy
from warpenvs.compiler.runtime.device import resolve_device
from warpenvs.envs.attributes import SingleAttributes
from warpenvs.envs.base import BaseEnv
from warpenvs.envs.building import build_task, takes_keyword
from warpenvs.envs.eager import EagerEnv
from warpenvs.envs.gradients import GRADIENT_KEYWORDS
from warpenvs.envs.kernel.engine import Engine, traced
from warpenvs.envs.keywords import given_keywords, reset_options
from warpenvs.envs.outputs.numpy_output import numpy_buffers
from warpenvs.envs.outputs.single_output import SingleStepper
from warpenvs.envs.randomization import NOISES, per_env_draws
from warpenvs.envs.rendering import CAMERA_KEYWORDS, RENDER_MODES, Pictures, picture_options, render_modes
from warpenvs.envs.snapshot import Snapshot
from warpenvs.envs.stacking import image_stacks
from warpenvs.rng.streams import SEED_WORD, copy_to_generator, words_of
from warpenvs.task.eager import EagerMujoco
from warpenvs.task.state import PhysicalState

_VECTOR_KEYWORDS = ("seed", "output", "autoreset_mode", "rebuild", "threads", "num_envs")


class WarpEnv(SingleAttributes, BaseEnv, gymnasium.Env[Any, Any]):
    """One env, on the same kernel as a batch. `gymnasium.make` makes it.

    Like Gymnasium's own envs, it leaves time limits and resets to its wrappers and its caller, and draws from
    `np_random`.

    Args:
        task: The task's name, which `make` takes from the id.
        device: "cpu", "cuda" or "cuda:1". Results are NumPy's on any device.
        render_mode: "rgb_array", "depth_array", "rgbd_tuple", "human" or None.
        observation: What to observe, as for a vector env.
        randomize: The parameters to draw, as for a vector env.
        variation: What differs by build, as for a vector env. A single env is always build 0 of seed 0.
        **keywords: The task's own keywords, the camera's, and the one below.

    Keyword Args:
        backend (str): "warp", the default, or "mujoco" to run the task's rules in NumPy on C MuJoCo, for debugging.
            That env has no snapshots or rendering.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    _data_system: tuple[int, EagerMujoco] | None = None  # for `data`, with the build seed of its terrain

    def __new__(cls, /, **keywords: Any) -> Any:
        """Stored specs name this class as the entry point of both backends."""
        if "backend" not in keywords or takes_keyword(keywords["task"], "backend") or keywords["backend"] == "warp":
            return super().__new__(cls)
        if (backend := keywords.pop("backend")) != "mujoco":
            raise ValueError(f'backend must be "warp" or "mujoco", got {backend!r}')
        _refuse_vector_keywords(keywords["task"], keywords)
        return EagerEnv(task=keywords.pop("task"), observation=keywords.pop("observation", "state"), keywords=keywords)

    def __init__(
        self,
        *,
        task: str,
        device: Any = "cpu",
        render_mode: str | None = None,
        observation: Any = "state",
        randomize: Any = None,
        variation: Any = None,
        **keywords: Any,
    ) -> None:
        self._keywords = given_keywords(locals())
        _refuse_vector_keywords(task, keywords)
        if "backend" in keywords and not takes_keyword(task, "backend"):
            del keywords["backend"]
        camera = {name: keywords.pop(name) for name in CAMERA_KEYWORDS if name in keywords}
        known = [name for name in dict.fromkeys([*self._keywords, "backend"]) if name not in keywords]
        rules = build_task(task, keywords, known)
        options = picture_options(rules, render_mode, observation, camera)
        rules, draws, self._variation = per_env_draws(rules, randomize, variation)
        self._name = task
        self._seed = 0
        self._batch_shape = ()
        buffers = numpy_buffers(resolve_device(device))
        self._engine = engine = Engine(rules, traced(rules, draws), 1, buffers, None, draws)
        self._task = rules
        self._pictures = Pictures(task, engine, options)
        self._vary()
        self.action_space = engine.action_space
        self.render_mode = render_mode
        self.observation_space = self._pictures.observation_space(engine.observation_space)
        self._stacks = image_stacks(engine, bool(options.channels))
        if self._stacks:
            self.observation_space = self._stacks.space(self.observation_space)
        self.metadata = {"render_modes": render_modes(rules), "render_fps": rules.system.render_fps}
        self._stepper = SingleStepper(engine)
        self._has_pictures = render_mode == "human" or self._pictures.changes_observation

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start a new episode.

        Args:
            seed: The seed of `np_random`, or None to continue its stream.
            options: The task's reset options.

        Returns:
            The observation and the info.
        """
        engine = self._engine
        chosen = reset_options(engine.task, options)
        if engine.closed:
            engine.closed = False
            self._vary(sizes=False)  # for the cameras
        self._warn_if_model_changed()
        super().reset(seed=int(seed) if isinstance(seed, np.integer) else seed)
        if seed is not None and (engine.draws or engine.task.conventions.draws_in_steps):
            engine.seed(int(seed) % 2**64)
        with self._lending_np_random() if self._lends_np_random else nullcontext():
            observation, info = self._stepper.reset(chosen)
        return self._with_pictures(observation, stepped=False) if self._has_pictures else observation, info

    @property
    def _lends_np_random(self) -> bool:
        """A `RandomState` stream stays on the device."""
        return not self._task.conventions.legacy_streams

    @contextmanager
    def _lending_np_random(self) -> Iterator[None]:
        """The kernel borrows it, so that wrappers which draw from it or replace it act as on the reference."""
        streams = self._engine.state["streams"]
        generator = self.np_random
        if not isinstance(generator.bit_generator, np.random.PCG64):
            generator = np.random.default_rng(generator.integers(2**63))
        self._engine.buffers.assign(streams, words_of(generator)[None])
        yield
        copy_to_generator(to_numpy(streams)[0], generator)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Advance by one step.

        Args:
            action: An action of the shape of `action_space`.

        Returns:
            The observation, the reward, `terminated`, `truncated` and the info.
        """
        result = self._stepper.step(action)
        return (self._with_pictures(result[0], stepped=True), *result[1:]) if self._has_pictures else result

    def _with_pictures(self, state: NDArray[Any], stepped: bool | None = None) -> Any:
        """Show the frame if a window is wanted, and add the images: after a step, a reset, or with None a restore."""
        if self.render_mode == "human":
            self.render()
        parts = self._pictures.observe(state[None])
        parts = {name: to_numpy(part) for name, part in parts.items()} if isinstance(parts, dict) else to_numpy(parts)
        if self._stacks and stepped is None:
            parts = self._stacks.resume(parts)
        elif self._stacks:
            parts = self._stacks.advance(parts, np.array([stepped]), np.array([not stepped]))
        return {name: part[0, ...] for name, part in parts.items()} if isinstance(parts, dict) else parts[0]

    def _rows(self, state: Any) -> NDArray[np.float64]:
        return to_numpy(state)[:, 0].copy()

    def _observe(self) -> Any:
        """Only `restore` calls this, so it also brings `np_random` to where the restored stream stands."""
        if self._lends_np_random:
            words = to_numpy(self._engine.state["streams"])[0]
            self._np_random = copy_to_generator(words, np.random.default_rng(0))
            self._np_random_seed = int(words[SEED_WORD])
        return self._with_pictures(self._stepper.observe())

    def _snapshot(self) -> Snapshot:
        if self._lends_np_random and isinstance(self.np_random.bit_generator, np.random.PCG64):
            words = words_of(self.np_random)
            words[SEED_WORD] = self.np_random_seed % 2**64
            self._engine.buffers.assign(self._engine.state["streams"], words[None])
        return super()._snapshot()

    def render(self) -> Any:
        """Draw a frame in the form that `render_mode` names. With "rgb_array", it is (height, width, 3) uint8."""
        return self._pictures.render(self.render_mode)[0]

    @property
    def qpos(self) -> NDArray[np.float64]:
        """A (nq,) copy of the positions."""
        return self._rows(self._engine.state["qpos"])

    @property
    def qvel(self) -> NDArray[np.float64]:
        """A (nv,) copy of the velocities."""
        return self._rows(self._engine.state["qvel"])

    @property
    def last_divergence(self) -> str | None:
        """The name of what was not finite when the env last diverged, or None."""
        return self._engine.divergences()[0]

    def _physics(self) -> PhysicalState:
        initial = self._task.system.initial
        stored = self._engine.state
        names = [name for name, values in vars(initial).items() if name in stored and len(values)]
        state = replace(initial, **{name: self._rows(stored[name]) for name in names})
        # A task that does not store its controls takes its actions for them.
        return state if "ctrl" in stored else replace(state, ctrl=self._stepper.last_action)

    def _eager_system(self) -> EagerMujoco:
        if own := [name for name in self._engine.program.own.names if name not in NOISES]:
            raise ValueError(f"data has only qpos, qvel, act and ctrl in an env that has its own {', '.join(own)}")
        if self._data_system is None or self._data_system[0] != self.build_seed:
            terrain = self._variation.draw(self._task, self.build_seed)[0].hfield_data
            self._data_system = self.build_seed, EagerMujoco(self._task, terrain)
        return self._data_system[1]

    def set_state(self, qpos: Any, qvel: Any) -> None:
        """Move the env within its episode, and refresh what follows from its state.

        Args:
            qpos: The (nq,) positions.
            qvel: The (nv,) velocities.
        """
        initial = self._engine.task.system.initial
        qpos, qvel = checked(qpos, "qpos", initial.qpos.shape), checked(qvel, "qvel", initial.qvel.shape)
        self._engine.set_state(to_numpy(qpos)[None], to_numpy(qvel)[None], None)

    def close(self) -> None:
        """Release the env's resources. As with Gymnasium's own envs, a `reset` opens it again."""
        self._close(for_good=False)


def _refuse_vector_keywords(task: str, keywords: dict[str, Any]) -> None:
    for keyword in (*_VECTOR_KEYWORDS, *GRADIENT_KEYWORDS):
        if keyword in keywords and (keyword in _VECTOR_KEYWORDS or not takes_keyword(task, keyword)):
            advice = "pass it to reset()" if keyword == "seed" else "use gymnasium.make_vec"
            raise TypeError(f"a single env takes no {keyword}=; {advice}.")
