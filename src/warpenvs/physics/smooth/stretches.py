"""The stretches of spatial tendons from site to site, measured in loops so that the kernel does not grow with them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpenvs.compiler import Array, Int, Real, Table, Vector, array, repeat, traced, zeros
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.spatial import Pose, force_at, normalized
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.model.drives import Stretch, Wrap
from warpenvs.physics.smooth.kinematics import Frames
from warpenvs.physics.smooth.wrapping import Obstacle, Route, straight, wrapped


@dataclass(frozen=True)
class _End:
    link: Int  # its row of the poses
    position: Vector  # in the link's frame
    first_term: Int  # of those that the force on this end adds to the Jacobian
    term_count: Int


@dataclass(frozen=True)
class _StretchRow:
    index: Int
    tendon: Int
    weight: Real
    ends: tuple[_End, _End]


def site_in_link(model: Model, site: int) -> tuple[int, Vector]:
    body = model.sites[site].body
    link = model.bodies[body].weld
    return link, model.pose_in(link, body, model.sites[site].pose).position


class MeasuredStretches:
    """For each tendon, the sums over those of its stretches that are given."""

    def __init__(self, model: Model, frames: Frames, stretches: list[tuple[int, Stretch]]) -> None:
        self._model = model
        self._frames = frames
        self._stretches = stretches
        self._links = [WORLD, *model.links]
        self._entries: dict[tuple[int, int], int] = {}  # a tendon and a dof, to their place among the derivatives
        self._terms: list[tuple[int, int, float]] = []  # such a place, the dof and a sign
        groups = defaultdict(list)
        for index, (tendon, stretch) in enumerate(stretches):
            ends = self._end(tendon, stretch, stretch.first), self._end(tendon, stretch, stretch.second)
            geom = () if stretch.wrap is None else self._geom(stretch.wrap)
            # Each loop has only the code that its kind of stretch needs.
            kind = geom and (geom[2].is_sphere, None if traced(geom[2].inside) else bool(geom[2].inside))
            groups[kind].append((_StretchRow(index, tendon, stretch.weight, ends), geom))
        self._lengths = _cleared(len(model.tendons))
        self._derivatives = _cleared(max(len(self._entries), 1))
        self._forces = Array.blank(zeros(2, 6), len(stretches))
        self._poses = Table([frames.shared_pose(model, link) for link in self._links])
        self._axes = Table(list(frames.shared_axes(model)))
        self._term_table = Table(self._terms)
        for rows in groups.values():
            for row, geom in Table[Any](rows):
                self._add(row, geom)

    def length(self, tendon: int) -> Real:
        return self._lengths[tendon].get()

    def jacobian(self, tendon: int) -> Vector:
        places = (self._entries.get((tendon, dof)) for dof in range(self._model.nv))
        return array([0.0 if place is None else self._derivatives[place].get() for place in places])

    def body_forces(self, tendon: int) -> tuple[tuple[int, Vector], ...]:
        forces: list[tuple[int, Vector]] = []
        for index, (owner, stretch) in enumerate(self._stretches):
            if owner == tendon:
                on_ends = self._forces[index].get()
                forces += zip((self._model.sites[site].body for site in stretch.sites), on_ends, strict=True)
                if stretch.wrap is not None:
                    forces.append((self._model.geoms[stretch.wrap.geom].body, -on_ends.sum(0)))
        return tuple(forces)

    def _end(self, tendon: int, stretch: Stretch, site: int) -> _End:
        """Each end pulls against the geom, or without one against the first end."""
        model = self._model
        anchor = model.sites[stretch.first] if stretch.wrap is None else model.geoms[stretch.wrap.geom]
        signs = model.signs(anchor.body, model.sites[site].body)
        first_term = len(self._terms)
        for dof in np.flatnonzero(signs).tolist():
            self._terms.append((self._entries.setdefault((tendon, dof), len(self._entries)), dof, float(signs[dof])))
        link, position = site_in_link(model, site)
        return _End(self._links.index(link), position, first_term, len(self._terms) - first_term)

    def _geom(self, wrap: Wrap) -> tuple[int, Pose, Obstacle]:
        """Its link's row of the poses, its pose in that link's frame, and what a tendon meets of it."""
        model = self._model
        geom = model.geoms[wrap.geom]
        link = model.bodies[geom.body].weld
        pose = model.pose_in(link, geom.body, geom.pose)
        obstacle = Obstacle(geom.type == GeomType.SPHERE, geom.size[0], zeros(3), np.False_)
        if wrap.side_site is not None:
            side_link, side = site_in_link(model, wrap.side_site)
            if side_link != link:
                side = _local(
                    self._frames.shared_pose(model, link), self._frames.shared_pose(model, side_link).point(side)
                )
            side = _local(pose, side)
            inside = np.less(side @ side, obstacle.radius**2)
            if not obstacle.is_sphere:  # MuJoCo takes a site on the axis for one on the x axis
                side = normalized(side * [1.0, 1.0, 0.0], (1.0, 0.0, 0.0))
            obstacle = replace(obstacle, side=side, inside=inside)
        return self._links.index(link), pose, obstacle

    def _add(self, row: _StretchRow, geom: tuple[Int, Pose, Obstacle] | tuple[()]) -> None:
        start, end = (self._poses.at(each.link).point(each.position) for each in row.ends)
        if geom:
            link, pose, obstacle = geom
            pose = self._poses.at(link) @ pose
            local = wrapped(_local(pose, start), _local(pose, end), obstacle)
            route = Route(local.length, pose.rotation @ local.leaving, pose.rotation @ local.arriving)
        else:
            route = straight(start, end)
        forces = np.stack([force_at(start, -row.weight * route.leaving), force_at(end, row.weight * route.arriving)])
        self._lengths.at(row.tendon).add(row.weight * route.length)
        self._forces.at(row.index).set(forces)
        if not self._terms:
            return
        for each, force in zip(row.ends, forces, strict=True):
            for term in repeat(each.term_count):
                place, dof, sign = self._term_table.at(each.first_term + term)
                self._derivatives.at(place).add(sign * (self._axes.at(dof) @ force))


def _local(pose: Pose, point: Vector) -> Vector:
    return array(point - pose.position) @ pose.rotation


def _cleared(rows: int) -> Array[Real]:
    totals = Array.blank(0.0, rows)
    for row in repeat(rows):
        totals.at(row).set(0.0)
    return totals
