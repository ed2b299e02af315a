"""Where bodies touch, or could by the end of the step. Finding contacts early is what keeps bodies from sinking in."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    List,
    Real,
    Variable,
    Vector,
    array,
    maximum,
    minimum,
    repeat,
    sqrt,
    when,
    zeros,
)
from warpenvs.geometry.convex import convex_convex
from warpenvs.geometry.patches import reduce_manifold
from warpenvs.geometry.shapes import ContactPoint
from warpenvs.geometry.spatial import Pose, normalized
from warpenvs.scenes.bodies import Bodies, World

FLOOR = -1
UP = np.array([0.0, 0.0, 1.0])
CONTACTS_PER_SLOT = 16

_SLACK = 2e-3  # m: how near bodies at rest must be to have a contact


@dataclass(frozen=True)
class HardContact:
    first: Int  # a body, or FLOOR
    second: Int
    arm: Vector  # m, from the second's centre
    normal: Vector  # from the first to the second
    gap: Real  # m, negative if they overlap


class HardContacts:
    """Those of one pair lie together. The floor's come first, so that an overflow never loses one."""

    def __init__(self, slots: int) -> None:
        self.rows = Array.blank(HardContact(0, 0, zeros(3), zeros(3), 0.0), CONTACTS_PER_SLOT * slots)
        self._wanted = Variable[Int](0)

    @property
    def count(self) -> Int:
        return minimum(self._wanted.get(), len(self.rows))

    @property
    def overflow(self) -> Bool:
        return self._wanted.get() > len(self.rows)

    def push(self, contact: HardContact) -> None:
        self.rows[self._wanted.get()].set(contact)
        self._wanted.add(1)

    def __iter__(self) -> Iterator[tuple[Int, HardContact]]:
        for index in repeat(self.count, most=len(self.rows)):
            yield index, self.rows.at(index).get()


def find_contacts(bodies: Bodies, world: World) -> HardContacts:
    contacts = HardContacts(bodies.slots)
    swings = Array.blank(0.0, bodies.slots)
    for index in bodies:
        motion = bodies.motions.at(index).get()
        radius = bodies.frames.at(index).get().radius
        swings.at(index).set(radius * sqrt(motion.spin @ motion.spin))
        margin = _SLACK + world.timestep * (maximum(-motion.velocity[2], 0.0) + swings.at(index).get())
        for arm, gap in _on_floor(bodies, index, margin):
            contacts.push(HardContact(FLOOR, index, arm, UP, gap))
    for second in bodies:
        for first in repeat(second):
            a, b = (bodies.motions.at(x).get().velocity for x in (first, second))
            pair = (first, second)
            speed = sqrt((a - b) @ (a - b)) + swings.at(first).get() + swings.at(second).get()
            for meeting in _between(bodies, *pair, _SLACK + world.timestep * speed):
                contacts.push(HardContact(*pair, meeting.point, meeting.normal, meeting.distance))
    return contacts


def _on_floor(bodies: Bodies, index: Int, margin: Real) -> Iterator[tuple[Vector, Real]]:
    body, frame = bodies.fixed.at(index).get(), bodies.frames.at(index).get()
    height = bodies.placements.at(index).get().position[2]
    form = bodies.library.form(body.shape)
    with when(height - frame.radius < margin):
        with when(form.is_ball):
            yield -frame.radius * array(UP), height - frame.radius
        with when(~form.is_ball):
            found = List[tuple[Vector, Real]]()
            any_found = Variable[Bool](False)
            scaled = body.size * frame.rotation
            for point in bodies.library.outline(form):
                with when(height + scaled[2] @ point < margin):
                    found.push((scaled @ point, height + scaled[2] @ point))
                    any_found.set(True)
            with when(any_found.get()):
                for meeting in reduce_manifold(found, UP, frame.radius):
                    yield meeting.point, meeting.distance


def _near(offset: Vector, reach: Real) -> Bool:
    return offset @ offset < reach * reach


def _between(bodies: Bodies, first: Int, second: Int, margin: Real) -> Iterator[ContactPoint]:
    """With the second's centre as the origin, so that distance from the world's costs no precision."""
    offset = bodies.placements.at(first).get().position - bodies.placements.at(second).get().position
    frame_a, frame_b = bodies.frames.at(first).get(), bodies.frames.at(second).get()
    with when(_near(offset, frame_a.radius + frame_b.radius + margin)):
        library = bodies.library
        body_a = bodies.fixed.at(first).get()
        body_b = bodies.fixed.at(second).get()
        form_a, form_b = library.form(body_a.shape), library.form(body_b.shape)
        with when(form_a.is_ball & form_b.is_ball):
            normal = normalized(-offset, UP)
            gap = sqrt(offset @ offset) - frame_a.radius - frame_b.radius
            yield ContactPoint(-(frame_b.radius + 0.5 * gap) * normal, normal, gap)
        with when(~(form_a.is_ball & form_b.is_ball)):
            for a in library.parts(form_a, Pose(offset, frame_a.rotation), body_a.size):
                reach = a.shape.bounding_radius + margin
                with when(_near(a.shape.center, reach + frame_b.radius)):
                    for b in library.parts(form_b, Pose(zeros(3), frame_b.rotation), body_b.size):
                        with when(_near(a.shape.center - b.shape.center, reach + b.shape.bounding_radius)):
                            yield from convex_convex(a, b, margin, any_slope=True)
