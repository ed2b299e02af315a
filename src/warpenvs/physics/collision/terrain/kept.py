"""Which of the touches of a shape and a height field become contacts."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from warpenvs.compiler import Array, Bool, Int, Real, Variable, Vector, repeat, select, when, zeros
from warpenvs.geometry.shapes import ContactPoint
from warpenvs.physics.collision.terrain.ground import Ground, Offer, Touch

_SAME = 0.01  # of the shape's middle size: contacts that are nearer than this, with about one normal, are one


class Kept:
    """At most so many touches, as far apart as may be."""

    def __init__(self, ground: Ground, most: int) -> None:
        self._ground = ground
        self._most = most
        self._size = ground.half_sizes.sum() - ground.half_sizes.min() - ground.half_sizes.max()
        self._touches = Array.blank(Touch(zeros(3), zeros(3), 0.0), most + 1)
        for index in repeat(most + 1):
            self._touches.at(index).set(Touch(zeros(3), zeros(3), 0.0))
        self._count = Variable[Int](0)
        self._last_resort = Variable(Touch(zeros(3), zeros(3), math.inf))

    def judge(self, offer: Offer) -> None:
        """Of those that overlap but seem to have a shorter way out, the least serves if there is no other touch."""
        touch = offer.touch
        overlaps, goes_on = self._ground.overlap(offer)
        with when(overlaps):
            way_out = self._ground.way_out(touch)
            is_shortest = goes_on & (touch.depth <= way_out)
            with when(is_shortest):
                self._add(touch)
            with when(~is_shortest & (touch.depth <= 2 * way_out) & (touch.depth < self._last_resort.get().depth)):
                self._last_resort.set(touch)

    def _add(self, new: Touch) -> None:
        is_new = Variable[Bool](True)
        for index in repeat(self._count.get(), most=self._most):
            old = self._touches.at(index).get()
            with when(is_new.get() & (self._apart(old, new) < (_SAME * self._size) ** 2)):
                is_new.set(False)
                with when(new.depth > old.depth):
                    self._touches.at(index).set(new)
        with when(is_new.get()):
            self._touches[self._count.get()].set(new)
            self._count.add(1)
            with when(self._count.get() > self._most):
                self._drop_one()

    def settle(self, lowest: Callable[[Vector], Vector]) -> None:
        """Where corners meet, each has a way out of its own. One that also clears a longer one takes its place."""
        ground = self._ground
        with when((self._count.get() == 0) & (self._last_resort.get().depth < math.inf)):
            self._touches.at(0).set(self._last_resort.get())
            self._count.set(1)
        count = self._count.get()
        for index in repeat(select(count > 1, count, 0), most=self._most):
            own = self._touches.at(index).get()
            top = own.normal @ own.point + own.depth
            depth = top - own.normal @ lowest(own.normal)
            for other in repeat(count, most=self._most):
                touch = self._touches.at(other).get()
                along = touch.depth * (touch.normal @ own.normal)
                is_longer = (own.depth > 0) & (touch.depth > 1.0001 * depth)
                with when(is_longer & (own.normal @ touch.point + along < top + ground.slack)):
                    with when(~ground.holds(touch.point + (depth + 3 * ground.slack) * own.normal, strictly=True)):
                        apart = touch.point - own.point
                        is_there = apart @ apart < (3 * touch.depth) ** 2
                        self._touches.at(other).set(Touch(touch.point, own.normal, select(is_there, 0.0, along)))

    def contacts(self) -> Iterator[ContactPoint]:
        """Their points are counted from the shape's centre."""
        margin = self._ground.margin
        for number in repeat(self._count.get(), most=self._most):
            touch = self._touches.at(number).get()
            point = touch.point - self._ground.shape.center + 0.5 * (touch.depth + margin) * touch.normal
            with when(touch.depth > 0):
                yield ContactPoint(point, touch.normal, margin - touch.depth, number)

    def _apart(self, a: Touch, b: Touch) -> Real:
        """Squared."""
        shift, turn = a.point - b.point, self._size * (a.normal - b.normal)
        return shift @ shift + turn @ turn

    def _drop_one(self) -> None:
        """Of the two that are most alike, the shallower; of two about as deep, the inner, which carries less."""
        touches = self._touches
        total = Variable(zeros(3))
        for index in repeat(len(touches)):
            total.add(touches.at(index).get().point)
        middle = total.get() * (1 / len(touches))

        def worth(touch: Touch) -> Real:
            return touch.depth + 1e-4 * np.linalg.norm(touch.point - middle)

        least = Variable[tuple[Real, Int]]((math.inf, 0))
        for second in repeat(len(touches)):
            for first in repeat(second):
                a, b = touches.at(first).get(), touches.at(second).get()
                with when(self._apart(a, b) < least.get()[0]):
                    least.set((self._apart(a, b), select(worth(a) < worth(b), first, second)))
        touches[least.get()[1]].set(touches.at(self._most).get())
        self._count.set(self._most)
