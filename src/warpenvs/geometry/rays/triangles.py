"""Where a ray meets a mesh, in the mesh's own frame: the traced walk over the tables of `hierarchy.py`."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import FLOAT32, INT, Int, Interface, Real, Variable, Vector, array, iterate, select, when, zeros
from warpenvs.geometry.rays.hierarchy import DONE, OCTANTS
from warpenvs.geometry.spatial import cross

_UNTIL_DONE = 2**31 - 1
_OVERLAP = 1e-5  # of a triangle's size, past its edges, so that no ray slips between two


@dataclass(frozen=True)
class RayHit:
    distance: Real  # in multiples of the ray's direction
    triangle: Int  # its row of the table; -1 for none
    weights: Vector  # of its three corners


def _largest(values: Iterable[Real]) -> Real:
    """Half the cost of `max`, which also passes NaN on."""
    return functools.reduce(lambda a, b: select(a > b, a, b), values)


def _least(values: Iterable[Real]) -> Real:
    return functools.reduce(lambda a, b: select(a < b, a, b), values)


class Triangles:
    """Every mesh of a launch. Each lane takes its own way through a tree, whatever its neighbours do."""

    def __init__(self, interface: Interface) -> None:
        self._roots = interface.lookup("roots", INT, 1)
        self._links = interface.lookup("links", INT, 2)
        self._boxes = interface.lookup("boxes", FLOAT32, 6)
        self._rows = interface.lookup("triangles", FLOAT32, 10)

    def cast(self, mesh: Int, origin: Vector, direction: Vector, near: Real, far: Real, nearest: bool = True) -> RayHit:
        """The nearest crossing between `near` and `far`, from either side; or any one, which is enough for a shadow."""
        # From the ray's nearest point to the mesh's origin, so that a small, distant mesh stays precise.
        inverse = 1 / (direction @ direction)
        shift = -(origin @ direction) * inverse
        origin = origin + shift * direction
        near = near - shift
        falling = direction < 0
        octant = sum(select(each, 1 << axis, 0) for axis, each in enumerate(falling))
        pace = np.where(falling, -1.0, 1.0) / np.maximum(abs(direction), 1e-20)
        x, y, z = direction
        across = np.where(abs(x) > abs(z), array([-y, x, 0.0]), array([0.0, -z, y]))
        axes = np.stack([across, cross(direction, across), direction * inverse], axis=1)

        best = Variable(RayHit(far - shift, -1, zeros(3)))
        node = Variable(self._roots(mesh)[0])
        for _, keep_searching in iterate(_UNTIL_DONE):
            # Lanes wait for each other at their next leaves, and test those together.
            first = Variable(-1)
            for _, keep_walking in iterate(_UNTIL_DONE):
                low, high = (self._boxes(node.get()).reshape(2, 3) - origin) * pace
                enters, leaves = np.where(falling, high, low), np.where(falling, low, high)
                hit = _largest([near, *enters]) <= _least([best.get().distance, *leaves])
                inward, onward = self._links(OCTANTS * node.get() + octant)
                node.set(select(hit & (inward >= 0), inward, onward))
                first.set(select(hit, -1 - inward, -1))
                keep_walking((first.get() < 0) & (node.get() != DONE))
            with when(first.get() >= 0):
                self._test_leaf(first.get(), origin, axes, near, best)
            keep_searching((node.get() != DONE) & (nearest or best.get().triangle < 0))
        found = best.get()
        return RayHit(found.distance + shift, found.triangle, found.weights)

    def _test_leaf(self, first: Int, origin: Vector, axes: Vector, near: Real, best: Variable[RayHit]) -> None:
        for index, keep_going in iterate(_UNTIL_DONE):
            row = self._rows(first + index)
            # Seen along the ray, a corner has one place for all the triangles that share it.
            x, y, depths = ((row[:9].reshape(3, 3) - origin) @ axes).T
            areas = cross(x, y)
            weights = areas * (1 / areas.sum())
            distance = weights @ depths
            with when((weights >= -_OVERLAP).all() & (near < distance) & (distance < best.get().distance)):
                best.set(RayHit(distance, first + index, weights))
            keep_going(row[9] != 0)
