"""A spring between a point of a body and the mouse, as an impulse before each step."""

from dataclasses import dataclass

import mujoco
import numpy as np

from warpenvs.run.view.mirror import Floats

# Of the point's acceleration, so that a push suits a body of any mass. The damping is critical.
STIFFNESS = 100.0  # 1/s²
DAMPING = 20.0  # 1/s


@dataclass(frozen=True)
class Push:
    env: int
    geom: int
    grip: Floats  # m, the point that is held, in the geom's frame
    target: Floats  # m, in the env's world


def grip_at(model: mujoco.MjModel, data: mujoco.MjData, geom: int, point: Floats) -> Floats:
    """Within the geom's box, since the browser may have shown it where it was a few frames ago."""
    center, half = np.split(model.geom_aabb[geom], 2)
    grip = (point - data.geom_xpos[geom]) @ data.geom_xmat[geom].reshape(3, 3)
    return np.clip(grip, center - half, center + half)


def velocity_change(model: mujoco.MjModel, data: mujoco.MjData, push: Push, dt: float) -> Floats:
    """What `dt` seconds of the spring add to `qvel`. `data` has been through `mj_forward`."""
    point = data.geom_xpos[push.geom] + data.geom_xmat[push.geom].reshape(3, 3) @ push.grip
    jacobian = np.zeros((3, model.nv))
    mujoco.mj_jac(model, data, jacobian, None, point, model.geom_bodyid[push.geom])
    response = np.zeros((3, model.nv))  # of qvel, to a unit impulse along each axis
    mujoco.mj_solveM(model, data, response, jacobian)
    mobility = jacobian @ response.T  # 1/kg
    if np.trace(mobility) < mujoco.mjMINVAL:  # as on a hinge's axis
        return np.zeros(model.nv)
    mass = 3 / np.trace(mobility)
    # The spring reads the position and velocity at the step's end, which keeps it stable however long the step is.
    resistance = DAMPING + STIFFNESS * dt
    wanted = dt * (STIFFNESS * (push.target - point) - resistance * (jacobian @ data.qvel))
    impulse = np.linalg.solve(np.eye(3) / mass + dt * resistance * mobility, wanted)
    return impulse @ response
