"""The libraries that the benchmark compares, each set up to step one task with random actions."""

import functools
import importlib.util
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import mujoco
import mujoco.rollout
import numpy as np
import warp as wp
from numpy.typing import NDArray

from warpenvs.compiler.runtime.device import quiet, resolve_device
from warpenvs.envs.building import build_task
from warpenvs.envs.registry import TASKS, entry
from warpenvs.physics.importer.reading import caught_warnings
from warpenvs.run.policies import random_actions
from warpenvs.task.built import BuiltTask

# Libraries that step envs one by one cost the same per env in any batch, and thousands would only take longer to build.
MAX_SERIAL_ENVS = 64
# Env steps to a call of `mujoco.rollout`. Each call loses the solver's warm start, and only between calls can an
# episode restart.
_ROLLOUT_STEPS = 5
_PROBING_ENVS = 16
_PROBING_STEPS = 1000


class Unavailable(Exception):
    """A library cannot run here. The message says why."""


@dataclass(frozen=True)
class Setting:
    task: str
    num_envs: int
    threads: int
    device: str  # "cpu", or such as "cuda:0"


@dataclass(frozen=True)
class Contender:
    step: Callable[[], object]
    num_envs: int
    how: str  # what is measured, in a few words
    wait: Callable[[], object] = lambda: None  # until the steps so far are done
    steps_per_call: int = 1  # of each env


def _actions(
    space: gymnasium.Space[Any], num_envs: int, convert: Callable[[Any], Any] = lambda x: x, most: int = 256
) -> Iterator[Any]:
    """Drawn ahead, so that drawing is not timed."""
    draw = random_actions(space, num_envs, seed=0)
    return itertools.cycle([convert(draw()) for _ in range(max(8, min(most, 2**21 // num_envs)))])


def _require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Unavailable("not installed")


def _our_envs(setting: Setting, output: str) -> Any:
    options: dict[str, Any] = {"device": setting.device, "threads": setting.threads}
    envs = gymnasium.make_vec(entry(setting.task).id, setting.num_envs, output=output, **options)
    envs.reset(seed=0)
    return envs


def _tensor_actions(envs: Any) -> Iterator[Any]:
    import torch

    return _actions(envs.single_action_space, envs.num_envs, lambda x: torch.tensor(x, device=envs.device))


def ours(setting: Setting) -> Contender:
    count = setting.num_envs
    if setting.device == "cpu":
        envs = _our_envs(setting, "numpy")
        actions = _actions(envs.single_action_space, count)
        return Contender(lambda: envs.step(next(actions)), count, f"NumPy, threads={setting.threads}")
    envs = _our_envs(setting, "torch")
    tensors = _tensor_actions(envs)
    wait = functools.partial(wp.synchronize_device, setting.device)
    return Contender(lambda: envs.step(next(tensors)), count, f"torch, {setting.device}", wait)


def ours_in_a_graph(setting: Setting) -> Contender:
    """Each step copies the actions into the captured tensor, and replays."""
    import torch

    envs = _our_envs(setting, "torch")
    graph = torch.cuda.CUDAGraph()
    tensors = _tensor_actions(envs)
    actions = next(tensors).clone()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(setting.device)):
        envs.step(actions)

    def step() -> None:
        actions.copy_(next(tensors))
        graph.replay()

    # Through `envs`, which must outlive the graph.
    return Contender(step, setting.num_envs, f"CUDA graph, {envs.device}", lambda: wp.synchronize_device(envs.device))


def _require_standard(task: str) -> None:
    if task not in TASKS:
        raise Unavailable("it has no such task")


def reference(setting: Setting) -> Contender:
    _require_standard(setting.task)
    vectorised = gymnasium.spec(setting.task).vector_entry_point is not None
    count = setting.num_envs if vectorised else min(setting.num_envs, MAX_SERIAL_ENVS)
    try:
        with caught_warnings():  # HalfCheetah has one for each env
            envs = gymnasium.make_vec(setting.task, count)
    except (ImportError, gymnasium.error.DependencyNotInstalled):
        raise Unavailable("needs gymnasium[mujoco]") from None
    envs.reset(seed=0)
    actions = _actions(envs.single_action_space, count)
    return Contender(lambda: envs.step(next(actions)), count, f"{type(envs).__name__}, one thread")


def env_pool(setting: Setting) -> Contender:
    _require_standard(setting.task)
    _require("envpool")
    import envpool

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")  # about the spaces that EnvPool declares
        envs = envpool.make_gymnasium(setting.task, num_envs=setting.num_envs, num_threads=setting.threads, seed=0)
        envs.reset()
    actions = _actions(build_task(setting.task, {}, ()).action_space, setting.num_envs)
    return Contender(lambda: envs.step(next(actions)), setting.num_envs, f"NumPy, threads={setting.threads}")


def _physics_of(setting: Setting) -> BuiltTask:
    """For the libraries that step a task's model alone, with no observation or reward, and its actions as controls."""
    task = build_task(setting.task, {}, ())
    if task.system.mj_model is None:
        raise Unavailable("not a MuJoCo task")
    if task.action_space.shape != (task.rules.model.nu,):
        raise Unavailable("its actions are not the model's controls")
    return task


def episode_length(setting: Setting) -> int:
    """The mean under random actions, in env steps."""
    envs = _our_envs(replace(setting, num_envs=_PROBING_ENVS), "numpy")
    actions = _actions(envs.single_action_space, _PROBING_ENVS)
    ends = 0
    for _ in range(_PROBING_STEPS):
        ends += int(np.logical_or(*envs.step(next(actions))[2:4]).sum())
    envs.close()
    return round(_PROBING_ENVS * _PROBING_STEPS / ends) if ends else _PROBING_STEPS


def restarts(num_envs: int, length: int, steps: int = 1) -> Iterator[NDArray[np.bool_]]:
    """Which envs start again before each stretch of so many steps, for episodes of this length that end in turn.

    Without them a robot that falls would stay on the floor, where it costs more than the task's upright ones do.
    """
    for done in itertools.count(0, steps):
        yield (np.arange(num_envs) * length // num_envs + done) % length < steps


def mujoco_rollout(setting: Setting) -> Contender:
    """C MuJoCo in open loop, with no Python between the steps of a call."""
    task = _physics_of(setting)
    threads = setting.threads
    model = task.rules.model
    count = min(setting.num_envs, MAX_SERIAL_ENVS * threads)
    pool = mujoco.rollout.Rollout(nthread=threads if threads > 1 else 0)
    datas = [mujoco.MjData(model) for _ in range(threads)]
    whole = mujoco.mjtState.mjSTATE_FULLPHYSICS
    start = np.empty(mujoco.mj_stateSize(model, whole))
    mujoco.mj_getState(model, datas[0], start, whole)
    states = np.tile(start, (count, _ROLLOUT_STEPS * task.rules.frame_skip, 1))
    restarting = restarts(count, episode_length(setting), _ROLLOUT_STEPS)

    def held(actions: Any) -> Any:
        return np.repeat(actions.reshape(count, _ROLLOUT_STEPS, -1).astype(float), task.rules.frame_skip, axis=1)

    controls = _actions(task.action_space, count * _ROLLOUT_STEPS, held, most=32)

    def step() -> object:
        initial = np.where(next(restarting)[:, None], start, states[:, -1])
        return pool.rollout(model, datas, initial, next(controls), state=states)[0]

    return Contender(step, count, f"physics only, threads={threads}", steps_per_call=_ROLLOUT_STEPS)


def mujoco_warp(setting: Setting) -> Contender:
    task = _physics_of(setting)
    device = resolve_device(setting.device)
    _require("mujoco_warp")
    count = setting.num_envs if device.is_cuda else min(setting.num_envs, MAX_SERIAL_ENVS)
    task.rules.model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # it has no PGS
    actions = _actions(task.action_space, count, lambda x: wp.array(x, device=device))
    length = episode_length(setting)
    masks = itertools.cycle([wp.array(x, device=device) for x in itertools.islice(restarts(count, length), length)])
    restarting = wp.zeros(count, dtype=wp.bool, device=device)
    action = wp.clone(next(actions))

    def physics() -> None:
        mjw.reset_data(model, data, restarting)
        wp.copy(data.ctrl, action)
        for _ in range(task.rules.frame_skip):
            mjw.step(model, data)

    with quiet(), wp.ScopedDevice(device):
        import mujoco_warp as mjw

        model = mjw.put_model(task.rules.model)
        data = mjw.make_data(task.rules.model, nworld=count, njmax=128)
        model.opt.warn_overflow = 0  # or each world that overflows would print at every step
        physics()
        if device.is_cuda:
            with wp.ScopedCapture() as capture:
                physics()

    def step() -> None:
        with wp.ScopedDevice(device):
            wp.copy(action, next(actions))
            wp.copy(restarting, next(masks))
            wp.capture_launch(capture.graph) if device.is_cuda else physics()

    how = f"physics only, {device.alias if device.is_cuda else 'one thread'}"
    return Contender(step, count, how, lambda: wp.synchronize_device(device))


CONTENDERS = {
    "warpenvs": ours,
    "warpenvs-graph": ours_in_a_graph,
    "gymnasium": reference,
    "envpool": env_pool,
    "mujoco-warp": mujoco_warp,
    "mujoco-rollout": mujoco_rollout,
}
