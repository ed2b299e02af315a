"""An arm, a target and a loose mesh, with MuJoCo's view of them, for the tests of parameters that differ by env."""

from pathlib import Path

import mujoco
import numpy as np

XML = Path(__file__).with_name("workbench.xml")
MESHES = ["tool_spike", "tool_slab", "wedge"]
LOWER, OBJECT = 2, 3
DRAWS = {
    "mass": [
        {"of": ["upper", "lower"], "range": (0.5, 2), "distribution": "log_uniform"},
        {"of": "lower", "range": (0.1, 0.2), "how": "add"},
    ],
    "com": {"of": "lower", "range": ([-0.03, 0, -0.01], [0.03, 0, 0.02])},
    "frictionloss": {"of": "arm_.*", "range": (0, 0.2), "how": "absolute"},
    "qpos0": {"distribution": "normal", "std": 0.1},
    "kp": (0.5, 1.5),
    "kd": {"range": ([0.5, 2, 1], [1, 3, 1])},
    "friction": {"of": "object", "range": (0.2, 1)},
    "mesh": {"of": "object", "choices": ["tool_.*", "wedge"]},
}


def mujoco_observation(model, qpos, qvel, ctrl):
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    mujoco.mj_step(model, data, 2)
    mujoco.mj_forward(model, data)
    return np.hstack([data.qpos, data.qvel, data.sensordata])


def seen_by_rays(model, qpos, height, width):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    pitch = 2 * np.tan(np.radians(model.cam_fovy[0]) / 2) / height
    seen = np.zeros((height, width, 1), np.int32)
    for row, column in np.ndindex(height, width):
        way = data.cam_xmat[0].reshape(3, 3) @ [
            pitch * (column + 0.5 - width / 2),
            pitch * (height / 2 - row - 0.5),
            -1,
        ]
        mujoco.mj_ray(model, data, data.cam_xpos[0], way, None, True, -1, seen[row, column])
    return seen[..., 0]
