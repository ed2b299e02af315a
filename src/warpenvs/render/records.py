"""The rows of the ray caster's tables. Positions are relative to the camera, in the world's axes."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT32, Int, Interface, Matrix, Real, Vector, array

T = TypeVar("T")
Rectangle = Annotated[Matrix, (2, 2)]  # in the image, as if that stood one metre ahead of the camera
Triple = Annotated[Vector, (3,)]
Rotation = Annotated[Matrix, (3, 3)]


@dataclass(frozen=True)
class Look:
    """What all images share of a geom, a site, or a piece of a skin or a tendon."""

    id: Real  # of a geom, or -1
    type: Real
    opacity: Real
    emission: Real
    specular: Real
    shininess: Real
    reflectance: Real
    edged: Real  # whether a plane ends at its size
    texture: Real  # its first row in the table of levels, or -1
    texture_scale: Triple  # from its own coordinates to the texture's
    texture_shift: Triple
    mesh: Real  # its index among the meshes and height fields, or -1
    mapped: Real  # whether the mesh's corners give its texture's coordinates
    box_center: Triple  # of a mesh, in its own frame
    box_size: Triple


@dataclass(frozen=True)
class Thing:
    """What one image has of a look."""

    position: Triple
    rotation: Rotation
    size: Triple  # of a mesh, its scale; infinite where a plane has no edges
    colour: Triple


@dataclass(frozen=True)
class Envelope:
    """Around a thing or a group of them, in one image. Each row is a centre and half a size."""

    box: Annotated[Matrix, (3, 2)]
    seen: Rectangle
    mirrored: Rectangle  # in the floor
    shadow: Rectangle  # on the floor, by any light


@dataclass(frozen=True)
class Light:
    """What all images share of a light."""

    directional: Real
    casts_shadows: Real
    attenuation: Triple
    cutoff_cosine: Real
    exponent: Real


@dataclass(frozen=True)
class Lamp:
    """What one image has of a light."""

    position: Triple
    back: Triple  # against its direction, at length one
    ambient: Triple
    diffuse: Triple
    specular: Triple


@dataclass(frozen=True)
class Eye:
    """One image's camera, with the fields of its `Lens`."""

    rotation: Rotation
    half_height: Real
    half_width: Real
    middle_right: Real
    middle_up: Real


def _shapes(kind: Any) -> list[tuple[int, ...]]:
    return [getattr(hint, "__metadata__", [()])[0] for hint in kind.__annotations__.values()]


def width(kind: type) -> int:
    return sum(int(np.prod(shape)) for shape in _shapes(kind))


def flattened(record: Any) -> Vector:
    return array([x for field in vars(record).values() for x in np.ravel(np.asarray(field, dtype=object))])


def table(records: Sequence[T], kind: type[T]) -> NDArray[np.float32]:
    """With a row of zeros for no records, since a table cannot be empty."""
    return np.array([flattened(record) for record in records] or [np.zeros(width(kind))], dtype=np.float32)


def reader(interface: Interface, name: str, kind: type[T], first: Int = 0) -> Callable[[Int], T]:
    """Of a table's records, counted from its row `first`. The index must be in range in every lane."""
    rows = interface.lookup(name, FLOAT32, width(kind), checked=False)
    shapes = _shapes(kind)
    ends = list(itertools.accumulate(int(np.prod(shape)) for shape in shapes))

    def record(index: Int) -> T:
        parts = zip(np.split(rows(first + index), ends[:-1]), shapes, strict=True)
        return kind(*[part.reshape(shape) if shape else part[0] for part, shape in parts])

    return record
