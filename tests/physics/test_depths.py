"""The depth and the normal of every pair of shape types, at any proportions, against an exact oracle."""

import collections
import functools
import itertools

import mujoco
import numpy as np
import pytest
from convex_oracle import KINDS, Convex, half_sizes, mesh_vertices, overlap_along, pose_overlapping, true_depth
from kernels import Compiled

from warpenvs.compiler import INT, Variable, cast, when, zeros
from warpenvs.geometry.assets import Assets, Hull
from warpenvs.geometry.convex import convex_convex
from warpenvs.geometry.geoms import GeomType
from warpenvs.geometry.hulls import hull_tables
from warpenvs.geometry.shapes import Shape, Solid
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision import rounded

TYPES = [GeomType[kind.upper()] for kind in KINDS]
PAIRS = list(itertools.combinations_with_replacement(KINDS, 2))


class Colliders:
    """One kernel for all pairs, which takes the shapes as its input."""

    def __init__(self):
        spec, rng = mujoco.MjSpec(), np.random.default_rng(0)
        for index in range(30):
            spec.add_mesh(name=str(index), uservert=mesh_vertices(rng, index).ravel())
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=str(index))
        self.model = spec.compile()
        self.hulls, tables = hull_tables(self.model, range(self.model.nmesh))
        self.assets = Assets(tables=tables)
        self.kernel = Compiled(self._deepest, *[np.zeros((1, 22), np.float32)] * 2, tables=tables)

    def _deepest(self, *rows):
        a, b = (
            Shape(
                cast(x[0], INT),
                Pose(x[1:4], x[4:13].reshape(3, 3)),
                x[13:16],
                np.stack([zeros(3), x[16:19]]),
                x[19],
                1.0,
                Hull(cast(x[20], INT), cast(x[21], INT)),
            )
            for x in rows
        )
        applies = collections.defaultdict(lambda: np.False_)
        for (first, second), collider in rounded.COLLIDERS.items():
            applies[collider] |= (a.type == int(first)) & (b.type == int(second))
        colliders = [(test, functools.partial(collider, a, b, 0.0)) for collider, test in applies.items()]
        others = ~functools.reduce(np.logical_or, applies.values())
        colliders.append((others, lambda: convex_convex(*(Solid(x, TYPES, self.assets) for x in (a, b)), 0.0)))
        best = Variable((0.0, zeros(3), zeros(3)))
        for applies, collide in colliders:
            with when(applies):
                for contact in collide():
                    with when(-contact.distance > best.get()[0]):
                        best.set((-contact.distance, contact.normal, contact.point))
        return dict(zip(("depth", "normal", "point"), best.get(), strict=True))

    def shape(self, rng, kind):
        """A random one, and its row but for the pose."""
        model, hull, vertices = self.model, Hull(), None
        size = box = x, y, _ = half_sizes(rng).astype(np.float32).astype(float)
        if kind == "mesh":
            hull = self.hulls[mesh := rng.integers(model.nmesh)]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
            box = abs(vertices).max(0)
        elif kind in ("sphere", "capsule", "cylinder"):
            size = np.array([x, y * (kind != "sphere"), 0])
            box = [x, x, size[1] + x * (kind != "cylinder")]
        radius = max(box) if kind in ("sphere", "capsule", "ellipsoid") else np.linalg.norm(box)
        return Convex(kind, size, vertices), [*size, *box, radius, hull.first_cell, hull.resolution]

    def collide(self, kinds, count, seed=0):
        rng, pairs, rows = np.random.default_rng([seed, PAIRS.index(kinds)]), [], []
        for _ in range(count):
            (a, _), (b, _) = both = [self.shape(rng, kind) for kind in kinds]
            pose_overlapping(rng, a, b)
            pairs.append((a, b))
            rows.append([[TYPES[KINDS.index(x.kind)], *x.position, *x.rotation.flat, *rest] for x, rest in both])
        self.rows = np.array(rows, np.float32).transpose(1, 0, 2).copy()
        return pairs, self.kernel(*self.rows)


def faults(colliders, kinds, count, seed=0):
    pairs, found = colliders.collide(kinds, count, seed)
    for index, ((a, b), depth, normal) in enumerate(zip(pairs, found["depth"], found["normal"], strict=True)):
        want, direction = true_depth(a, b)
        if abs(depth - want) > max(0.01 * want, 1e-4):
            yield f"{kinds} {index}: depth {depth} for {want}"
        elif depth > 0 and normal @ direction < np.cos(np.radians(2)):
            # The normal is not unique if ours parts the shapes as soon.
            along = overlap_along(a, b, normal[None] / np.linalg.norm(normal.astype(float)))[0]
            if along > 1.001 * want + 2e-6:
                yield f"{kinds} {index}: normal {normal} ({along}) for {direction} ({want})"


@pytest.fixture(scope="module")
def colliders():
    return Colliders()


@pytest.mark.parametrize("count", [20, pytest.param(300, marks=pytest.mark.slow)])
def test_depths_and_normals_are_true(colliders, count):
    assert [fault for kinds in PAIRS for fault in faults(colliders, kinds, count)] == []
