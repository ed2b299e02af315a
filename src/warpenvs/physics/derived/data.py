"""Values that follow from a state, under the names and conventions of `mujoco.MjData`.

Each is traced when it is first asked for, so what a task does not read costs nothing.
"""

from functools import cached_property

import numpy as np

from warpenvs.compiler import List, Matrix, Vector, array, narrow, remembered, sincos, zeros
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.spatial import Pose, cross, join, lower, narrowed, quaternion_product, symmetric, velocity_at
from warpenvs.physics.derived.constraint_forces import ConstraintForces, constraint_forces
from warpenvs.physics.derived.contact_totals import ListedContact, contact_list, list_solved
from warpenvs.physics.derived.solver_sensors import solver_readings
from warpenvs.physics.forward import Dynamics, State, forward
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.smooth.actuation import Actuation, actuation
from warpenvs.physics.smooth.dynamics import (
    coasting,
    falling_bases,
    joint_space,
    link_loads,
    needed_force,
    spatial_inertia,
)
from warpenvs.physics.smooth.forces import applied_to_bodies, tension
from warpenvs.physics.smooth.kinematics import (
    Frames,
    from_tree_axes,
    joint_quaternion,
    kinematics,
    link_motions,
    on_dofs,
    to_tree_axes,
)
from warpenvs.physics.smooth.tendons import Coordinate, tendon_coordinates


class Derived:
    """Without `solved`, these are the values after `mj_forward`, which leaves `cfrc_ext` at zero.

    Those under other names than MuJoCo's have a spatial vector in the frame of its body's tree.
    """

    def __init__(
        self,
        model: Model,
        qpos: Vector,
        qvel: Vector,
        ctrl: Vector,
        solved: ConstraintForces | None,
        act: Vector | None = None,
        sensed: dict[int, Vector] | None = None,
        listed: List[ListedContact] | None = None,
    ) -> None:
        self.model = model
        self.qpos = qpos
        self.qvel = narrowed(qvel)
        self._ctrl = ctrl
        self._solved = solved
        self._sensed = sensed
        self._listed = listed
        self._act = zeros(model.na) if act is None else narrowed(act)
        self._centers: dict[tuple[int, int], Vector] = {}

    @cached_property
    def _dynamics(self) -> Dynamics:
        return forward(self.model, State(self.qpos, self.qvel, zeros(self.model.nv), self._act), self._ctrl)

    @cached_property
    def constraint_forces(self) -> ConstraintForces:
        return remembered(self._solved) if self._solved else constraint_forces(self.model, self._dynamics)

    @cached_property
    def solver_readings(self) -> dict[int, Vector]:
        return solver_readings(self.model, self._dynamics) if self._sensed is None else remembered(self._sensed)

    @cached_property
    def contacts(self) -> List[ListedContact]:
        """With their forces."""
        if self._listed is not None:
            return self._listed
        listed = contact_list(self.model)
        list_solved(self.model, self._dynamics, listed)
        return listed

    @cached_property
    def rates(self) -> Vector:
        """`qvel` in the dofs of `Frames.axes`."""
        return to_tree_axes(self.model, self.frames, self.qvel)

    @cached_property
    def velocities(self) -> list[Vector]:
        motions = link_motions(self.model, self.frames.axes, self.rates)
        return [motions[body.weld] for body in self.model.bodies]

    @cached_property
    def accelerations(self) -> list[Vector]:
        """With gravity as an upward acceleration, as an accelerometer feels it."""
        model = self.model
        frames = self.frames
        driven = link_motions(model, frames.axes, self.constraint_forces.acceleration)
        bases = falling_bases(model, frames)
        coasts = {link: motion[1] for link, motion in coasting(model, frames.axes, self.rates, bases).items()}
        return [driven[body.weld] + coasts.get(body.weld, bases[WORLD]) for body in model.bodies]

    @cached_property
    def external_forces(self) -> list[Vector]:
        """Of contacts, connects, welds and tendons through sites, and those that are applied."""
        frames = self.frames
        shared = self.constraint_forces.contacts + self.constraint_forces.attachments
        tensions = [-tension(*each, self.rates) for each in zip(self.model.tendons, self.tendons, strict=True)]
        for size, at in zip(
            [*tensions, *self.actuation.forces], self.tendons + self.actuation.coordinates, strict=True
        ):
            for body, push in at.body_forces:
                shared[body] += size * push
        forces = [
            frames.seen_from(body.tree, frames.shared, Pose.identity()).force(force)
            for body, force in zip(self.model.bodies, shared, strict=True)
        ]
        for body, force in applied_to_bodies(self.model, frames):
            forces[body] = forces[body] + force
        return forces

    def joint_force(self, top: int) -> Vector:
        """With which a body's parent carries it and all below it."""
        bodies = self.model.bodies
        frames = self.frames
        total = zeros(6)
        for index in self.model.subtree(top):
            inertia = spatial_inertia(bodies[index], frames.bodies[index])
            force = (
                needed_force(inertia, self.velocities[index], self.accelerations[index]) - self.external_forces[index]
            )
            total += frames.seen_from(bodies[top].tree, bodies[index].tree, Pose.identity()).force(force)
        return total

    @cached_property
    def frames(self) -> Frames:
        return kinematics(self.model, self.qpos)

    def _in_world(self, body: int, point: Vector) -> Vector:
        """From the frame of the body's tree."""
        return self.frames.trees[self.model.bodies[body].tree].point(point)

    def center(self, top: int, tree: int) -> Vector:
        """The centre of mass of a body and all below it, in the frame of `tree`."""
        if (top, tree) not in self._centers:
            bodies = self.model.bodies
            frames = self.frames
            members = self.model.subtree(top)
            poses = [frames.seen_from(tree, bodies[index].tree, frames.bodies[index]) for index in members]
            centers = np.stack([pose.point(bodies[index].center) for index, pose in zip(members, poses, strict=True)])
            masses = array([bodies[index].mass for index in members])
            self._centers[top, tree] = centers[0] if same(masses.sum(), 0) else masses * (1 / masses.sum()) @ centers
        return self._centers[top, tree]

    @cached_property
    def xpos(self) -> Matrix:
        """(nbody, 3): the bodies' origins."""
        return np.stack([self._in_world(body, pose.position) for body, pose in enumerate(self.frames.bodies)])

    @cached_property
    def xmat(self) -> Matrix:
        """(nbody, 3, 3): their orientations."""
        frames = self.frames
        bodies = self.model.bodies
        return np.stack(
            [frames.trees[b.tree].rotation @ p.rotation for b, p in zip(bodies, frames.bodies, strict=True)]
        )

    @cached_property
    def xquat(self) -> Matrix:
        """(nbody, 4): the same, with the signs that MuJoCo's have."""
        turns = [array([1.0, 0.0, 0.0, 0.0])]
        for body in self.model.bodies[1:]:
            turn = quaternion_product(turns[body.parent], array(body.orientation))
            for joint in body.joints:
                if joint.type == JointType.FREE:
                    turn = joint_quaternion(joint, self.qpos)
                elif joint.type == JointType.BALL:
                    turn = quaternion_product(turn, joint_quaternion(joint, self.qpos))
                elif joint.type == JointType.HINGE:
                    sine, cosine = sincos(0.5 * (narrow(self.qpos[joint.qposadr]) - joint.reference))
                    turn = quaternion_product(turn, join([cosine], sine * array(joint.axis)))
            turns.append(turn)
        return np.stack(turns)

    def placed(self, body: int, pose: Pose) -> Pose:
        """A pose in a body's frame, in the world's."""
        return self.frames.trees[self.model.bodies[body].tree] @ (self.frames.bodies[body] @ pose)

    @cached_property
    def subtree_com(self) -> Matrix:
        """(nbody, 3): the centre of mass of each body with all below it. Row 0 is that of the whole model."""
        model = self.model
        # The world has no tree of its own to keep the sum precise, and borrows the first.
        trees = [body.tree or model.links[0] for body in model.bodies]
        return np.stack([self._in_world(tree, self.center(top, tree)) for top, tree in enumerate(trees)])

    @cached_property
    def site_xpos(self) -> Matrix:
        """(nsite, 3)."""
        poses = self.frames.bodies
        points = [self._in_world(site.body, poses[site.body].point(site.pose.position)) for site in self.model.sites]
        return array(points).reshape(-1, 3)

    @cached_property
    def cinert(self) -> Matrix:
        """(nbody, 10): inertia about the root's subtree_com in world axes (xx, yy, zz, xy, xz, yz), moment, mass."""
        rows = zeros(len(self.model.bodies), 10)
        for index, body in enumerate(self.model.bodies[1:], start=1):
            pose = self.frames.bodies[index]
            to_world = self.frames.trees[body.tree].rotation
            offset = pose.position - self.center(body.root, body.tree)
            inertia = spatial_inertia(body, Pose(to_world @ offset, to_world @ pose.rotation))
            rows[index] = inertia[[0, 1, 2, 0, 0, 1, 2, 0, 1, 3], [0, 1, 2, 1, 2, 2, 4, 5, 3, 3]]
        return rows

    @cached_property
    def cvel(self) -> Matrix:
        """(nbody, 6): angular velocity, then that of the point at the root's subtree_com, in world axes."""
        rows = zeros(len(self.model.bodies), 6)
        for index, (body, motion) in enumerate(zip(self.model.bodies, self.velocities, strict=True)):
            if body.weld != WORLD:
                rows[index] = self._turned(
                    body.tree, motion[:3], velocity_at(motion, self.center(body.root, body.tree))
                )
        return rows

    def _turned(self, tree: int, angular: Vector, linear: Vector) -> Vector:
        to_world = self.frames.trees[tree].rotation
        return join(to_world @ angular, to_world @ linear)

    @cached_property
    def cfrc_ext(self) -> Matrix:
        """(nbody, 6): external torque about the root's subtree_com, then force, in world axes."""
        rows = zeros(len(self.model.bodies), 6)
        if not self._solved:
            return rows
        for index, body in enumerate(self.model.bodies[1:], start=1):
            torque, force = np.split(self.external_forces[index], 2)
            rows[index] = self._turned(body.tree, torque - cross(self.center(body.root, body.tree), force), force)
        return rows

    @cached_property
    def qfrc_constraint(self) -> Vector:
        contacts = on_dofs(self.model, self.frames.shared_axes(self.model), enumerate(self.constraint_forces.contacts))
        return from_tree_axes(self.model, self.frames, self.constraint_forces.rows + contacts)

    @cached_property
    def _equations(self) -> tuple[Matrix, Vector]:
        return joint_space(self.model, self.frames, link_loads(self.model, self.frames, self.rates))

    @cached_property
    def mass_matrix(self) -> Matrix:
        """(nv, nv), as `mj_fullM` gives it."""
        return self.on_mujoco_dofs(self.on_mujoco_dofs(symmetric(lower(self._equations[0]))).T)

    @cached_property
    def qfrc_bias(self) -> Vector:
        return -from_tree_axes(self.model, self.frames, self._equations[1])

    def on_mujoco_dofs(self, rows: Matrix) -> Matrix:
        """From a matrix whose columns are the dofs of `Frames.axes`."""
        return np.stack([from_tree_axes(self.model, self.frames, row) for row in rows])

    @cached_property
    def tendons(self) -> list[Coordinate]:
        return tendon_coordinates(self.model, self.frames, self.qpos)

    @cached_property
    def actuation(self) -> Actuation:
        return actuation(self.model, self.frames, self.qpos, self.rates, self._act, self._ctrl, self.tendons)

    @cached_property
    def qfrc_actuator(self) -> Vector:
        return from_tree_axes(self.model, self.frames, self.actuation.total)

    @cached_property
    def ten_length(self) -> Vector:
        return array([at.value for at in self.tendons])

    @cached_property
    def ten_velocity(self) -> Vector:
        return array([at.jacobian @ self.rates for at in self.tendons])
