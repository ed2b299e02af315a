"""The libraries that the benchmark compares, each set up to step one task with random actions."""

import importlib.util
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium
import mujoco
import warp as wp

from warpenvs.compiler.device import quiet, resolve_device
from warpenvs.envs.building import build_task
from warpenvs.envs.mujoco_task import MujocoTask
from warpenvs.envs.registry import TASKS, entry
from warpenvs.physics.importer import caught_warnings
from warpenvs.run.policies import random_actions

# Libraries that step envs one by one cost the same per env in any batch, and thousands would only take longer to build.
MAX_SERIAL_ENVS = 64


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


def _actions(space: gymnasium.Space[Any], num_envs: int, convert: Callable[[Any], Any] = lambda x: x) -> Iterator[Any]:
    """Drawn ahead, so that drawing is not timed."""
    draw = random_actions(space, num_envs, seed=0)
    return itertools.cycle([convert(draw()) for _ in range(max(8, min(256, 2**21 // num_envs)))])


def _require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise Unavailable("not installed")


def ours(setting: Setting) -> Contender:
    on_cpu, count = setting.device == "cpu", setting.num_envs
    options: dict[str, Any] = {"device": setting.device, "threads": setting.threads}
    envs = gymnasium.make_vec(entry(setting.task).id, count, output="numpy" if on_cpu else "torch", **options)
    envs.reset(seed=0)
    if on_cpu:
        actions = _actions(envs.single_action_space, count)
        return Contender(lambda: envs.step(next(actions)), count, f"NumPy, threads={setting.threads}")
    import torch

    tensors = _actions(envs.single_action_space, count, lambda x: torch.tensor(x, device=setting.device))
    how = f"torch, {setting.device}"
    return Contender(lambda: envs.step(next(tensors)), count, how, lambda: torch.cuda.synchronize(setting.device))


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
    actions = _actions(build_task(setting.task, {}, ()).action_space(), setting.num_envs)
    return Contender(lambda: envs.step(next(actions)), setting.num_envs, f"NumPy, threads={setting.threads}")


def mujoco_warp(setting: Setting) -> Contender:
    """The task's physics alone: no observation, reward or reset."""
    task, device = build_task(setting.task, {}, ()), resolve_device(setting.device)
    if not isinstance(task, MujocoTask):
        raise Unavailable("not a MuJoCo task")
    _require("mujoco_warp")
    count = setting.num_envs if device.is_cuda else min(setting.num_envs, MAX_SERIAL_ENVS)
    task.mj_model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # it has no PGS
    actions = _actions(task.action_space(), count, lambda x: wp.array(x, device=device))

    def physics() -> None:
        for _ in range(task.frame_skip):
            mjw.step(model, data)

    with quiet(), wp.ScopedDevice(device):
        import mujoco_warp as mjw

        model, data = mjw.put_model(task.mj_model), mjw.make_data(task.mj_model, nworld=count, njmax=128)
        physics()
        if device.is_cuda:
            with wp.ScopedCapture() as capture:
                physics()

    def step() -> None:
        with wp.ScopedDevice(device):
            wp.copy(data.ctrl, next(actions))
            wp.capture_launch(capture.graph) if device.is_cuda else physics()

    how = f"physics only, {device.alias if device.is_cuda else 'one thread'}"
    return Contender(step, count, how, lambda: wp.synchronize_device(device))


CONTENDERS = {"warpenvs": ours, "gymnasium": reference, "envpool": env_pool, "mujoco-warp": mujoco_warp}
