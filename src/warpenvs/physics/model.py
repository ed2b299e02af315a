"""A mechanism's constants, as the tracer wants them. Names follow MuJoCo's; units are SI."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from warpenvs.compiler import Matrix, Real, Vector
from warpenvs.physics.spatial import Pose

WORLD = 0  # the id of the world body, and the `weld` and `tree` of every body that cannot move


class JointType(IntEnum):
    FREE = 0
    BALL = 1
    SLIDE = 2
    HINGE = 3


class GeomType(IntEnum):
    PLANE = 0
    HFIELD = 1
    SPHERE = 2
    CAPSULE = 3
    ELLIPSOID = 4
    CYLINDER = 5
    BOX = 6
    MESH = 7
    SDF = 8


class Integrator(IntEnum):
    EULER = 0
    RK4 = 1
    IMPLICIT = 2
    IMPLICITFAST = 3
    DISCRETE = 4


@dataclass(frozen=True)
class Softness:
    """How a constraint gives way: MuJoCo's solref and solimp, clamped and ready to use."""

    stiffness: Real  # 1/s^2
    damping: Real  # 1/s
    first_impedance: Real  # at zero depth
    last_impedance: Real  # at the full width and beyond
    inverse_width: Real
    midpoint: Real
    power: Real


@dataclass(frozen=True)
class Limit:
    low: Real
    high: Real
    margin: Real
    softness: Softness
    invweight: Real


@dataclass(frozen=True)
class Joint:
    type: JointType
    address: int  # in qpos
    dof: int  # the first of its dofs
    position: Vector  # in the body's frame
    axis: Vector
    reference: Real  # the qpos at which the body has its modelled pose
    stiffness: Real
    spring_reference: Real
    limit: Limit | None


@dataclass(frozen=True)
class Body:
    name: str
    parent: int
    weld: int  # the nearest body, from this one up, that has joints
    tree: int  # the topmost such body
    root: int  # the ancestor that is a child of the world
    pose: Pose  # in the parent's frame
    mass: Real
    center: Vector  # of mass, in the body's frame
    gyration: Vector  # m^2: the principal moments of inertia over the mass; always constants
    spread: Real  # a factor on them
    principal_axes: Matrix
    joints: tuple[Joint, ...]
    dofs: range
    only_slides: bool  # MuJoCo's `body_simple == 2`

    @property
    def floats(self) -> bool:
        return bool(self.joints) and self.joints[0].type == JointType.FREE


@dataclass(frozen=True, eq=False)
class Geom:
    index: int
    type: GeomType
    body: int
    pose: Pose  # in the body's frame
    size: Vector
    bounding_radius: Real
    friction: Real  # sliding
    priority: int


@dataclass(frozen=True)
class Site:
    body: int
    position: Vector


@dataclass(frozen=True)
class Tendon:
    """A fixed tendon, whose length is a weighted sum of joint positions."""

    joints: tuple[Joint, ...]
    coefficients: Vector
    stiffness: Real
    slack: tuple[Real, Real]  # the lengths between which the spring is at rest
    damping: Real


@dataclass(frozen=True)
class Fluid:
    density: Real
    viscosity: Real
    wind: Vector


@dataclass(frozen=True)
class Surface:
    """The contact parameters of a pair of geoms."""

    friction: Vector  # sliding, spinning, rolling
    softness: Softness
    invweight: Real


@dataclass(frozen=True)
class Pair:
    """Two geoms that may touch. The second can always move."""

    first: Geom
    second: Geom
    condim: int
    margin: Real
    surface: Surface


@dataclass(frozen=True)
class Actuator:
    """A force on one joint: `gain * ctrl + bias @ (1, length, velocity)`, times the gear."""

    joint: Joint
    gear: Real
    gain: Real
    bias: Vector
    ctrl_range: tuple[Real, Real]  # infinite if not limited
    force_range: tuple[Real, Real]


@dataclass(frozen=True)
class Model:
    timestep: float
    integrator: Integrator
    gravity: Vector
    fluid: Fluid | None
    impratio: float
    qpos0: Vector
    bodies: tuple[Body, ...]
    geoms: tuple[Geom, ...]
    sites: tuple[Site, ...]
    tendons: tuple[Tendon, ...]
    pairs: tuple[Pair, ...]
    actuators: tuple[Actuator, ...]
    dof_parents: tuple[int, ...]  # -1 for none
    armature: Vector
    damping: Vector

    @property
    def nq(self) -> int:
        return len(self.qpos0)

    @property
    def nv(self) -> int:
        return len(self.dof_parents)

    @property
    def nu(self) -> int:
        return len(self.actuators)

    @cached_property
    def joints(self) -> list[Joint]:
        return [joint for body in self.bodies for joint in body.joints]

    @cached_property
    def links(self) -> list[int]:
        """The bodies that have joints, parents first. Each stands for all the bodies that are welded to it."""
        return [index for index, body in enumerate(self.bodies) if body.joints]

    @cached_property
    def couples(self) -> dict[tuple[int, int], int]:
        """The pairs of bodies that may touch, numbered."""
        unique = dict.fromkeys((pair.first.body, pair.second.body) for pair in self.pairs)
        return {couple: number for number, couple in enumerate(unique)}

    def couple_signs(self, first: int, second: int) -> Vector:
        """For each dof, whether it moves the second body relative to the first (1), the other way (-1), or not."""
        signs = np.zeros(self.nv)
        for body, sign in ((first, -1), (second, 1)):
            if dofs := self.bodies[self.bodies[body].weld].dofs:
                signs[self.chain(dofs[-1])] += sign
        return signs

    def parent_link(self, link: int) -> int:
        return self.bodies[self.bodies[link].parent].weld

    def chain(self, dof: int) -> list[int]:
        """A dof and those above it."""
        dofs = []
        while dof >= 0:
            dofs.append(dof)
            dof = self.dof_parents[dof]
        return dofs
