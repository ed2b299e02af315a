"""Sensors."""

from dataclasses import dataclass
from enum import IntEnum

from warpenvs.compiler import Vector
from warpenvs.geometry.spatial import Pose

# What a contact sensor can report, in MuJoCo's order, with the sizes.
CONTACT_FIELDS = {"found": 1, "force": 3, "torque": 3, "dist": 1, "pos": 3, "normal": 3, "tangent": 3}
CONTACT_FIELDS |= {"linvel": 3, "angvel": 3}


class Reduction(IntEnum):
    """How a contact sensor fills its slots: in the order of the contacts, in another, or the first with their sum."""

    NONE = 0
    MINDIST = 1
    MAXFORCE = 2
    NETFORCE = 3


@dataclass(frozen=True)
class ContactQuery:
    """What a contact sensor asks for."""

    sides: tuple[range, range]  # of geoms; those of a body, or of a subtree, are consecutive
    site: int  # that contacts must lie in, or -1
    fields: tuple[str, ...]
    reduction: Reduction
    num: int  # of slots

    def matches(self, first: int, second: int) -> bool:
        """Whether a contact between these geoms can count."""
        own, other = self.sides
        return (first in own and second in other) or (second in own and first in other)


@dataclass(frozen=True)
class SensedShape:
    """A geom or a site."""

    is_site: bool
    id: int


@dataclass(frozen=True)
class DistanceQuery:
    """What a distance, normal or fromto sensor asks for: the nearest two shapes, one of each side."""

    sides: tuple[tuple[SensedShape, ...], tuple[SensedShape, ...]]
    cutoff: float  # m

    @property
    def geoms(self) -> list[int]:
        return [shape.id for side in self.sides for shape in side if not shape.is_site]


@dataclass(frozen=True)
class Sensor:
    """As `MjModel` has it. A frame is the body that carries it, its pose there, and that pose's quaternion."""

    id: int
    label: str  # for messages
    type: str  # the name of its `mjtSensor`, without the prefix
    target: int
    frame: tuple[int, Pose, Vector] | None
    reference: tuple[int, Pose, Vector] | None
    objects: tuple[tuple[str, int], tuple[str, int]]  # whose frames those are: a type, such as "site", and an id
    size: int
    cutoff: float  # 0 for none
    needs_forces: bool
    refusal: str  # why it cannot be read, if so
    contact: ContactQuery | None
    distance: DistanceQuery | None
