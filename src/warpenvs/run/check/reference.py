"""States that MuJoCo and `Simulation` both start from, and MuJoCo's steps from them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.physics import Simulation

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Start:
    qpos: Floats
    qvel: Floats
    act: Floats
    ctrl: Floats

    @staticmethod
    def of(data: mujoco.MjData) -> "Start":
        """Rounded to float32, so that both sides get the same numbers."""
        return Start(*(x.astype(np.float32).astype(float) for x in (data.qpos, data.qvel, data.act, data.ctrl)))

    def put(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        restart(model, data)
        for name, values in vars(self).items():
            setattr(data, name, values)


def restart(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """At the first keyframe, or without one at `qpos0`."""
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)


def load_starts(sim: Simulation, model: mujoco.MjModel, starts: Sequence[Start]) -> Floats:
    """One for each env. Returns their controls."""
    qpos, qvel, act, ctrl = (np.array([getattr(x, name) for x in starts]) for name in vars(starts[0]))
    sim.reset(keyframe=0 if model.nkey else None)
    sim.set_state(qpos, qvel, act=act)
    return ctrl


def converged(model: mujoco.MjModel, tolerance: float = 1e-15) -> mujoco.MjModel:
    """A copy whose solver is Newton's, run to convergence as `Simulation`'s is."""
    model = copy.copy(model)
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.tolerance = tolerance
    model.opt.iterations = 200
    model.opt.ls_iterations = 100
    return model
