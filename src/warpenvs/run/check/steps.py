"""The error and the speed of a few timesteps, from states that MuJoCo visits."""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from warpenvs.physics import Simulation
from warpenvs.run.check.reference import Floats, Start, converged, load_starts, restart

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


def compare(
    model: mujoco.MjModel, count: int, substeps: int, full_range: bool, on_progress: Callable[[str], None]
) -> Comparison:
    on_progress("rolling out in MuJoCo")
    states = _visited_states(model, count, full_range)
    wanted = _converged_step(model, states, substeps)

    on_progress("compiling")
    start = time.process_time()
    sim = Simulation(model, count, "cpu", threads=1)
    build_seconds = time.process_time() - start
    sim.step(load_starts(sim, model, states), substeps)
    got = sim.qpos.numpy(), sim.qvel.numpy()

    on_progress("timing")
    rounds = _rates(model, states[:_TIMED_ENVS])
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


def _visited_states(model: mujoco.MjModel, count: int, full_range: bool) -> list[Start]:
    """Along rollouts from noisy starts, under controls around the start's or over their range. In random order."""
    rng = np.random.default_rng(0)
    data = mujoco.MjData(model)
    rows = []
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]).T
    spread = _CONTROL_NOISE * np.where(model.actuator_ctrllimited, (high - low) / 2, 1.0)
    # Noise must not carry a finger or a drawer far past its limits.
    travel = np.where(model.jnt_limited, np.diff(model.jnt_range)[:, 0], 1.0).clip(max=1.0)[model.dof_jntid]
    restart(model, data)
    usual = data.ctrl.copy()
    for index in range(count):
        if index % _EPISODE == 0:
            restart(model, data)
            mujoco.mj_integratePos(model, data.qpos, travel * rng.uniform(-1, 1, model.nv), _JOINT_NOISE)
            data.qvel += 10 * _JOINT_NOISE * travel * rng.normal(size=model.nv)
        data.ctrl = np.clip(usual + spread * rng.normal(size=model.nu), low, high)
        if full_range:
            data.ctrl = rng.uniform(*np.where(model.actuator_ctrllimited, [low, high], [usual - 1, usual + 1]))
        rows.append(Start.of(data))
        mujoco.mj_step(model, data, _HOLD)
    return [rows[index] for index in rng.permutation(count)]


def _converged_step(model: mujoco.MjModel, states: list[Start], substeps: int) -> tuple[Floats, Floats]:
    model = converged(model)
    data = mujoco.MjData(model)
    qpos = np.empty((len(states), model.nq))
    qvel = np.empty((len(states), model.nv))
    for index, state in enumerate(states):
        state.put(model, data)
        mujoco.mj_step(model, data, substeps)
        qpos[index] = data.qpos
        qvel[index] = data.qvel
    return qpos, qvel


def _errors(got: Floats, want: Floats) -> Errors:
    errors = abs(got - want).max(1) / (1 + abs(want).max(1))
    quantiles = np.quantile(np.where(np.isnan(errors), np.inf, errors), [0.5, 0.9], method="higher")
    return Errors(*(float(each) if np.isfinite(each) else None for each in quantiles))


def _rates(model: mujoco.MjModel, states: list[Start]) -> list[tuple[float, float]]:
    """Timesteps per second of this thread's CPU time, here and in MuJoCo with the file's own solver settings."""
    count = len(states)
    rounds = []
    sim = Simulation(model, count, "cpu", threads=1)
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)  # `Simulation.step` computes none either
    data = mujoco.MjData(model)
    for _ in range(_ROUNDS):
        ours = _seconds(sim.step, load_starts(sim, model, states), _TIMED_STEPS)
        theirs = 0.0
        for state in states:
            state.put(model, data)
            theirs += _seconds(mujoco.mj_step, model, data, _TIMED_STEPS)
        rounds.append((count * _TIMED_STEPS / ours, count * _TIMED_STEPS / theirs))
    return rounds


def _seconds(function: Callable[..., None], *arguments: object) -> float:
    start = time.thread_time()
    function(*arguments)
    return max(time.thread_time() - start, 1e-9)  # some platforms' clocks are coarse
