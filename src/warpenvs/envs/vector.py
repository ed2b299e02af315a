"""The `gymnasium.vector.VectorEnv` of every task."""

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import checked_mask, to_numpy
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.envs.base import BaseEnv
from warpenvs.envs.building import build_task, takes_keyword
from warpenvs.envs.data import Data
from warpenvs.envs.gradients import GRADIENT_KEYWORDS, GradientOptions
from warpenvs.envs.kernel.engine import Outputs, traced
from warpenvs.envs.kernel.program import FLAG_ROWS, MAX_STEPS, NEXT_STEP, SAME_STEP
from warpenvs.envs.keywords import given_keywords, reset_options
from warpenvs.envs.outputs.numpy_output import NumpyOutput, repays_the_copies
from warpenvs.envs.randomization import per_env_draws
from warpenvs.envs.registry import entry, task_name
from warpenvs.envs.rendering import CAMERA_KEYWORDS, Pictures, picture_options, render_modes
from warpenvs.envs.stacking import image_stacks
from warpenvs.rng.legacy import random_state_at
from warpenvs.rng.seeds import MAX_SEED
from warpenvs.rng.streams import SEED_WORD, copy_to_generator

if TYPE_CHECKING:
    from warpenvs.envs.outputs.torch_output import TorchOutput

_AUTORESET = {AutoresetMode.NEXT_STEP: NEXT_STEP, AutoresetMode.SAME_STEP: SAME_STEP, AutoresetMode.DISABLED: 0}
_PER_ENV = ("state", "qpos", "qvel", "np_random", "np_random_seed", "last_divergence")


class WarpVectorEnv(BaseEnv, VectorEnv[Any, Any, Any]):
    """A batch of envs whose whole step, autoreset included, is one kernel launch. `gymnasium.make_vec` makes it.

    Args:
        task: The task's name, which `make_vec` takes from the id.
        num_envs: The number of envs.
        device: "cpu", "cuda", "cuda:1" or "auto". The last takes CUDA where there is one, except for small batches with
            NumPy output.
        output: "numpy" for Gymnasium's exact dtypes and form of `info`, or "torch" for float32 tensors on the device.
        autoreset_mode: "NextStep", "SameStep", "Disabled", or Gymnasium's enum.
        seed: The seed of the first reset, if that has none. Env i gets `seed + i`.
        rebuild: Which of the independent builds of this seed to make. Each has its own episodes, terrain and variation.
        threads: The number of CPU threads; by default, the cores that this process may use.
        max_episode_steps: The time limit in steps. None is the task's own, and -1 is no limit.
        observation: "state", or a camera's "rgb", "depth" or "segmentation". A list of those gives a dict. A state in
            groups is a dict too, and "flat" joins the groups into one vector.
        randomize: The parameters that differ by env, and how each is drawn, such as `{"mass": (0.8, 1.2)}`.
        variation: What differs by build, such as `{"light": 30, "color": 0.2, "size": (0.9, 1.1)}`.
        render_mode: "rgb_array", "depth_array", "rgbd_tuple", "human" or None.
        disable_env_checker: Ignored, since vector envs have no checker.
        **keywords: The task's own keywords, the camera's, and the two below.

    Keyword Args:
        differentiable (bool): Whether observations and rewards have gradients. It needs `output="torch"`.
        max_gradient_norm (float): With that, a bound on each env's gradient by a step's state and action.

    Raises:
        MemoryError: If the batch cannot fit in the device's memory.
    """

    def __init__(
        self,
        *,
        task: str,
        num_envs: int = 1,
        device: Any = "auto",
        output: str = "numpy",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        seed: int | None = None,
        rebuild: int = 0,
        threads: int | None = None,
        max_episode_steps: int | None = None,
        observation: str | Sequence[str] = "state",
        randomize: Mapping[str, Any] | None = None,
        variation: Mapping[str, Any] | None = None,
        render_mode: str | None = None,
        disable_env_checker: bool | None = None,  # `make_vec` passes it on; vector envs have no checker
        **keywords: Any,
    ) -> None:
        self._keywords = given_keywords(locals())
        self.num_envs = checked_count(num_envs, "num_envs", 1, MAX_ENVS)
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        seed = None if seed is None else checked_count(seed, "seed", 0, MAX_SEED)
        rebuild = checked_count(rebuild, "rebuild", 0, 2**31 - 1)
        self._name = task_name(task)
        self._seed = seed or 0
        self._batch_shape = (self.num_envs,)
        limit = _time_limit(entry(task).max_episode_steps if max_episode_steps is None else max_episode_steps)
        camera = {name: keywords.pop(name) for name in CAMERA_KEYWORDS if name in keywords}
        own = {
            x: keywords.pop(x) for x in ("backend", *GRADIENT_KEYWORDS) if x in keywords and not takes_keyword(task, x)
        }
        if (backend := own.pop("backend", "warp")) != "warp":
            advice = 'For backend="mujoco", use gymnasium.make, or vectorization_mode="sync".'
            raise ValueError(f'the backend of a vector env must be "warp", got {backend!r}. {advice}')
        gradients = GradientOptions.checked(output, **own)
        known = [name for name in dict.fromkeys([*self._keywords, *GRADIENT_KEYWORDS]) if name not in keywords]
        rules = build_task(task, keywords, known)
        form = _output_form(output)
        options = picture_options(rules, render_mode, observation, camera)
        rules, draws, self._variation = per_env_draws(rules, randomize, variation)
        fixed = {"autoreset": _AUTORESET[self.autoreset_mode], "max_episode_steps": limit}
        wanted = gradients.parameters(rules, bool(options.channels), {name: draws[name] for name in randomize or ()})
        program = traced(rules, draws, wanted)
        worth_a_gpu = bool(options.channels) or repays_the_copies(self.num_envs, program.kernel.work)
        buffers = form.buffers(device, worth_a_gpu)
        engine = gradients.engine(rules, program, self.num_envs, buffers, threads, draws, seed, rebuild, **fixed)
        self._engine = engine
        self._task = rules
        self._output, self._pictures = form(engine), Pictures(self._name, engine, options)
        self._vary()

        dtypes = (self._output.observation_dtype, form.real)
        final = self.autoreset_mode == AutoresetMode.SAME_STEP
        self._reset_shapes = engine.output_shapes(*dtypes, step=False, final=False)
        self._step_shapes = engine.output_shapes(*dtypes, step=True, final=final)
        self._step_shapes |= self._pictures.final_shapes() if final else {}
        self.device: str = engine.buffers.device.alias
        self.output = output
        self.render_mode = render_mode
        self.metadata = {"render_modes": render_modes(rules), "render_fps": rules.system.render_fps}
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.single_action_space = engine.action_space
        self.single_observation_space = self._pictures.observation_space(
            _with_dtype(engine.observation_space, dtypes[0])
        )
        self._stacks = image_stacks(engine, bool(options.channels))
        if self._stacks:
            self.single_observation_space = self._stacks.space(self.single_observation_space)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_observations(self.single_observation_space, self.num_envs)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes in all envs, or in some.

        Args:
            seed: An int, which gives env i `seed + i`, or a list or array with one seed for each env. None, alone or in
                a list, continues a stream.
            options: The task's reset options, and under "reset_mask" the (num_envs,) bools that choose the envs.

        Returns:
            The observations of all envs, reset or not, and the info.
        """
        chosen = reset_options(self._engine.task, options, ["reset_mask"])
        mask = None
        if options is not None and "reset_mask" in options:
            mask = checked_mask(options["reset_mask"], "options['reset_mask']", self.num_envs)
        self._warn_if_model_changed()
        outputs = self._output.allocate(self._reset_shapes)
        self._engine.reset(seed, mask, chosen, outputs)
        outputs = self._finish(outputs)
        return outputs["observation"], self._output.info(outputs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Advance every env by one step, and reset those that `autoreset_mode` says to.

        An env whose action, state, observation or reward is not finite is truncated, with `info["diverged"]`.

        Args:
            actions: A NumPy, torch or Warp array or a list, of shape (num_envs, *single_action_space.shape).

        Returns:
            The observations, the (num_envs,) rewards, `terminated` and `truncated`, and the info. All arrays are new,
            so later steps do not overwrite them.
        """
        actions = self._engine.checked_actions(actions, (self.num_envs,))
        outputs = self._output.allocate(self._step_shapes)
        self._engine.step(actions, outputs)
        outputs = self._finish(outputs)
        info = self._output.info(outputs, actions)
        return outputs["observation"], outputs["reward"], outputs["terminated"], outputs["truncated"], info

    def _finish(self, written: Outputs, is_restored: bool = False) -> Outputs:
        """Bring the outputs where the user wants them, add the images, and show the frame if a window is wanted."""
        outputs = self._output.fetch(written)
        pictures = self._pictures
        fetch_images = self._output.fetch_images
        if pictures.changes_observation:
            outputs["observation"] = fetch_images(pictures.observe(outputs["observation"]))
            if "final_observation" in outputs:
                outputs["final_observation"] = fetch_images(
                    pictures.observe_final(outputs["final_observation"], written)
                )
        if self._stacks and is_restored:
            outputs["observation"] = self._stacks.resume(outputs["observation"])
        elif self._stacks:
            if "final_observation" in outputs:
                outputs["final_observation"] = self._stacks.following(outputs["final_observation"])
            moved, stepped = (outputs["flags"][row] for row in (FLAG_ROWS.has_info, FLAG_ROWS.has_step_info))
            outputs["observation"] = self._stacks.advance(outputs["observation"], stepped, moved & ~stepped)
        if self.render_mode == "human":
            self.render()
        return outputs

    def _rows(self, state: Any) -> Any:
        return self._output.rows(state, self.num_envs)

    def _observe(self) -> Any:
        outputs = self._output.allocate({name: self._reset_shapes[name] for name in ("observation", "flags")})
        self._engine.observe(outputs)
        return self._finish(outputs, is_restored=True)["observation"]

    def detach(self) -> None:
        """In a differentiable env, let no gradient flow from later steps to earlier ones, so that those can be freed.

        Gradients still reach the parameters.
        """
        self._engine.detach()

    def rebuild(self) -> None:
        """Become the next build: the env that `rebuild=` one higher would make, with each env's latest seed.

        Parameters that are never drawn keep their values, and nothing is compiled. Call `reset` next.
        """
        seeds = self._streams()[:, SEED_WORD].copy()
        self._engine.rebuild += 1
        self._engine.seed(seeds)
        self._engine.ready = False
        self._vary()

    def render(self) -> Any:
        """Take a picture of every env, in the form that `render_mode` names.

        Returns:
            A sequence with one frame for each env. A frame is drawn when it is indexed, so `render()[0]` costs one env.
            With "rgb_array", it is (height, width, 3) uint8.
        """
        return self._pictures.render(self.render_mode)

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Get each env's attribute or frame, as `SyncVectorEnv.call` does.

        Args:
            name: The name of an attribute, or "render".
            *args: Passed on to `render`.
            **kwargs: Passed on to `render`.

        Returns:
            One value for each env.

        Raises:
            AttributeError: For any other method, which must be called on the whole batch.
        """
        if name == "render":
            return self.render(*args, **kwargs)
        if name == "data":
            return tuple(map(Data, self.data.qpos, self.data.qvel))
        value = getattr(self, f"single_{name}" if name in ("action_space", "observation_space") else name)
        if callable(value) or args or kwargs:
            raise AttributeError(f"{name} cannot be called env by env; call it on the vector env's `unwrapped`")
        return tuple(value) if name in _PER_ENV else (value,) * self.num_envs

    def get_attr(self, name: str) -> Any:
        """Get each env's value of an attribute.

        Args:
            name: The attribute's name, such as "qpos" or one of the task's keywords.

        Returns:
            A tuple with one value for each env.
        """
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set the `state` of a classic-control task.

        Args:
            name: It must be "state". Any other raises `AttributeError`.
            values: A list or tuple with a state for each env, or one array for all.
        """
        if name != "state":
            raise AttributeError(f"{name} cannot be set env by env; only a classic-control task's state can")
        self.state = values if isinstance(values, (list, tuple)) else [values] * self.num_envs

    @property
    def qpos(self) -> Any:
        """A (num_envs, nq) copy of the positions, in the env's output type."""
        return self._engine.with_gradient("qpos", self._rows(self._engine.state["qpos"]))

    @property
    def qvel(self) -> Any:
        """A (num_envs, nv) copy of the velocities, in the env's output type."""
        return self._engine.with_gradient("qvel", self._rows(self._engine.state["qvel"]))

    @property
    def last_divergence(self) -> tuple[str | None, ...]:
        """For each env, the name of what was not finite when it last diverged, or None. This reads from the device."""
        return self._engine.divergences()

    def set_state(self, qpos: Any, qvel: Any, mask: Any = None) -> None:
        """Move envs within their episodes. Step counts, pending autoresets and random streams stay as they are.

        Args:
            qpos: The (num_envs, nq) positions.
            qvel: The (num_envs, nv) velocities.
            mask: The (num_envs,) bools that choose the envs; by default, all.
        """
        self._engine.set_state(qpos, qvel, mask)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator | np.random.RandomState, ...]:  # type: ignore[override]
        """Copies of the envs' streams as they stand, read from the device. Drawing from them changes no env."""
        if self._task.conventions.legacy_streams:
            return tuple(map(random_state_at, self._streams()))
        return tuple(copy_to_generator(words, np.random.default_rng(0)) for words in self._streams())

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """Each env's latest seed, read from the device."""
        return tuple(self._streams()[:, SEED_WORD].tolist())

    def _streams(self) -> Any:
        return to_numpy(self._engine.state["streams"]).view(np.uint64)

    def close_extras(self, **_: Any) -> None:
        self._output.close()
        self._close(for_good=True)


def _autoreset_mode(mode: Any) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise ValueError(f"autoreset_mode must be 'NextStep', 'SameStep' or 'Disabled', got {mode!r}") from None


def _time_limit(steps: Any) -> int:
    if checked_count(steps, "max_episode_steps", -1, MAX_STEPS) == 0:
        raise ValueError("max_episode_steps must be positive, or -1 for no limit, got 0")
    return int(steps)


def _output_form(output: str) -> "type[NumpyOutput] | type[TorchOutput]":
    if output == "numpy":
        return NumpyOutput
    if output == "torch":  # imported here, because torch takes longer to load than all the rest
        from warpenvs.envs.outputs.torch_output import TorchOutput

        return TorchOutput
    raise ValueError(f"output must be 'numpy' or 'torch', got {output!r}")


def _with_dtype(space: spaces.Box, dtype: Any) -> spaces.Box:
    return spaces.Box(space.low.astype(dtype), space.high.astype(dtype), dtype=dtype)


def batch_observations(space: Any, count: int) -> Any:
    """`batch_space`, with bounds that are views of one row. As copies they would take more memory than the envs."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({name: batch_observations(part, count) for name, part in space.items()})
    batched = copy.deepcopy(space)
    batched._shape = (count, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batched, name, np.broadcast_to(getattr(space, name), batched.shape))
    return batched
