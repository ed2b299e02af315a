"""A mechanism's constants, as the tracer wants them. Names follow MuJoCo's; units are SI."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from warpenvs.compiler import Array, Bool, Int, Matrix, Real, Vector
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.geoms import Geom
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.model.bodies import Body, Joint, Site
from warpenvs.physics.model.constraints import ConnectOrWeld, FrictionLoss, JointEquality
from warpenvs.physics.model.drives import Actuator, Tendon
from warpenvs.physics.model.fluids import Fluid
from warpenvs.physics.model.meshes import MeshChoice
from warpenvs.physics.model.noslip import NoSlip
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.model.sensors import Sensor

WORLD = 0  # the id of the world body, and the `weld` and `tree` of every body that cannot move


class Integrator(IntEnum):
    EULER = 0
    RK4 = 1
    IMPLICIT = 2
    IMPLICITFAST = 3
    DISCRETE = 4


@dataclass(frozen=True)
class InverseWeights:
    """How much a unit force accelerates each thing at qpos0. A constraint's softness is relative to these."""

    bodies: Vector
    dofs: Vector
    turning: Vector  # of the bodies, under a torque
    tendons: Vector


@dataclass(frozen=True)
class Applied:
    """Forces from outside the model."""

    joints: Vector  # (nv,)
    bodies: Matrix  # (nbody, 6): force, then torque, at the centre of mass and in the world's axes
    given: Bool = True


@dataclass(frozen=True)
class Travel:
    """Positions that a state's qpos is counted from."""

    total: Vector  # (nq,)
    posing: Vector  # (nq,): the same less the whole turns of hinges, which change no pose


@dataclass(frozen=True)
class Model:
    timestep: float
    integrator: Integrator
    implicit_damping: bool  # under Euler
    gravity: Vector
    magnetic: Vector
    fluid: Fluid | None
    elliptic: bool
    impratio: float
    noslip: NoSlip | None
    multi_point: bool  # whether convex shapes other than two boxes meet at several points
    qpos0: Vector
    bodies: tuple[Body, ...]
    mocaps: tuple[int, ...]  # the bodies that are placed from outside
    geoms: tuple[Geom, ...]
    sites: tuple[Site, ...]
    tendons: tuple[Tendon, ...]
    equalities: tuple[JointEquality | ConnectOrWeld, ...]  # those that can be active
    eq_active0: Vector  # (neq,) bools, for all of the source's
    pairs: tuple[Pair, ...]
    gaps: dict[frozenset[int], float]  # by two geoms: how far past their margin a contact sensor still finds them
    actuators: tuple[Actuator, ...]
    sensors: tuple[Sensor, ...]
    dof_parents: tuple[int, ...]  # -1 for none
    armature: Vector
    damping: Vector
    frictionloss: dict[int, FrictionLoss]
    invweights: InverseWeights
    assets: Assets
    mesh_choices: dict[int, tuple[MeshChoice, ...]] = field(default_factory=dict)  # by body; its own comes first
    mesh_trees: dict[int, Int] = field(default_factory=dict)  # for rays, by geom, where a choice has been made
    applied: Applied | None = None
    frictions: Array[Real] | None = None  # the geoms' again, if they are many and differ by env
    travel: Travel | None = None

    @property
    def nq(self) -> int:
        return len(self.qpos0)

    @property
    def nv(self) -> int:
        return len(self.dof_parents)

    @property
    def nu(self) -> int:
        return len(self.actuators)

    @property
    def neq(self) -> int:
        return len(self.eq_active0)

    @property
    def na(self) -> int:
        return sum(actuator.activation >= 0 for actuator in self.actuators)

    @cached_property
    def joints(self) -> list[Joint]:
        return [joint for body in self.bodies for joint in body.joints]

    @property
    def mesh_lists(self) -> dict[int, tuple[int, ...]]:
        """By body, the ids of the meshes that it may have beside its own."""
        return {body: tuple(int(x.mesh) for x in choices[1:]) for body, choices in self.mesh_choices.items()}

    @property
    def other_meshes(self) -> list[int]:
        """All that are among the choices."""
        return sorted({int(x.mesh) for choices in self.mesh_choices.values() for x in choices})

    @cached_property
    def links(self) -> list[int]:
        """The bodies that have joints, parents first. Each stands for all the bodies that are welded to it."""
        return [index for index, body in enumerate(self.bodies) if body.joints]

    @property
    def tops(self) -> list[Body]:
        """The top body of each tree."""
        return [self.bodies[link] for link in self.links if self.bodies[link].tree == link]

    @cached_property
    def main_tree(self) -> int:
        """The tree with the most dofs."""
        return Counter(body.tree for body in self.bodies for _ in body.dofs).most_common(1)[0][0]

    @property
    def mocap0(self) -> Vector:
        """The position and quaternion of each mocap body, as modelled."""
        bodies = [self.bodies[index] for index in self.mocaps]
        return np.array([[*body.pose.position, *body.orientation] for body in bodies], dtype=float).ravel()

    def moving(self, body: int) -> list[int]:
        """The dofs that move a body."""
        dofs = self.bodies[self.bodies[body].weld].dofs
        return self.chain(dofs[-1]) if dofs else []

    def signs(self, first: int, second: int) -> Vector:
        """For each dof, whether it moves the second body relative to the first (1), the other way (-1), or not."""
        signs = np.zeros(self.nv)
        signs[self.moving(second)] += 1
        signs[self.moving(first)] -= 1
        return signs

    def parent_link(self, link: int) -> int:
        return self.bodies[self.bodies[link].parent].weld

    def pose_in(self, above: int, body: int, pose: Pose) -> Pose:
        """A pose in a body's frame, in that of a body above it. No joint may lie between the two."""
        while body != above:
            pose = self.bodies[body].pose @ pose
            body = self.bodies[body].parent
        return pose

    def subtree(self, top: int) -> list[int]:
        """A body and all below it."""
        members = {top: None}
        for index in range(top + 1, len(self.bodies)):
            if self.bodies[index].parent in members:
                members[index] = None
        return list(members)

    def chain(self, dof: int) -> list[int]:
        """A dof and those above it."""
        dofs = []
        while dof >= 0:
            dofs.append(dof)
            dof = self.dof_parents[dof]
        return dofs
