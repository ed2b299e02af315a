"""A contact, and the kinds that contacts are sorted into."""

from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import Int, Matrix, Real, Vector, sqrt, traced
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import cross, normalized
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.pairs import Pair
from warpenvs.physics.smooth.kinematics import Frames

# Per env and `ContactKind`.
MAX_CONTACTS = 64  # with the world; a fallen humanoid has about 20
MAX_CONTACTS_BETWEEN_BODIES = 128  # the pads of a closed Panda gripper have about 100
MOST_NUMBERS = 16  # of the contacts of one pair
# The most contacts of a pair, where that is not four.
_MOST_PER_PAIR = {
    (GeomType.PLANE, GeomType.SPHERE): 1,
    (GeomType.PLANE, GeomType.CAPSULE): 2,
    (GeomType.HFIELD, GeomType.SPHERE): 6,
    (GeomType.HFIELD, GeomType.CAPSULE): 16,
    **{(GeomType.HFIELD, other): 8 for other in (GeomType.ELLIPSOID, GeomType.CYLINDER, GeomType.BOX, GeomType.MESH)},
    (GeomType.CAPSULE, GeomType.CAPSULE): 2,
    **{(GeomType.SPHERE, other): 1 for other in (GeomType.SPHERE, GeomType.CAPSULE, GeomType.CYLINDER, GeomType.BOX)},
}


@dataclass(frozen=True)
class ContactKind:
    """What contacts have in common if their rows have one form."""

    condim: int
    with_world: bool  # the first body cannot move


@dataclass(frozen=True)
class Contact:
    key: Int  # `MOST_NUMBERS` times its pair's place among those of its kind, plus its number as a `ContactPoint`
    point: Vector  # m, midway between the surfaces
    normal: Vector  # into the second body
    along: Vector  # the first axis of friction, before it is made perpendicular to the normal; zero for the usual
    depth: Real  # m, positive inside the margin

    @property
    def pair(self) -> Int:
        return self.key // MOST_NUMBERS


def kind_of(model: Model, pair: Pair) -> ContactKind:
    return ContactKind(pair.condim, model.bodies[model.geoms[pair.first].body].weld == WORLD)


def pairs_of(model: Model, kind: ContactKind) -> list[Pair]:
    return [pair for pair in model.pairs if kind_of(model, pair) == kind]


def capacity(model: Model, kind: ContactKind) -> int:
    """The most contacts of a kind that an env keeps."""
    most = 0
    for pair in pairs_of(model, kind):
        first, second = sorted(model.geoms[geom].type for geom in (pair.first, pair.second))
        most += _MOST_PER_PAIR.get((first, second), 4)
    return min(most, MAX_CONTACTS if kind.with_world else MAX_CONTACTS_BETWEEN_BODIES)


def total_capacity(model: Model) -> int:
    """Of all kinds."""
    return sum(capacity(model, kind) for kind in {kind_of(model, pair) for pair in model.pairs})


def contact_axes(frames: Frames, contact: Contact) -> Matrix:
    """The normal and the two tangents. MuJoCo turns them by the world's y axis, or by z for a normal near y."""
    normal = contact.normal
    _, world_y, world_z = frames.trees[frames.shared].rotation
    usual = cross(normal, np.where(abs(world_y @ normal) < 0.5, world_y, world_z))
    second = usual * (1 / sqrt(usual @ usual))
    if any(map(traced, contact.along)) or any(contact.along):
        upright = np.where(contact.along @ contact.along > 0, cross(second, normal), second)
        second = normalized(cross(normal, contact.along), upright)
    return np.stack([normal, cross(second, normal), second])
