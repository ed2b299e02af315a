"""A mechanism's constants, as the tracer wants them. Names follow MuJoCo's; units are SI."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from warpenvs.compiler import Bool, Matrix, Real, Vector
from warpenvs.geometry.assets import Assets
from warpenvs.geometry.geoms import Geom, GeomType
from warpenvs.geometry.spatial import Pose

WORLD = 0  # the id of the world body, and the `weld` and `tree` of every body that cannot move


class JointType(IntEnum):
    FREE = 0
    BALL = 1
    SLIDE = 2
    HINGE = 3


class Integrator(IntEnum):
    EULER = 0
    RK4 = 1
    IMPLICIT = 2
    IMPLICITFAST = 3
    DISCRETE = 4


@dataclass(frozen=True)
class SolverParams:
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
    solver_params: SolverParams


@dataclass(frozen=True)
class FrictionLoss:
    loss: Real  # N, or N m
    solver_params: SolverParams


@dataclass(frozen=True)
class Joint:
    type: JointType
    qposadr: int  # in qpos
    dofs: range
    position: Vector  # in the body's frame
    axis: Vector
    reference: Real  # the qpos at which the body has its modelled pose
    stiffness: Real
    spring_reference: Vector  # its part of a qpos
    limit: Limit | None
    force_range: tuple[Real, Real]  # of all its actuators together; infinite if not limited
    actuators_compensate: bool  # gravity compensation counts as theirs, and so towards that range

    @property
    def dof(self) -> int:
        return self.dofs[0]

    @property
    def turns_freely(self) -> bool:
        """Whether its last three dofs are an angular velocity, and its last four coordinates a quaternion."""
        return self.type in (JointType.FREE, JointType.BALL)

    @property
    def spin(self) -> slice:
        return slice(self.dofs.stop - 3, self.dofs.stop)

    @property
    def quaternion(self) -> slice:
        return slice(self.qposadr + len(self.dofs) - 3, self.qposadr + len(self.dofs) + 1)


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
    simple_slider: bool  # MuJoCo's `body_simple == 2`
    gravcomp: float  # the share of its weight that is carried for it
    orientation: Vector  # `pose.rotation` as a quaternion, whose sign sensors show

    @property
    def floats(self) -> bool:
        return bool(self.joints) and self.joints[0].type == JointType.FREE


@dataclass(frozen=True)
class Site:
    body: int
    pose: Pose
    type: GeomType
    size: Vector


@dataclass(frozen=True)
class Tendon:
    """Its length is a weighted sum of joint positions, or of the distances between sites."""

    joints: dict[int, float]
    stretches: tuple[tuple[int, int, float], ...]  # two sites and a weight
    stiffness: Real
    slack: tuple[Real, Real]  # the lengths between which the spring is at rest
    damping: Real
    length0: Real  # at qpos0
    limit: Limit | None
    friction: FrictionLoss | None
    force_range: tuple[Real, Real]  # of all its actuators together


@dataclass(frozen=True)
class JointEquality:
    """An equality of two joints or tendons: the first's travel from qpos0 is a polynomial in the second's."""

    of_tendons: bool
    first: int
    second: int  # -1 for none
    polynomial: Vector
    solver_params: SolverParams


@dataclass(frozen=True)
class ConnectOrWeld:
    """An equality that makes points of two bodies meet, and for a weld, their frames."""

    bodies: tuple[int, int]
    anchors: tuple[Pose, Pose]  # in those bodies' frames
    torque_scale: float | None  # m; None unless it is a weld
    solver_params: SolverParams


@dataclass(frozen=True)
class Fluid:
    density: Real
    viscosity: Real
    wind: Vector


@dataclass(frozen=True)
class ContactParams:
    """The contact parameters of a pair of geoms."""

    friction: Vector  # sliding (2), spinning, rolling (2)
    solver_params: SolverParams
    friction_damping: Real  # 1/s; an elliptic cone may have its own


@dataclass(frozen=True)
class Pair:
    """Two geoms that may touch. The second can always move."""

    first: int
    second: int
    condim: int
    margin: Real
    surface: ContactParams
    deciding: tuple[int, int]  # the geoms whose sliding friction, if it is changed, changes the pair's as much
    deciding_friction: float  # the higher of theirs, unchanged


class TransmissionType(IntEnum):
    """What an actuator pulls on: MuJoCo's `mjtTrn`."""

    JOINT = 0
    TENDON = 3
    SITE = 4


class DynamicsType(IntEnum):
    """How an activation follows its control: MuJoCo's `mjtDyn`."""

    NONE = 0
    INTEGRATOR = 1
    FILTER = 2
    FILTER_EXACT = 3


@dataclass(frozen=True)
class Actuator:
    """Its force is `(gain * input + bias) @ (1, length, velocity)`. The input is the control, or the activation."""

    trntype: TransmissionType
    target: int
    gear: Vector  # (6,)
    gain: Vector
    bias: Vector
    ctrl_range: tuple[Real, Real]  # infinite if not limited
    force_range: tuple[Real, Real]
    dyntype: DynamicsType
    time_constant: float  # s
    activation: int  # its place in `act`, or -1
    act_range: tuple[Real, Real]
    actearly: bool  # on the activation at the step's end
    enabled: bool


@dataclass(frozen=True)
class Sensor:
    """As `MjModel` has it. A frame is the body that carries it, its pose there, and that pose's quaternion."""

    label: str  # for messages
    type: str  # the name of its `mjtSensor`, without the prefix
    target: int
    frame: tuple[int, Pose, Vector] | None
    reference: tuple[int, Pose, Vector] | None
    size: int
    cutoff: float  # 0 for none
    needs_forces: bool
    refusal: str  # why it cannot be read, if so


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
class Model:
    timestep: float
    integrator: Integrator
    implicit_damping: bool  # under Euler
    gravity: Vector
    magnetic: Vector
    fluid: Fluid | None
    elliptic: bool
    impratio: float
    multi_point: bool  # whether convex shapes other than two boxes meet at several points
    qpos0: Vector
    bodies: tuple[Body, ...]
    mocaps: tuple[int, ...]  # the bodies that are placed from outside
    geoms: tuple[Geom, ...]
    sites: tuple[Site, ...]
    tendons: tuple[Tendon, ...]
    equalities: tuple[JointEquality | ConnectOrWeld, ...]
    pairs: tuple[Pair, ...]
    actuators: tuple[Actuator, ...]
    sensors: tuple[Sensor, ...]
    dof_parents: tuple[int, ...]  # -1 for none
    armature: Vector
    damping: Vector
    frictionloss: dict[int, FrictionLoss]
    invweights: InverseWeights
    assets: Assets
    applied: Applied | None = None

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
    def na(self) -> int:
        return sum(actuator.activation >= 0 for actuator in self.actuators)

    @cached_property
    def joints(self) -> list[Joint]:
        return [joint for body in self.bodies for joint in body.joints]

    @cached_property
    def links(self) -> list[int]:
        """The bodies that have joints, parents first. Each stands for all the bodies that are welded to it."""
        return [index for index, body in enumerate(self.bodies) if body.joints]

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

    def subtree(self, top: int) -> list[int]:
        """A body and all below it."""
        members = {top: None}
        for index in range(top + 1, len(self.bodies)):
            members |= {index: None} if self.bodies[index].parent in members else {}
        return list(members)

    def chain(self, dof: int) -> list[int]:
        """A dof and those above it."""
        dofs = []
        while dof >= 0:
            dofs.append(dof)
            dof = self.dof_parents[dof]
        return dofs
