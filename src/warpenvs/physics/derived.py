"""Values that follow from a state, under the names and conventions of `mujoco.MjData`.

Each is traced when it is first asked for, so what a task does not read costs nothing.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from warpenvs.compiler import Matrix, Vector, array, zeros
from warpenvs.compiler.scalar import same
from warpenvs.physics.dynamics import spatial_inertia
from warpenvs.physics.forces import actuation, tendon_lengths, tendon_velocities
from warpenvs.physics.forward import State, forward
from warpenvs.physics.kinematics import Frames, from_tree_axes, kinematics, link_motions, narrowed, to_tree_axes
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.solver import Reactions
from warpenvs.physics.spatial import Pose, cross, join


class Derived:
    """Without `reactions`, these are the values after `mj_forward`, which leaves `cfrc_ext` at zero."""

    def __init__(self, model: Model, qpos: Vector, qvel: Vector, ctrl: Vector, reactions: Reactions | None) -> None:
        self._model, self._qpos, self._qvel, self._ctrl, self._reactions = model, qpos, narrowed(qvel), ctrl, reactions
        self._centers: dict[tuple[int, int], Vector] = {}

    @cached_property
    def _frames(self) -> Frames:
        return kinematics(self._model, self._qpos)

    def _in_world(self, body: int, point: Vector) -> Vector:
        """From the frame of the body's tree."""
        return self._frames.trees[self._model.bodies[body].tree].point(point)

    def _center(self, top: int, tree: int) -> Vector:
        """The centre of mass of a body and all below it, in the frame of `tree`."""
        if (top, tree) not in self._centers:
            bodies, frames = self._model.bodies, self._frames
            members = [top]
            for index in range(top + 1, len(bodies)):
                members += [index] * (bodies[index].parent in members)
            poses = [frames.seen_from(tree, bodies[index].tree, frames.bodies[index]) for index in members]
            centers = np.stack([pose.point(bodies[index].center) for index, pose in zip(members, poses, strict=True)])
            masses = array([bodies[index].mass for index in members])
            self._centers[top, tree] = centers[0] if same(masses.sum(), 0) else masses * (1 / masses.sum()) @ centers
        return self._centers[top, tree]

    @cached_property
    def xpos(self) -> Matrix:
        """(nbody, 3): the bodies' origins."""
        return np.stack([self._in_world(body, pose.position) for body, pose in enumerate(self._frames.bodies)])

    @cached_property
    def xmat(self) -> Matrix:
        """(nbody, 3, 3): their orientations."""
        frames, bodies = self._frames, self._model.bodies
        return np.stack(
            [frames.trees[b.tree].rotation @ p.rotation for b, p in zip(bodies, frames.bodies, strict=True)]
        )

    @cached_property
    def subtree_com(self) -> Matrix:
        """(nbody, 3): the centre of mass of each body with all below it. Row 0 is that of the whole model."""
        model = self._model
        # The world has no tree of its own to keep the sum precise, and borrows the first.
        trees = [body.tree or model.links[0] for body in model.bodies]
        return np.stack([self._in_world(tree, self._center(top, tree)) for top, tree in enumerate(trees)])

    @cached_property
    def site_xpos(self) -> Matrix:
        """(nsite, 3)."""
        poses = self._frames.bodies
        points = [self._in_world(site.body, poses[site.body].point(site.position)) for site in self._model.sites]
        return array(points).reshape(-1, 3)

    @cached_property
    def cinert(self) -> Matrix:
        """(nbody, 10): inertia about the root's subtree_com in world axes (xx, yy, zz, xy, xz, yz), moment, mass."""
        rows = zeros(len(self._model.bodies), 10)
        for index, body in enumerate(self._model.bodies[1:], start=1):
            pose, to_world = self._frames.bodies[index], self._frames.trees[body.tree].rotation
            offset = pose.position - self._center(body.root, body.tree)
            inertia = spatial_inertia(body, Pose(to_world @ offset, to_world @ pose.rotation))
            rows[index] = inertia[[0, 1, 2, 0, 0, 1, 2, 0, 1, 3], [0, 1, 2, 1, 2, 2, 4, 5, 3, 3]]
        return rows

    @cached_property
    def cvel(self) -> Matrix:
        """(nbody, 6): angular velocity, then that of the point at the root's subtree_com, in world axes."""
        model, frames = self._model, self._frames
        motions, rows = link_motions(model, frames, to_tree_axes(model, frames, self._qvel)), []
        for body in model.bodies:
            spin, drift = np.split(motions[body.weld], 2)
            if body.weld != WORLD:
                drift = drift + cross(spin, self._center(body.root, body.tree))
            rows.append(self._turned(body.tree, spin, drift))
        return np.stack(rows)

    def _turned(self, tree: int, angular: Vector, linear: Vector) -> Vector:
        to_world = self._frames.trees[tree].rotation
        return join(to_world @ angular, to_world @ linear)

    @cached_property
    def cfrc_ext(self) -> Matrix:
        """(nbody, 6): contact torque about the root's subtree_com, then force, in world axes."""
        bodies, rows = self._model.bodies, zeros(len(self._model.bodies), 6)
        if self._reactions is None:
            return rows
        # Summed within each frame first, which leaves one change of frame per body.
        sums: defaultdict[tuple[int, int], Vector] = defaultdict(lambda: zeros(6))
        for (first, second), total in zip(self._model.couples, self._reactions.couples, strict=True):
            sums[first, bodies[second].tree] -= total
            sums[second, bodies[second].tree] += total
        for (body, tree), total in sums.items():
            if body != WORLD:
                torque, force = np.split(total, 2)
                rows[body] += self._turned(tree, torque - cross(self._center(bodies[body].root, tree), force), force)
        return rows

    @cached_property
    def qfrc_constraint(self) -> Vector:
        """(nv,): the force of limits and contacts."""
        model, frames, reactions = self._model, self._frames, self._reactions
        if reactions is None:
            reactions = forward(model, State(self._qpos, self._qvel, zeros(model.nv)), self._ctrl).solver.reactions()
        force = reactions.limits
        for (first, second), total in zip(model.couples, reactions.couples, strict=True):
            trees = model.bodies[first].tree, model.bodies[second].tree
            force = force + model.couple_signs(first, second) * (frames.axes_seen_from(model, *trees) @ total)
        return from_tree_axes(model, frames, force)

    @cached_property
    def qfrc_actuator(self) -> Vector:
        return actuation(self._model, self._qpos, self._qvel, self._ctrl)

    @cached_property
    def ten_length(self) -> Vector:
        return tendon_lengths(self._model, self._qpos)

    @cached_property
    def ten_velocity(self) -> Vector:
        return tendon_velocities(self._model, self._qvel)
