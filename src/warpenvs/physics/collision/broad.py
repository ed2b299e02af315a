"""Which pairs of geoms are near enough to test, in the shared frame.

Each cluster of geoms rides on a carrier. Two carriers sleep until they may have closed the gap that was last found
between their geoms. That outlasts no launch, and changes no result.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from warpenvs.compiler import (
    Array,
    Bool,
    Int,
    Real,
    Scope,
    Table,
    Variable,
    Vector,
    any_lane,
    array,
    repeat,
    select,
    sqrt,
    traced,
    when,
    zeros,
)
from warpenvs.compiler.trace.scalar import same
from warpenvs.geometry.shapes import Shape
from warpenvs.geometry.spatial import Pose, join, quaternion_matrix
from warpenvs.physics.collision.bounds import Bound
from warpenvs.physics.collision.clusters import clusters
from warpenvs.physics.collision.planes import Plane
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.kinematics import Frames

Candidate = tuple[int, int, float]  # two geoms and their margin

_ROUNDING = 1e-5  # the share of a length that is given up, so that float32's errors never hide a contact
_MOST_UNROLLED_MOCAPS = 16  # more are posed in a loop, which keeps the kernel short
_MANY_PAIRS = 12  # of two carriers; their geoms are then mostly small, and spheres are enough to part them


@dataclass(frozen=True)
class _Run:
    """The candidates that join the same two things, as a span of a table."""

    ends: tuple[Int, Int]
    first: Int
    count: Int
    margin: Real


class Carriers:
    def __init__(self, model: Model, frames: Frames, geoms: Iterable[int], launch: Scope) -> None:
        self._model = model
        self._launch = launch
        with launch.ahead():
            carriers = clusters(model, frames, geoms)
        self._of = {geom: carrier for carrier, (_, riders) in enumerate(carriers) for geom in riders}
        self._local = {geom: pose for _, riders in carriers for geom, pose in riders.items()}
        bodies = dict(enumerate(body for body, _ in carriers))
        mocaps = {carrier: model.bodies[body] for carrier, body in bodies.items() if body in model.mocaps}
        looped = mocaps if len(mocaps) > _MOST_UNROLLED_MOCAPS else {}
        rows = {x: _row(frames.shared_pose(model, body)) for x, body in bodies.items() if x not in looped}
        self._constants = [None if looped else _constant([row[item] for row in rows.values()]) for item in range(12)]
        with launch.ahead():
            self._bounds = {geom: Bound.of(model.geoms[geom]).placed(pose) for geom, pose in self._local.items()}
            around = [
                Bound.around([self._bounds[x] for x in riders], _long_axis(model, body)) for body, riders in carriers
            ]
            self._around = Table(around)
            reaches = [bound.reach for bound in around]
            placings = Table([(x, body.pose.position, body.orientation, reaches[x]) for x, body in looped.items()])
            self._poses = Array.blank(0.0, 12 * len(carriers))
            for carrier, row in rows.items():
                self._first_pose(carrier, row)
            for carrier, *_ in placings:
                self._first_pose(carrier, zeros(12))
        moves = {carrier: self._move(carrier, row, reaches[carrier]) for carrier, row in rows.items()}
        self._moved = Array.blank(0.0, len(carriers))
        for carrier, moved in moves.items():
            self._moved.at(carrier).set(moved)
        for carrier, position, orientation, reach in placings:
            pose = frames.seen_from(frames.shared, WORLD, Pose(position, quaternion_matrix(orientation)))
            self._moved.at(carrier).set(self._move(carrier, _row(pose), reach))

    def _first_pose(self, carrier: Int, pose: Vector) -> None:
        """Its constants, which `_move` leaves alone, and zeros for the rest."""
        for item, x in enumerate(pose):
            self._poses.at(12 * carrier + item).set(0.0 if traced(x) else float(x))

    def _move(self, carrier: Int, pose: Vector, reach: Real) -> Real:
        """Keep the new pose, and return the most that a point of the carrier has moved since the last."""
        changes = []
        for item, x in enumerate(pose):
            kept = self._poses.at(12 * carrier + item)
            changes.append(x - kept.get() if traced(x) else 0.0)
            if traced(x) or traced(carrier):
                kept.set(x)
        shift, turn = np.split(array(changes), [3])
        # A unit vector moves by at most `sqrt(turn @ turn / 2)`, and `(a + b)**2 <= 2 * a**2 + 2 * b**2`.
        return sqrt(2 * (shift @ shift) + reach**2 * (turn @ turn))

    def _pose(self, carrier: Int) -> Pose:
        items = enumerate(self._constants)
        row = array([self._poses.at(12 * carrier + k).get() if known is None else known for k, known in items])
        return Pose(row[:3], row[3:].reshape(3, 3))

    def shapes(self, geoms: Sequence[int]) -> Callable[[Int], Shape]:
        """The shape of each of these geoms, by its place among them."""
        model = self._model
        with self._launch.ahead():
            table = Table([(self._of[x], Shape.of(model.geoms[x], self._local[x], model.assets)) for x in geoms])

        def shape(place: Int) -> Shape:
            carrier, local = table.at(place)
            return replace(local, pose=self._pose(carrier) @ local.pose)

        return shape

    def near_each_other(self, candidates: Sequence[Candidate]) -> Iterator[Int]:
        """A loop over the places of the candidates that may touch."""
        turned = [(a, b, margin) if self._of[a] < self._of[b] else (b, a, margin) for a, b, margin in candidates]
        order, runs = _runs([(self._of[a], self._of[b]) for a, b, _ in turned], [margin for *_, margin in turned])
        places = {geom: place for place, geom in enumerate(self._bounds)}
        pairs = Table(
            [(index, places[turned[index][0]], places[turned[index][1]], turned[index][2]) for index in order]
        )
        with self._launch.ahead():
            bounds = Table(list(self._bounds.values()))
            gaps = Array.blank(0.0, len(runs))
            for number in repeat(len(runs)):
                gaps.at(number).set(0.0)
        for number, run in Table(runs).numbered():
            gap = gaps.at(number)
            gap.set(gap.get() * (1 - _ROUNDING) - sum(self._moved.at(end).get() for end in run.ends))
            with when(any_lane(gap.get() <= 0)):
                first, second = map(self._pose, run.ends)
                between = Pose((second.position - first.position) @ first.rotation, first.rotation.T @ second.rotation)
                slack = _ROUNDING * abs(first.position).sum()
                gap.set(0.0)
                with when(run.count > 1):
                    a, b = map(self._around.at, run.ends)
                    gap.set(a.gap(b.placed(between)) - (run.margin + slack))
                with when(any_lane(gap.get() <= 0)):
                    least = Variable(math.inf)
                    for row in repeat(run.count, most=max(each.count for each in runs)):
                        index, *geoms, margin = pairs.at(run.first + row)
                        a, b = map(bounds.at, geoms)
                        apart = _gap(a, b.placed(between), margin + slack, run.count >= _MANY_PAIRS)
                        least.set(select(apart < least.get(), apart, least.get()))
                        with when(apart <= 0):
                            yield index
                    gap.set(select(least.get() > gap.get(), least.get(), gap.get()))

    def near_surfaces(
        self, candidates: Sequence[Candidate], surfaces: list[int], top: Callable[[Int], Plane]
    ) -> Iterator[Int]:
        """Likewise where each first geom lies below a plane. `top` gives that, by the geom's place in `surfaces`."""
        places = {geom: place for place, geom in enumerate(surfaces)}
        order, runs = _runs([(places[a], self._of[b]) for a, b, _ in candidates], [x for *_, x in candidates])
        indices = Table(order)
        for run in Table(runs):
            bound = self._around.at(run.ends[1]).placed(self._pose(run.ends[1]))
            with when(bound.height(top(run.ends[0])) < run.margin):
                for row in repeat(run.count, most=max(each.count for each in runs)):
                    yield indices.at(run.first + row)


def _row(pose: Pose) -> Vector:
    return join(pose.position, pose.rotation.flat)


def _constant(values: list[Real]) -> Real | None:
    """Their one value, if they have one while tracing."""
    return values[0] if all(not traced(x) and same(x, values[0]) for x in values) else None


def _gap(first: Bound, second: Bound, margin: Real, try_rough: Bool) -> Real:
    """Beyond the margin."""
    gap = Variable(0.0)
    with when(try_rough):
        gap.set(first.rough_gap(second) - margin)
    with when(any_lane(gap.get() <= 0)):
        gap.set(first.gap(second) - margin)
    return gap.get()


def _runs(ends: list[tuple[int, int]], margins: list[float]) -> tuple[list[int], list[_Run]]:
    """An order of the candidates, and its runs."""
    order = sorted(range(len(ends)), key=ends.__getitem__)
    runs = list[_Run]()
    for couple, members in groupby(order, ends.__getitem__):
        own = [margins[index] for index in members]
        runs.append(_Run(couple, runs[-1].first + runs[-1].count if runs else 0, len(own), max(own)))
    return order, runs


def _long_axis(model: Model, index: int) -> np.ndarray:
    body = model.bodies[index]
    return array(body.principal_axes[:, np.argmin(body.gyration)])
