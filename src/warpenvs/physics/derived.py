"""Values that follow from the state, under the names and conventions of `mujoco.MjData`.

Whatever a task does not read is dead code, and costs nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Array, Matrix, Vector, zeros
from warpenvs.physics.forward import Dynamics
from warpenvs.physics.kinematics import Frames, kinematics
from warpenvs.physics.model import Model
from warpenvs.physics.spatial import Pose, cross, join


@dataclass(frozen=True)
class Derived:
    xpos: Matrix  # (nbody, 3): m, in the world
    cfrc_ext: Matrix  # (nbody, 6): contact torque about the tree's centre of mass, then force, in world axes


def derive_from_state(model: Model, qpos: Vector) -> Derived:
    """As Gymnasium has them after a reset, with no contact forces."""
    return _from_frames(model, kinematics(model, qpos))


def derive(model: Model, dynamics: Dynamics) -> Derived:
    return replace(_from_frames(model, dynamics.frames), cfrc_ext=_contact_forces(model, dynamics))


def _from_frames(model: Model, frames: Frames) -> Derived:
    xpos = [
        frames.trees[body.tree].point(pose.position) for body, pose in zip(model.bodies, frames.bodies, strict=True)
    ]
    return Derived(xpos=np.stack(xpos), cfrc_ext=zeros(len(model.bodies), 6))


def _center_of_mass(model: Model, frames: Frames, root: int, tree: int) -> Vector:
    """Of everything that hangs from one child of the world, in the frame of `tree`."""
    moment, mass = zeros(3), 0.0
    for body, pose in zip(model.bodies, frames.bodies, strict=True):
        if body.root == root:
            center = frames.seen_from(tree, body.tree, Pose(pose.point(body.center), pose.rotation)).position
            moment, mass = moment + body.mass * center, mass + body.mass
    return (
        moment * (1 / mass) if mass else frames.seen_from(tree, model.bodies[root].tree, frames.bodies[root]).position
    )


def _contact_forces(model: Model, dynamics: Dynamics) -> Matrix:
    frames, totals = dynamics.frames, Array([zeros(6)] * len(model.bodies))
    for contact, force in dynamics.solver.contact_forces():
        totals[contact.body].add(force)
    centers = {
        key: _center_of_mass(model, frames, *key) for key in dict.fromkeys((b.root, b.tree) for b in model.bodies)
    }
    rows = []
    for index, body in enumerate(model.bodies):
        total, rotation = totals[index].get(), frames.trees[body.tree].rotation
        torque = total[:3] - cross(centers[body.root, body.tree], total[3:])
        rows.append(join(rotation @ torque, rotation @ total[3:]))
    return np.stack(rows)
