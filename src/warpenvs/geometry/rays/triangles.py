"""Where a ray meets a mesh, in the mesh's own frame, by the tables of `hierarchy.py`."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from warpenvs.compiler import FLOAT32, INT, Int, Interface, Native, Real, Variable, Vector, array, when, zeros
from warpenvs.geometry.rays.hierarchy import FAN
from warpenvs.geometry.spatial import cross

# Neighbouring rays soon part ways among triangles that are smaller than a pixel, so each walks alone.
_WALK = Native("walk_tree", files(__package__).joinpath("walk.h").read_text(encoding="utf-8"), INT, is_pure=True)


@dataclass(frozen=True)
class RayHit:
    distance: Real  # in multiples of the ray's direction
    triangle: Int  # its place in the trees' `order`; -1 for none
    weights: Vector  # of its three corners


class Triangles:
    """Every mesh of a launch."""

    def __init__(self, interface: Interface) -> None:
        self._roots = interface.lookup("roots", INT, 1)
        self._coordinates = interface.lookup("leaves", FLOAT32, 1)
        self._tables = [interface.address(name) for name in ("boxes", "links", "leaves")]

    def cast(self, mesh: Int, origin: Vector, direction: Vector, near: Real, far: Real, nearest: bool = True) -> RayHit:
        """The nearest crossing between `near` and `far`, from either side; or any one, which is enough for a shadow."""
        # From the ray's nearest point to the mesh's origin, so that a small, distant mesh stays precise.
        inverse = 1 / (direction @ direction)
        shift = -(origin @ direction) * inverse
        origin = origin + shift * direction
        pace = np.where(direction < 0, -1.0, 1.0) / np.maximum(abs(direction), 1e-20)
        x, y, z = direction
        across = np.where(abs(x) > abs(z), array([-y, x, 0.0]), array([0.0, -z, y]))
        axes = np.stack([across, cross(direction, across), direction * inverse])
        limits = near - shift, far - shift, np.bool_(not nearest)
        triangle = _WALK(*self._tables, self._roots(mesh)[0], *origin, *pace, *axes.flat, *limits)

        place = Variable((far, zeros(3)))
        with when(triangle >= 0):
            first = triangle + 8 * FAN * (triangle // FAN)
            corners = array([self._coordinates(first + FAN * row)[0] for row in range(9)]).reshape(3, 3)
            x, y, depths = axes @ (corners - origin).T
            areas = cross(x, y)
            weights = areas * (1 / areas.sum())
            place.set((weights @ depths + shift, weights))
        distance, weights = place.get()
        return RayHit(distance, triangle, weights)
