"""An env's pictures: the frames of `render`, and camera images as observations."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from typing import Any, overload

import mujoco
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from warpenvs.checks import alternatives, checked_count, convert
from warpenvs.compiler.runtime.buffers import checked, to_numpy
from warpenvs.envs.kernel.engine import Engine, Outputs
from warpenvs.envs.kernel.parameters import state_name
from warpenvs.envs.kernel.program import FLAG_ROWS
from warpenvs.envs.window import Window
from warpenvs.render.appearance import SHOWN
from warpenvs.render.camera import CHANNELS, Camera
from warpenvs.render.scene import Changes
from warpenvs.render.view import Orbit
from warpenvs.task.built import BuiltTask

CAMERA_KEYWORDS = ("width", "height", "camera_id", "camera_name", "default_camera_config", "max_geom", "visual_options")
RENDER_MODES = ["human", "rgb_array", "depth_array", "rgbd_tuple"]
# What poses a model: `Camera.draw`'s names for it, and the kernel's.
_POSING = {"qpos": "qpos", "mocap": "mocap"} | {name: state_name(name) for name in SHOWN}
FRAME_SIZE = 480
OBSERVATION_SIZE = 84


@dataclass(frozen=True)
class PictureOptions:
    """The keywords that concern pictures, checked. They do not touch the task's kernel."""

    observed: tuple[str, ...]  # "state", "flat" and the names of channels
    as_dict: bool
    views: tuple[tuple[str, int | Orbit], ...] = ()  # each with what the keys of its images end in
    width: int | None = None
    height: int | None = None

    @property
    def channels(self) -> list[str]:
        return [name for name in self.observed if name in CHANNELS]

    @property
    def image_keys(self) -> list[str]:
        return [channel + ending for channel in self.channels for ending, _ in self.views]


def render_modes(task: BuiltTask) -> list[str]:
    return RENDER_MODES[:2] if task.system.mj_model is None else RENDER_MODES[:]


def picture_options(task: BuiltTask, render_mode: Any, observation: Any, camera: dict[str, Any]) -> PictureOptions:
    if render_mode is not None and render_mode not in render_modes(task):
        raise ValueError(f"render_mode must be None or one of {render_modes(task)}, got {render_mode!r}")
    model = task.system.mj_model
    known = ["state", "flat", *(() if model is None else CHANNELS)]
    observed = tuple(observation) if isinstance(observation, (list, tuple)) else (observation,)
    if not observed or any(name not in known for name in observed):
        raise ValueError(f"observation must be one or a list of {known}, got {observation!r}")
    options = PictureOptions(tuple(sorted(set(observed))), not isinstance(observation, str))
    if model is None:
        if camera:
            raise TypeError(f"{task.name} has no camera, and no keyword {next(iter(camera))!r}.")
        return options
    if camera.get("visual_options"):
        warnings.warn("visual_options has no effect: the ray caster draws what MuJoCo shows by default", stacklevel=2)
    size = {name: checked_count(camera[name], name, 1, 2**14) for name in ("width", "height") if name in camera}
    views = _views(task, model, camera)
    as_dict = options.as_dict or bool(options.channels and views[0][0])
    return replace(options, as_dict=as_dict, views=views, width=size.get("width"), height=size.get("height"))


def _views(task: BuiltTask, model: mujoco.MjModel, camera: dict[str, Any]) -> tuple[tuple[str, int | Orbit], ...]:
    given = {key: camera[key] for key in ("camera_id", "camera_name") if camera.get(key) is not None}
    config = camera.get("default_camera_config")
    if len(given) > 1:
        raise ValueError("give camera_id or camera_name, not both")
    for key, listed in given.items():
        if isinstance(listed, (list, tuple)):
            views = tuple((f"_{each}", _view(task, model, config, **{key: each})) for each in listed)
            if not views or None in listed or len(dict(views)) < len(views):
                raise ValueError(f"{key} must list at least one camera, and none twice, got {listed!r}")
            return views
    return (("", _view(task, model, config, **given)),)


def _view(
    task: BuiltTask, model: mujoco.MjModel, config: Any, camera_id: Any = None, camera_name: Any = None
) -> int | Orbit:
    names = [model.camera(index).name for index in range(model.ncam)]
    if camera_name is not None:
        if camera_name not in names:
            raise ValueError(f"{task.keywords['xml_file']} has no camera {camera_name!r}. It has: {names}.")
        return names.index(camera_name)
    if camera_id is not None and checked_count(camera_id, "camera_id", -1, len(names) - 1) >= 0:
        return int(camera_id)
    if config is not None:
        return _orbit(config, model.nbody)
    return names.index("track") if camera_id is None and "track" in names else task.system.orbit


def _orbit(config: Any, bodies: int) -> Orbit:
    if not isinstance(config, Mapping):
        raise TypeError(f"default_camera_config must be a dict, got {type(config).__name__}")
    known = [field.name for field in fields(Orbit)]
    values = dict[str, Any]()
    for key, value in config.items():
        if key == "lookat":
            values[key] = tuple(convert(key, x, float) for x in to_numpy(checked(value, key, (3,))))
        elif key == "trackbodyid":
            values[key] = checked_count(value, key, -1, bodies - 1)
        elif key in known:
            values[key] = convert(key, value, float)
        elif key != "type":  # a positive `trackbodyid` is enough to track
            raise ValueError(f"default_camera_config has no key {key!r}.{alternatives(key, known)}")
    return Orbit(**values)


class LazyFrames(Sequence[Any]):
    """One frame per env, of the moment when `render` was called. Each is drawn when it is asked for."""

    def __init__(self, draw: Callable[[int], Any], count: int) -> None:
        self._draw = cache(draw)
        self._envs = range(count)

    def __len__(self) -> int:
        return len(self._envs)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Any, ...]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return tuple(map(self._draw, self._envs[index])) if isinstance(index, slice) else self._draw(self._envs[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


class Pictures:
    """Whatever draws frames is built at the first one, so an env that may render and does not pays nothing."""

    def __init__(self, name: str, engine: Engine, options: PictureOptions) -> None:
        self._name = name
        self._engine = engine
        self._options = options
        self._window = Window(name, engine.task.system.render_fps)
        self._channels = options.channels
        self._size = (options.height or OBSERVATION_SIZE, options.width or OBSERVATION_SIZE)
        self._groups = engine.program.observation_groups if "state" in options.observed else {}
        self._keys = sorted({*options.observed} - {*CHANNELS} | {*options.image_keys})
        if clashing := {*self._groups} & {*self._keys} - {"state"}:
            raise ValueError(f"the task's observation has a group named {clashing.pop()!r}; give it another name")
        self._as_dict = options.as_dict or bool(self._groups)
        self.changes_observation = self._as_dict or bool(self._channels)
        self._changes = Changes()
        self._observation_cameras: dict[str, Camera] = {}
        self._frame_cameras: dict[bool, dict[str, Camera]] = {}

    def change(self, changes: Changes) -> None:
        """Take the looks of a build. An env calls this before anything else."""
        self._changes = changes
        self._frame_cameras.clear()
        for camera in self._observation_cameras.values():
            camera.change(changes)
        if self._channels and not self._observation_cameras:
            self._observation_cameras = self._cameras((self._engine.num_envs, *self._size), 1, changes)

    def _cameras(self, shape: tuple[int, int, int], samples: int, changes: Changes) -> dict[str, Camera]:
        engine = self._engine
        own = engine.program.own
        shown = {name: tuple(own.of(name)) for name in own.names if name in SHOWN}
        settings = shape, engine.buffers, engine.threads, samples, changes, shown
        return {ending: engine.task.system.camera(view, *settings) for ending, view in self._options.views}

    def observation_space(self, state: spaces.Box) -> spaces.Space[Any]:
        parts: dict[str, spaces.Space[Any]] = {"state": state, "flat": state}
        for name, (entries, shape) in self._groups.items():
            low, high = (bound[entries].reshape(shape) for bound in (state.low, state.high))
            parts[name] = spaces.Box(low, high, dtype=low.dtype.type)
        for ending, camera in self._observation_cameras.items():
            model: mujoco.MjModel = self._engine.task.system.mj_model
            bounds = {
                "rgb": (0, 255),
                "depth": (0, np.float32(camera.scene.far)),
                "segmentation": (-1, model.ngeom - 1),
            }
            for name in self._channels:
                parts[name + ending] = spaces.Box(*bounds[name], self._size + CHANNELS[name][0], CHANNELS[name][1])
        chosen = self._choose(parts)
        return spaces.Dict(chosen) if self._as_dict else chosen

    def _posing(self) -> dict[str, Any]:
        state = self._engine.state
        widths = self._engine.program.kernel.states
        return {key: state[name] for key, name in _POSING.items() if name in state and widths[name].width}

    def final_shapes(self) -> dict[str, tuple[Any, Any]]:
        """The kernel's outputs that `observe_final` needs."""
        posing = self._posing() if self._channels else {}
        return {f"final_{key}": ((x.shape[0], self._engine.num_envs), np.float64) for key, x in posing.items()}

    def observe(self, state: Any) -> Any:
        """The observation, from the kernel's vector. Its images are of the envs as they are."""
        return self._observe(state, self._posing() if self._channels else {})

    def observe_final(self, state: Any, written: Outputs) -> Any:
        """Likewise before an autoreset. `written` has the flags and those of `final_shapes`, on the device."""
        posing = {key: written[f"final_{key}"] for key in _POSING if f"final_{key}" in written}
        return self._observe(state, posing | {"mask": written["flags"][FLAG_ROWS.ended]})

    def _observe(self, state: Any, posing: dict[str, Any]) -> Any:
        parts = {"state": state, "flat": state}
        for name, (entries, shape) in self._groups.items():
            group = state[:, entries]
            parts[name] = group.reshape((len(state), *shape)) if len(shape) != 1 else group
        for ending, camera in self._observation_cameras.items():
            parts |= {name + ending: image for name, image in camera.draw(channels=self._channels, **posing).items()}
        return self._choose(parts)

    def _choose(self, parts: dict[str, Any]) -> Any:
        keys = sorted({*self._keys} - {"state"} | {*self._groups}) if self._groups else self._keys
        return {name: parts[name] for name in keys} if self._as_dict else parts[keys[0]]

    def render(self, mode: str | None) -> Sequence[Any]:
        """The frames; in human mode, this shows the first env and gives None for each."""
        count = self._engine.num_envs
        state = self._engine.state
        if mode is None:
            warnings.warn("render() does nothing unless the env was made with a render_mode", stacklevel=3)
            return (None,) * count
        draw: Callable[..., Any] = partial(self._ray_cast, mode)
        shown = self._posing()
        if painted := self._engine.task.system.painted:
            draw = self._painter
            shown = {name: state[name] for name in painted}
        moment = {name: to_numpy(x)[:, : 1 if mode == "human" else count].copy() for name, x in shown.items()}
        frames = LazyFrames(lambda env: draw(**{name: values[:, env] for name, values in moment.items()}), count)
        if mode != "human":
            return frames
        self._window.show(frames[0])
        return (None,) * count

    def _cameras_for_frames(self, endless_floor: bool) -> list[Camera]:
        if endless_floor not in self._frame_cameras:
            shape = (1, self._options.height or FRAME_SIZE, self._options.width or FRAME_SIZE)
            changes = replace(self._changes, endless_floor=endless_floor)
            self._frame_cameras[endless_floor] = self._cameras(shape, 2, changes)
        return list(self._frame_cameras[endless_floor].values())

    def _ray_cast(self, mode: str, **posing: NDArray[Any]) -> Any:
        """Several cameras' frames stand side by side."""
        channels = {"depth_array": ["depth"], "rgbd_tuple": ["rgb", "depth"]}.get(mode, ["rgb"])
        cameras = self._cameras_for_frames(endless_floor="depth" not in channels)
        scene = cameras[0].scene
        uploaded = {name: self._engine.buffers.upload(values[:, None]) for name, values in posing.items()}
        drawn = [camera.draw(channels=channels, **uploaded) for camera in cameras]
        images = {name: np.hstack([to_numpy(each[name])[0] for each in drawn]) for name in channels}
        if "depth" in images:  # as OpenGL's depth buffer holds it, since that is what Gymnasium returns
            images["depth"] = np.clip((1 - scene.near / images["depth"]) / (1 - scene.near / scene.far), 0, 1)
        return tuple(images.values()) if len(images) > 1 else images[channels[0]]

    @cached_property
    def _painter(self) -> Callable[..., Any]:
        return self._engine.task.system.painter(self._name, self._engine.buffers, self._engine.threads)

    def close(self) -> None:
        self._window.close()
        self._observation_cameras = {}
        self._frame_cameras.clear()
