"""Random convex shapes, and their true depth: Qhull bounds it from below, and any direction from above."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

KINDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
SMALLEST, LARGEST, LONGEST = 0.005, 2.0, 100  # m across, and the aspect ratio


def _unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


@dataclass
class Convex:
    kind: str
    size: np.ndarray  # MuJoCo's
    vertices: np.ndarray | None = None
    position: np.ndarray | None = None
    rotation: np.ndarray | None = None

    def farthest(self, ways):
        local, size = ways @ self.rotation, self.size
        ends = np.where(local[:, 2:] < 0, -1.0, 1.0) * [0, 0, size[1]]
        points = {
            "sphere": lambda: size[0] * local,
            "capsule": lambda: size[0] * local + ends,
            "ellipsoid": lambda: size * _unit(size * local),
            "cylinder": lambda: size[0] * _unit(local * [1, 1, 0]) + ends,
            "box": lambda: size * np.where(local < 0, -1.0, 1.0),
            "mesh": lambda: self.vertices[(local @ self.vertices.T).argmax(1)],
        }[self.kind]()
        return self.position + points @ self.rotation.T


def half_sizes(rng):
    """Of a box of any proportions."""
    longest = np.exp(rng.uniform(np.log(SMALLEST), np.log(LARGEST)))
    others = np.exp(rng.uniform(np.log(max(SMALLEST, longest / LONGEST)), np.log(longest), 2))
    return rng.permutation([longest, *others]) / 2


def mesh_vertices(rng, style):
    """A slab, a prism of many sides or a rock."""
    angles = np.arange(sides := rng.integers(5, 40)) * 2 * np.pi / sides
    return (
        half_sizes(rng)
        * [
            np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]),
            np.array([[np.cos(a), np.sin(a), z] for a in angles for z in (-1, 1)]),
            _unit(rng.normal(size=(rng.integers(6, 200), 3))),
        ][style % 3]
    )


def overlap_along(a, b, ways):
    return ((a.farthest(ways) - b.farthest(-ways)) * ways).sum(1)


def pose_overlapping(rng, a, b):
    """Turn both at random, or by right angles, and press them together: lightly, or anywhere into each other."""
    square = rng.random() < 0.15
    for shape in (a, b):
        turn = Rotation.from_rotvec(np.pi / 2 * np.eye(3)[rng.integers(3)]) if square else Rotation.random(rng=rng)
        shape.position, shape.rotation = np.zeros(3), turn.as_matrix().astype(np.float32).astype(float)
    ways = _unit(rng.normal(size=(6, 3)))
    if rng.random() < 0.6:  # around a face's normal, whose farthest points span that face
        face = (a, b)[rng.integers(2)].rotation[:, rng.integers(3)]
        ways = _unit(face + 10 ** rng.uniform(-4, 0) * ways)
    surface = rng.dirichlet(np.ones(6)) @ (a.farthest(ways) - b.farthest(-ways))
    b.position = (surface * (1 - 10 ** rng.uniform(-3, 0))).astype(np.float32).astype(float)


def true_depth(a, b, within=1e-4):
    """The depth of two overlapping shapes, at most that share too high, and the direction that has it."""
    ways = _unit(np.random.default_rng(0).normal(size=(40, 3)))
    points, best = np.zeros((0, 3)), (np.inf, None)
    for _ in range(200):
        new = a.farthest(ways) - b.farthest(-ways)
        depths = (new * ways).sum(1)
        best = min(best, (depths.min(), ways[depths.argmin()]), key=lambda each: each[0])
        points = np.r_[points, new]
        planes = ConvexHull(points, qhull_options="QJ").equations
        planes = planes[np.argsort(-planes[:, 3])]
        open_ = -planes[:, 3] < best[0] - within * abs(best[0]) - 1e-8
        if not open_.any():
            return best
        ways = planes[open_][: 20 + len(points) // 3, :3]
    raise AssertionError("the bounds did not meet")
