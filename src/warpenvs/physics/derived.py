"""Values that follow from the state, under the names and conventions of `mujoco.MjData`.

Whatever a task does not read is dead code, and costs nothing.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Array, Matrix, Vector, zeros
from warpenvs.physics.forward import Dynamics
from warpenvs.physics.kinematics import Frames, kinematics
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.spatial import cross, join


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
    members = [(body, pose) for body, pose in zip(model.bodies, frames.bodies, strict=True) if body.root == root]
    centers = [frames.seen_from(tree, body.tree, pose).point(body.center) for body, pose in members]
    masses = np.array([body.mass for body, _ in members])
    return masses / masses.sum() @ np.stack(centers) if masses.any() else centers[0]


def _contact_forces(model: Model, dynamics: Dynamics) -> Matrix:
    frames, on_bodies = dynamics.frames, zeros(len(model.bodies), 6)
    if not model.couples:
        return on_bodies
    totals = Array([zeros(6)] * len(model.couples))
    for couple, force in dynamics.solver.contact_forces():
        totals[couple].add(force)
    center = functools.cache(functools.partial(_center_of_mass, model, frames))
    for (first, second), couple in model.couples.items():
        total, tree = totals[couple].get(), model.bodies[second].tree
        for body, sign in ((first, -1), (second, 1)):
            if body != WORLD:
                torque = total[:3] - cross(center(model.bodies[body].root, tree), total[3:])
                on_bodies[body] += sign * join(*[frames.trees[tree].rotation @ part for part in (torque, total[3:])])
    return on_bodies
