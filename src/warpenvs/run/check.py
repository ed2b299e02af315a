"""Whether a model file can be simulated, and how closely and how fast, with MuJoCo as the reference."""

import copy
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.physics import Simulation
from warpenvs.physics.importer import problems
from warpenvs.physics.importer.reading import caught_warnings, read_model_file
from warpenvs.physics.importer.sensors import unreadable_sensors

Rows = NDArray[np.float64]

_HOLD = 10  # timesteps for which a control is held, and which lie between two states of a rollout
_EPISODE = 50  # states
_JOINT_NOISE = 0.05  # rad or m at the start, and ten times that per second
_CONTROL_NOISE = 0.25  # of half a control's range
_TIMED_ENVS = 256
_TIMED_STEPS = 20
_ROUNDS = 5


@dataclass(frozen=True)
class Errors:
    """Over states, of the largest difference from MuJoCo divided by 1 + MuJoCo's largest value."""

    median: float | None  # None where that many states did not stay finite
    p90: float | None


@dataclass(frozen=True)
class Comparison:
    states: int
    substeps: int
    qpos_error: Errors
    qvel_error: Errors
    diverged: int  # states that did not stay finite
    overflowed: int  # states with contacts past the capacity
    build_seconds: float  # of CPU time, as are the rates; short if the kernel was cached
    steps_per_second: float  # timesteps, on one thread
    mujoco_steps_per_second: float
    speedup: float  # the median over rounds


@dataclass(frozen=True)
class Report:
    model: str
    dofs: int
    geoms: int
    unsupported: list[str]
    unreadable_sensors: list[str]  # these stop only `sensordata`
    comparison: Comparison | None = None  # None if anything is unsupported


@dataclass(frozen=True)
class _States:
    qpos: Rows
    qvel: Rows
    act: Rows
    ctrl: Rows

    def first(self, count: int) -> "_States":
        return _States(*(values[:count] for values in vars(self).values()))


def check(
    path: str | os.PathLike[str],
    states: int = 1000,
    substeps: int = 1,
    on_progress: Callable[[str], None] = lambda doing: None,
) -> Report:
    """List what is unsupported in an MJCF or URDF file. If nothing is, compare `substeps` timesteps with MuJoCo's."""
    checked_count(states, "states", 1, 1_000_000)
    checked_count(substeps, "substeps", 1, 10_000)
    model = read_model_file(path)
    report = Report(os.fspath(path), model.nv, model.ngeom, problems(model), unreadable_sensors(model))
    if report.unsupported:
        return report
    with caught_warnings():
        return replace(report, comparison=_compare(model, states, substeps, on_progress))


def _compare(model: mujoco.MjModel, count: int, substeps: int, on_progress: Callable[[str], None]) -> Comparison:
    on_progress("rolling out in MuJoCo")
    states = _visited_states(model, count)
    wanted = _converged_step(model, states, substeps)

    on_progress("compiling")
    start = time.process_time()
    sim = Simulation(model, count, "cpu", threads=1)
    build_seconds = time.process_time() - start
    _load(sim, model, states)
    sim.step(states.ctrl, substeps)
    got = sim.qpos.numpy(), sim.qvel.numpy()

    on_progress("timing")
    rounds = _rates(model, states.first(_TIMED_ENVS))
    return Comparison(
        states=count,
        substeps=substeps,
        qpos_error=_errors(got[0], wanted[0]),
        qvel_error=_errors(got[1], wanted[1]),
        diverged=int((~np.isfinite(np.hstack(got)).all(1)).sum()),
        overflowed=int(sim.contact_overflow.numpy().sum()),
        build_seconds=build_seconds,
        steps_per_second=statistics.median(ours for ours, _ in rounds),
        mujoco_steps_per_second=statistics.median(theirs for _, theirs in rounds),
        speedup=statistics.median(ours / theirs for ours, theirs in rounds),
    )


def _restart(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """At the first keyframe, or without one at `qpos0`."""
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)


def _visited_states(model: mujoco.MjModel, count: int) -> _States:
    """Along rollouts from noisy starts, under noise around the start's controls. In random order, and as float32."""
    rng = np.random.default_rng(0)
    data = mujoco.MjData(model)
    rows = []
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]).T
    spread = _CONTROL_NOISE * np.where(model.actuator_ctrllimited, (high - low) / 2, 1.0)
    # Noise must not carry a finger or a drawer far past its limits.
    travel = np.where(model.jnt_limited, np.diff(model.jnt_range)[:, 0], 1.0).clip(max=1.0)[model.dof_jntid]
    _restart(model, data)
    usual = data.ctrl.copy()
    for index in range(count):
        if index % _EPISODE == 0:
            _restart(model, data)
            mujoco.mj_integratePos(model, data.qpos, travel * rng.uniform(-1, 1, model.nv), _JOINT_NOISE)
            data.qvel += 10 * _JOINT_NOISE * travel * rng.normal(size=model.nv)
        data.ctrl = np.clip(usual + spread * rng.normal(size=model.nu), low, high)
        rows.append([data.qpos.copy(), data.qvel.copy(), data.act.copy(), data.ctrl.copy()])
        mujoco.mj_step(model, data, _HOLD)
    order = rng.permutation(count)
    return _States(*(np.array(column, np.float32)[order].astype(float) for column in zip(*rows, strict=True)))


def _load(sim: Simulation, model: mujoco.MjModel, states: _States) -> None:
    sim.reset(keyframe=0 if model.nkey else None)
    sim.set_state(states.qpos, states.qvel, act=states.act)


def _put(model: mujoco.MjModel, data: mujoco.MjData, states: _States, index: int) -> None:
    _restart(model, data)
    for name, values in vars(states).items():
        setattr(data, name, values[index])


def _converged_step(model: mujoco.MjModel, states: _States, substeps: int) -> tuple[Rows, Rows]:
    model = copy.copy(model)
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.tolerance = 1e-15
    model.opt.iterations = 200
    model.opt.ls_iterations = 100
    data = mujoco.MjData(model)
    qpos = np.empty_like(states.qpos)
    qvel = np.empty_like(states.qvel)
    for index in range(len(qpos)):
        _put(model, data, states, index)
        mujoco.mj_step(model, data, substeps)
        qpos[index] = data.qpos
        qvel[index] = data.qvel
    return qpos, qvel


def _errors(got: Rows, want: Rows) -> Errors:
    errors = abs(got - want).max(1) / (1 + abs(want).max(1))
    quantiles = np.quantile(np.where(np.isnan(errors), np.inf, errors), [0.5, 0.9], method="higher")
    return Errors(*(float(each) if np.isfinite(each) else None for each in quantiles))


def _rates(model: mujoco.MjModel, states: _States) -> list[tuple[float, float]]:
    """Timesteps per second of this thread's CPU time, here and in MuJoCo with the file's own solver settings."""
    count = len(states.qpos)
    rounds = []
    sim = Simulation(model, count, "cpu", threads=1)
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)  # `Simulation.step` computes none either
    data = mujoco.MjData(model)
    for _ in range(_ROUNDS):
        _load(sim, model, states)
        ours = _seconds(sim.step, states.ctrl, _TIMED_STEPS)
        theirs = 0.0
        for index in range(count):
            _put(model, data, states, index)
            theirs += _seconds(mujoco.mj_step, model, data, _TIMED_STEPS)
        rounds.append((count * _TIMED_STEPS / ours, count * _TIMED_STEPS / theirs))
    return rounds


def _seconds(function: Callable[..., None], *arguments: object) -> float:
    start = time.thread_time()
    function(*arguments)
    return max(time.thread_time() - start, 1e-9)  # some platforms' clocks are coarse
