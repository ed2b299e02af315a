"""Where capsules touch a height field: a ball at each end, and the edges and peaks that meet the shaft between them.

A sphere is a capsule with one end. Points are counted from the centre, as those of solids are.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from warpenvs.compiler import List, Real, array, repeat, select, sqrt, traced, when, zeros
from warpenvs.geometry.shapes import ContactPoint, Shape
from warpenvs.geometry.spatial import cross, normalized
from warpenvs.physics.collision.terrain.balls import BALL_CONTACTS, ball_contacts
from warpenvs.physics.collision.terrain.fans import LEAN, Edge, Fan, fans
from warpenvs.physics.collision.terrain.field import Terrain
from warpenvs.physics.collision.terrain.ground import Ground, Offer, Touch
from warpenvs.physics.collision.terrain.kept import Kept

_SHAFT_CONTACTS = 4


def capsule_contacts(terrain: Terrain, capsule: Shape, margin: Real) -> Iterator[ContactPoint]:
    is_long = capsule.half_length > 0
    lowest = capsule.center[2] - abs(capsule.axis[2]) * capsule.half_length - capsule.radius
    with when(lowest < terrain.top + margin):
        for end in repeat(select(is_long, 2, 1), most=2):
            outward = select(is_long, 2.0 * end - 1, 0.0) * capsule.axis
            arm = capsule.half_length * outward
            for meeting in ball_contacts(terrain, capsule.center + arm, capsule.radius, margin, outward):
                yield replace(meeting, point=arm + meeting.point, number=meeting.number + BALL_CONTACTS * end)
        if traced(is_long) or is_long:
            with when(is_long):
                for meeting in _shaft_contacts(Ground(terrain, capsule, margin)):
                    yield replace(meeting, number=meeting.number + 2 * BALL_CONTACTS)


def _shaft_contacts(ground: Ground) -> Iterator[ContactPoint]:
    capsule = ground.shape
    reach = abs(capsule.axis) * capsule.half_length + (capsule.radius + ground.margin)
    with when(ground.terrain.is_near(ground.middle, reach)):
        kept = Kept(ground, _SHAFT_CONTACTS)
        for fan in fans(ground.terrain, ground.middle, reach):
            offers = List[Offer]()
            for edge in fan.edges():
                _meet_edge(ground, edge, offers)
            with when(fan.may_be_peak):
                _meet_peak(ground, fan, offers)
            for offer in offers:
                kept.judge(offer)
        yield from kept.contacts()


def _meet_edge(ground: Ground, edge: Edge, offers: List[Offer]) -> None:
    """Where the axis crosses over the edge, along their common normal, or else the nearest that the edge has."""
    capsule = ground.shape
    first, second = edge.normals
    normal = normalized(cross(edge.spoke, capsule.axis), first)
    normal = np.where(normal @ (first + second) < 0, -normal, normal)
    normal = np.where(edge.faces(normal), edge.levelled(normal), edge.nearer(normal))
    aside = cross(edge.spoke, normal)
    along = (aside @ edge.start) / (aside @ capsule.axis)
    point = along * capsule.axis - (capsule.radius + ground.margin) * normal
    depth = normal @ (edge.start - point)
    with when((abs(along) < capsule.half_length) & (depth > 0) & edge.spans(point, ground.slack)):
        touch = Touch(point, normal, depth)
        spare = ground.behind(touch, -normalized(first + second, first))
        offers.push(Offer(touch, spare, np.outer(edge.spoke, edge.spoke) * (1 / (edge.spoke @ edge.spoke))))


def _meet_peak(ground: Ground, fan: Fan, offers: List[Offer]) -> None:
    capsule = ground.shape
    radius = capsule.radius + ground.margin
    along = fan.apex @ capsule.axis
    offset = along * capsule.axis - fan.apex
    with when((abs(along) < capsule.half_length) & ((offset @ offset < radius**2) | (offset[2] < 0))):
        outward = fan.outward()
        normal = normalized(offset, outward)
        limits = LEAN * array([sqrt(spoke @ spoke) for spoke in fan.spokes])
        normal = np.where((fan.spokes @ normal <= limits).all(), normal, -normal)  # the axis may have sunk past it
        depth = radius - normal @ offset
        with when((depth > 0) & (fan.spokes @ normal <= limits).all()):
            touch = Touch(fan.apex - depth * normal, normal, depth)
            offers.push(Offer(touch, ground.behind(touch, -outward), zeros(3, 3)))
