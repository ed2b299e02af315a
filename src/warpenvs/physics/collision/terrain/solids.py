"""Where convex shapes touch a height field.

A shape's corners meet the field's faces, its facets and edges meet the field's convex edges, and its surface meets the
field's peaks. Flat and hollow seams are none of these, so they give no contacts.

Points are counted from the shape's centre. Rounded far from the field's origin, they would roll a lying cylinder.
"""

import math
from collections.abc import Iterator

import numpy as np

from warpenvs.compiler import (
    Bool,
    List,
    Real,
    Table,
    Variable,
    Vector,
    differentiating,
    frozen,
    maximum,
    repeat,
    sqrt,
    when,
    with_slope,
    zeros,
)
from warpenvs.geometry.facets import MAX_CORNERS, Facet
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.shapes import ContactPoint, Solid
from warpenvs.geometry.spatial import cross, normalized
from warpenvs.geometry.touching import Surface, following
from warpenvs.physics.collision.terrain.exits import Exit, edge_exit, peak_exit
from warpenvs.physics.collision.terrain.fans import LEAN, Edge, Face, Fan, fans
from warpenvs.physics.collision.terrain.field import Terrain
from warpenvs.physics.collision.terrain.ground import Ground, Offer, Touch
from warpenvs.physics.collision.terrain.kept import Kept

_MOST_CONTACTS = 8
_HOLLOW = 1e-3  # m by which a face goes on under its neighbour: more than a corner sinks at rest


def solid_contacts(terrain: Terrain, solid: Solid, margin: Real) -> Iterator[ContactPoint]:
    ground = Ground(terrain, solid.shape, margin)
    with when(terrain.is_near(ground.middle, ground.reach)):
        meeting = _Meeting(ground, Solid(ground.shape, solid.types, terrain.assets))
        kept = Kept(ground, _MOST_CONTACTS)
        for fan in fans(terrain, ground.middle, ground.reach):
            for offer in meeting.offers(fan):
                kept.judge(offer)
        kept.settle(meeting.lowest)
        yield from kept.contacts()


class _Meeting:
    """The margin counts as part of the shape."""

    def __init__(self, ground: Ground, solid: Solid) -> None:
        self._ground = ground
        self._solid = solid
        self._shape = solid.shape
        self._axes = solid.shape.pose.rotation.T
        self._margin = ground.margin
        self._half_sizes = ground.half_sizes
        self._size = self._half_sizes.max()

    def offers(self, fan: Fan) -> List[Offer]:
        offers = List[Offer]()
        for face in fan.faces():
            self._meet_face(face, offers)
        for edge in fan.edges():
            self._meet_edge(edge, offers)
        with when(fan.may_be_peak & (abs(fan.apex[:2]) < self._ground.reach[:2]).all()):
            self._meet_peak(fan, offers)
        return offers

    def lowest(self, normal: Vector) -> Vector:
        return self._solid.farthest(-normal) - self._margin * normal

    def _meet_face(self, face: Face, offers: List[Offer]) -> None:
        """The lowest point, and the other corners of its facet."""
        normal = face.normal
        lowest = self.lowest(normal)
        with when(normal @ (face.corners[0] - lowest) > 0):
            facet = self._solid.facet(-normal)
            above = -(normal @ face.corners[0])
            edges = np.roll(face.corners, -1, 0) - face.corners
            inward = np.stack([normalized(cross(normal, edge), zeros(3)) for edge in edges])
            for index in repeat(facet.count + 1, most=MAX_CORNERS + 1):
                point = np.where(index == 0, lowest, facet.corners[index - 1].get() - self._margin * normal)
                depth = normal @ (face.corners[0] - point)
                within = ((point - face.corners) * inward).sum(1).min()
                with when((depth > 0) & (face.is_side | (within > -(depth + _HOLLOW)))):
                    on_face = ~face.is_side & (within >= 0)
                    with when(on_face | self._ground.holds(point + depth * normal, strictly=True)):
                        # Where the line from the shape's middle to the corner enters the face.
                        spare = np.where(above > 0, point * (above / (above + depth)), point)
                        offers.push(Offer(Touch(point, normal, depth), spare, np.eye(3) - np.outer(normal, normal)))

    def _is_clear(self, points: Vector, inward: Vector) -> Bool:
        """Whether a face of the shape's box parts it from these points, and from the ground behind them."""
        local = points @ self._shape.pose.rotation
        way = inward @ self._shape.pose.rotation
        above = (local > self._half_sizes).all(0) & (way >= 0)
        below = (local < -self._half_sizes).all(0) & (way <= 0)
        return (above | below).any()

    def _meet_edge(self, edge: Edge, offers: List[Offer]) -> None:
        """Where the outline of a facet crosses the edge, and where that is deepest if it is elsewhere."""
        inward = -normalized(edge.normals[0] + edge.normals[1], zeros(3))
        with when(~self._is_clear(np.stack([edge.start, edge.start + edge.spoke]), inward)):
            along = normalized(edge.spoke, zeros(3))
            # The edges of the base are long, so rounding errors are least from the point nearest to the shape.
            start = edge.start - (edge.start @ along) * along
            found = edge_exit(lambda normal: self.lowest(normal) - start, along, edge.normals, self._axes, self._size)
            with when(found.gap < 0):
                found = self._following(found, start, along)
                touches = List[Touch]()
                normal = edge.levelled(found.normal)
                deepest = Variable(0.0)
                for touch in self._crossings(self._solid.facet(-normal), start, along, normal):
                    touches.push(touch)
                    deepest.set(maximum(deepest.get(), touch.depth))
                with when(found.is_own & (deepest.get() < -0.99 * found.gap)):
                    point = start + (found.point @ along) * along + found.gap * found.normal
                    touches.push(Touch(point, normal, -found.gap))
                if GeomType.CYLINDER in self._solid.types:
                    with when(found.is_own & (self._shape.type == int(GeomType.CYLINDER))):
                        for touch in self._along_side(start, along, edge):
                            touches.push(touch)
                for touch in touches:
                    with when(edge.spans(touch.point, self._ground.slack) & (touch.depth > 0)):
                        offers.push(Offer(touch, self._ground.behind(touch, inward), np.outer(along, along)))

    def _following(self, found: Exit, start: Vector, along: Vector) -> Exit:
        """With its derivative, for an edge or, if `along` is zero, a peak. The normal of a face has none."""
        if not differentiating():
            return found
        found = frozen(found)
        normal = found.normal
        distance = found.gap + self._margin
        on_field = start + (found.point @ frozen(along)) * frozen(along)
        on_solid = frozen(on_field + distance * normal)
        met = ContactPoint(frozen(on_field + 0.5 * distance * normal), normal, distance)
        met = following(met, Surface.of_edge(on_field, normal, along), Surface.of_core(self._solid, on_solid, -normal))
        point = with_slope(found.point, met.point + (0.5 * met.distance - self._margin) * met.normal - start)
        return Exit(np.where(found.is_own, met.normal, normal), met.distance - self._margin, point, found.is_own)

    def _crossings(self, facet: Facet, start: Vector, along: Vector, normal: Vector) -> Iterator[Touch]:
        aside = cross(along, normal)
        last = Variable(facet.corners[facet.count - 1].get())
        for index in repeat(facet.count, most=MAX_CORNERS):
            here = facet.corners.at(index).get()
            before, after = aside @ (last.get() - start), aside @ (here - start)
            with when((before < 0) != (after < 0)):
                point = last.get() + (here - last.get()) * (before / (before - after)) - self._margin * normal
                yield Touch(point, normal, normal @ (start - point))
            last.set(here)

    def _along_side(self, start: Vector, along: Vector, edge: Edge) -> Iterator[Touch]:
        """The ends of a cylinder that lies along an edge, as a wheel does at a kerb. Its side never crosses that."""
        shape = self._shape
        for end in Table([shape.center + sign * shape.half_length * shape.axis for sign in (-1, 1)]):
            offset = end - start - ((end - start) @ along) * along
            normal = normalized(offset, zeros(3))
            with when(edge.faces(normal) & (abs(normal @ shape.axis) < LEAN)):
                radius = shape.radius + self._margin
                yield Touch(end - radius * normal, normal, radius - sqrt(offset @ offset))

    def _meet_peak(self, fan: Fan, offers: List[Offer]) -> None:
        aim = fan.outward()
        with when(~self._is_clear(fan.apex[None], -aim)):
            far = sqrt(fan.apex @ fan.apex) + 2 * self._size
            found = peak_exit(
                lambda way: self.lowest(way) - fan.apex, aim, fan.spokes, self._axes, self._half_sizes, far
            )
            with when((found.gap < 0) & (found.gap > -math.inf)):
                found = self._following(found, fan.apex, zeros(3))
                touch = Touch(fan.apex + found.gap * found.normal, found.normal, -found.gap)
                offers.push(Offer(touch, self._ground.behind(touch, -aim), zeros(3, 3)))
