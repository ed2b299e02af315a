"""The states that a reset can go to."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.physics.model import Model
from warpenvs.physics.switching import RELPOSE_SIZE


def keyframes(source: mujoco.MjModel, model: Model) -> tuple[list[str], NDArray[np.float64]]:
    """Their names; and a row of all that `state_sizes` lists for the model, then for each."""
    relposes = np.zeros(RELPOSE_SIZE * source.neq)
    rows = [np.r_[source.qpos0, np.zeros(2 * source.nv + source.na), model.mocap0, np.zeros(source.nu), relposes]]
    for key in map(source.key, range(source.nkey)):
        mocap = np.c_[key.mpos.reshape(-1, 3), key.mquat.reshape(-1, 4)].ravel()
        rows.append(np.r_[key.qpos, key.qvel, np.zeros(source.nv), key.act, mocap, key.ctrl, relposes])
    return [source.key(index).name for index in range(source.nkey)], np.array(rows)
