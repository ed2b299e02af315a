"""Bodies, with their joints and sites."""

from dataclasses import dataclass
from enum import IntEnum

from warpenvs.compiler import Matrix, Real, Vector
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.model.constraints import Limit, SolverParams


class JointType(IntEnum):
    FREE = 0
    BALL = 1
    SLIDE = 2
    HINGE = 3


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
    friction_params: SolverParams | None  # of any friction loss that it is given; None if that is disabled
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
    spread: Real | Vector  # a factor on them, or one on each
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
