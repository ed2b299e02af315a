"""Where the bodies are, and how the joints move them.

Each kinematic tree works in a frame of its own at its top body, which also lends its axes if it floats. Distance from
the world's origin then never enters the dynamics, and float32 is as good after a kilometre as at the start.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from warpenvs.compiler import Matrix, Vector, array, narrow, zeros
from warpenvs.geometry.spatial import Pose, axis_rotation, force_at, join, narrowed, quaternion_matrix, unit_quaternion
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import Body, Joint, JointType


@dataclass(frozen=True)
class Frames:
    trees: dict[int, Pose]  # in the world; a position is as precise as the qpos that it came from
    bodies: list[Pose]  # each in the frame of its tree
    axes: Matrix  # (nv, 6): the motion that each dof gives at unit speed, in the frame of its tree
    shared: int  # the tree in whose frame things of different trees meet

    def seen_from(self, tree: int, other: int, pose: Pose) -> Pose:
        """A pose in the frame of the tree `other`, in the frame of `tree`."""
        if other == tree:
            return pose
        own, theirs = self.trees[tree], self.trees[other]
        offset = narrowed(theirs.position - own.position) + theirs.rotation @ pose.position
        return Pose(own.rotation.T @ offset, own.rotation.T @ (theirs.rotation @ pose.rotation))

    def shared_pose(self, model: Model, body: int) -> Pose:
        return self.seen_from(self.shared, model.bodies[body].tree, self.bodies[body])

    def shared_tree(self, tree: int) -> Pose:
        return self.seen_from(self.shared, tree, Pose.identity())

    def shared_axes(self, model: Model) -> Matrix:
        axes = self.axes.copy()
        for body in (model.bodies[link] for link in model.links if model.bodies[link].tree != self.shared):
            axes[body.dofs] = list(map(self.shared_tree(body.tree).motion, axes[body.dofs]))
        return axes


def carrying_joints(body: Body) -> int:
    """How many of a top body's joints only carry its tree around: a free joint, or the slides that come first."""
    turning = (JointType.HINGE, JointType.BALL)
    return next((k for k, joint in enumerate(body.joints) if joint.type in turning), len(body.joints))


def narrow_qpos(model: Model, qpos: Vector) -> Vector:
    """`qpos` in working precision, but for the coordinates that carry a tree, which can grow without bound."""
    result = narrowed(qpos)
    for body in model.tops:
        for joint in body.joints[: carrying_joints(body)]:
            carrying = slice(joint.qposadr, joint.qposadr + (3 if body.floats else 1))
            result[carrying] = qpos[carrying]
    return result


def kinematics(model: Model, qpos: Vector) -> Frames:
    frames = Frames({WORLD: Pose.identity()}, [Pose.identity()], zeros(model.nv, 6), model.main_tree)
    for index, body in enumerate(model.bodies[1:], start=1):
        pose = frames.bodies[body.parent] @ body.pose
        joints = body.joints
        if body.tree == index:
            frames.trees[index], pose = _place_tree(body, pose, qpos, frames.axes)
            joints = joints[carrying_joints(body) :]
        for joint in joints:
            amount = narrow(qpos[joint.qposadr]) - joint.reference
            anchor = pose.point(joint.position)
            if joint.type == JointType.SLIDE:
                frames.axes[joint.dof, 3:] = axis = pose.rotation @ joint.axis
                pose = Pose(pose.position + amount * axis, pose.rotation)
                continue
            if joint.type == JointType.BALL:
                rotation = pose.rotation @ quaternion_matrix(joint_quaternion(joint, qpos))
                axes = list(rotation.T)
            else:
                rotation = pose.rotation @ axis_rotation(joint.axis, amount)
                axes = [pose.rotation @ joint.axis]
            frames.axes[joint.dofs] = [np.roll(force_at(anchor, axis), 3) for axis in axes]
            pose = Pose(anchor - rotation @ joint.position, rotation)
        frames.bodies.append(pose)
    return frames


def joint_quaternion(joint: Joint, qpos: Vector) -> Vector:
    return unit_quaternion(narrowed(qpos[joint.quaternion]))


def with_mocap(model: Model, values: Vector) -> Model:
    """The model with its mocap bodies at these positions and quaternions, seven numbers for each."""
    bodies = list(model.bodies)
    for index, row in zip(model.mocaps, narrowed(array(values)).reshape(-1, 7), strict=True):
        turn = unit_quaternion(row[3:])
        bodies[index] = replace(bodies[index], pose=Pose(row[:3], quaternion_matrix(turn)), orientation=turn)
    return replace(model, bodies=tuple(bodies)) if model.mocaps else model


def _place_tree(body: Body, rest: Pose, qpos: Vector, axes: Matrix) -> tuple[Pose, Pose]:
    """Apply the carrying joints and fill in their axes. Returns the tree's frame, and the body's pose in it."""
    if body.floats:
        address = body.joints[0].qposadr
        dof = body.joints[0].dof
        axes[dof : dof + 6] = np.roll(np.eye(6), 3, axis=1)
        rotation = quaternion_matrix(joint_quaternion(body.joints[0], qpos))
        return Pose(qpos[address : address + 3], rotation), Pose.identity()
    position = rest.position
    for joint in body.joints[: carrying_joints(body)]:
        axes[joint.dof, 3:] = axis = rest.rotation @ joint.axis
        position = position + (qpos[joint.qposadr] - joint.reference) * axis
    return Pose(position, array(np.eye(3))), Pose(zeros(3), rest.rotation)


def to_tree_axes(model: Model, frames: Frames, values: Vector) -> Vector:
    """Velocities, accelerations or forces, from MuJoCo's dofs to those of `Frames.axes`.

    They differ in a free joint's translation only, which MuJoCo gives along the world's axes.
    """
    return _turn_translations(model, {tree: pose.rotation.T for tree, pose in frames.trees.items()}, values)


def from_tree_axes(model: Model, frames: Frames, values: Vector) -> Vector:
    return _turn_translations(model, {tree: pose.rotation for tree, pose in frames.trees.items()}, values)


def _turn_translations(model: Model, rotations: dict[int, Matrix], values: Vector) -> Vector:
    for tree, rotation in rotations.items():
        if model.bodies[tree].floats:
            dof = model.bodies[tree].dofs[0]
            values = join(values[:dof], rotation @ values[dof : dof + 3], values[dof + 3 :])
    return values


def link_motions(model: Model, axes: Matrix, rates: Vector) -> dict[int, Vector]:
    """Each link's spatial velocity from those of the dofs, or the like for accelerations."""
    motions = {WORLD: zeros(6)}
    for link in model.links:
        own = (axes[dof] * rates[dof] for dof in model.bodies[link].dofs)
        motions[link] = sum(own, start=motions[model.parent_link(link)])
    return motions


def on_dofs(model: Model, axes: Matrix, forces: Iterable[tuple[int, Vector]]) -> Vector:
    """The force on each dof, from spatial forces on bodies."""
    totals = {link: zeros(6) for link in (WORLD, *model.links)}
    result = zeros(model.nv)
    for body, force in forces:
        totals[model.bodies[body].weld] += force
    for link in reversed(model.links):
        totals[model.parent_link(link)] += totals[link]
        result[model.bodies[link].dofs] = axes[model.bodies[link].dofs] @ totals[link]
    return result
