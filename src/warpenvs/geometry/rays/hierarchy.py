"""Bounding-volume hierarchies over triangles, built on the host as tables for `triangles.py`.

A ray walks a tree without a stack. For each octant of directions, a node links to the node to visit if its box is hit,
and to the one to visit otherwise, in an order that meets the nearer child first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

OCTANTS = 8  # bit k is set where a direction falls along axis k
DONE = -1  # the link after the last node
_LEAF_SIZE = 3
_PADDING = 2e-6  # of a mesh's reach, around each box, so that rounding loses no triangle


@dataclass(frozen=True)
class Tree:
    """Over one mesh. Node 0 is the root."""

    order: NDArray[np.intp]  # the given triangles' indices, leaf by leaf
    triangles: NDArray[np.float32]  # (triangles, 10): three corners, and whether the leaf holds another
    boxes: NDArray[np.float32]  # (nodes, 6): the lowest corner and the highest
    links: NDArray[np.int32]  # (nodes, OCTANTS, 2): on a hit, a child or -1 - the first triangle; and on a miss


def build_tree(corners: NDArray[Any]) -> Tree:
    """From (at least one triangle, 3, 3) corners. Each level of the tree is split at once."""
    corners = corners.astype(np.float32)
    a, b, c = corners.swapaxes(0, 1)
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    centers = np.ascontiguousarray((low + high).T)
    order = np.arange(len(corners))
    starts = np.array([0])
    counts = np.array([len(corners)])
    total = 0
    forks, leaves = [], []
    while len(starts):
        nodes = total + np.arange(len(starts))
        big = counts > _LEAF_SIZE
        total += len(starts)
        leaves.append((nodes[~big], starts[~big]))
        starts = starts[big]
        counts = counts[big]
        if len(starts):
            axes, lower = _split(centers, order, starts, counts)
            forks.append((nodes[big], total + 2 * np.arange(len(starts)), axes))
            starts = np.c_[starts, starts + lower].ravel()
            counts = np.c_[lower, counts - lower].ravel()

    nodes, starts = map(np.concatenate, zip(*leaves, strict=True))
    nodes = nodes[np.argsort(starts)]
    starts = np.sort(starts)
    boxes = np.empty((total, 6), np.float32)
    padding = _PADDING * abs(corners).max()
    boxes[nodes, :3] = np.minimum.reduceat(low[order], starts) - padding
    boxes[nodes, 3:] = np.maximum.reduceat(high[order], starts) + padding
    for parents, children, _ in reversed(forks):
        boxes[parents, :3] = np.minimum(boxes[children, :3], boxes[children + 1, :3])
        boxes[parents, 3:] = np.maximum(boxes[children, 3:], boxes[children + 1, 3:])

    links = np.full((total, OCTANTS, 2), DONE, np.int32)
    octants = np.arange(OCTANTS)
    links[nodes, :, 0] = -1 - starts[:, None]
    for parents, children, axes in forks:
        falling = octants >> axes[:, None] & 1
        near = children[:, None] + falling
        far = children[:, None] + 1 - falling
        links[parents, :, 0], links[near, octants, 1], links[far, octants, 1] = near, far, links[parents, :, 1]

    more = np.ones((len(order), 1), np.float32)
    more[starts - 1] = 0
    return Tree(order, np.hstack([corners[order].reshape(-1, 9), more]), boxes, links)


def _split(
    centers: NDArray[Any], order: NDArray[Any], starts: NDArray[Any], counts: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Partition stretches of `order` at the middle of their longest axes. Gives those axes and the lower counts."""
    offsets = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(starts)), counts)
    rank = np.arange(len(owner)) - offsets[owner]
    places = starts[owner] + rank
    members = order[places]
    points = centers.take(members, axis=1)
    low, high = np.minimum.reduceat(points, offsets, axis=1), np.maximum.reduceat(points, offsets, axis=1)
    axes = (high - low).argmax(axis=0)
    upper = np.choose(axes[owner], points) > np.choose(axes, 0.5 * (low + high))[owner]
    coincident = np.add.reduceat(upper, offsets) % counts == 0
    upper = np.where(coincident[owner], 2 * rank >= counts[owner], upper)
    order[places] = members[np.argsort(2 * owner + upper, kind="stable")]
    return axes, counts - np.add.reduceat(upper, offsets)


def forest(trees: Sequence[Tree]) -> dict[str, NDArray[Any]]:
    """The kernel's tables, in which mesh i is `trees[i]` and their triangles follow one another."""
    trees = trees or [build_tree(np.zeros((1, 3, 3)))]  # a table cannot be empty
    roots = np.cumsum([0, *(len(tree.boxes) for tree in trees)], dtype=np.int32)
    firsts = np.cumsum([0, *(len(tree.order) for tree in trees)], dtype=np.int32)
    links = [
        tree.links + np.where(tree.links >= 0, root, np.array([-first, 0], np.int32))
        for tree, root, first in zip(trees, roots, firsts, strict=False)
    ]
    return {
        "roots": roots[:-1, None],
        "boxes": np.concatenate([tree.boxes for tree in trees]),
        "links": np.concatenate(links).reshape(-1, 2),
        "triangles": np.concatenate([tree.triangles for tree in trees]),
    }
