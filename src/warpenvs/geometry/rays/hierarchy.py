"""Bounding-volume hierarchies over triangles, built on the host as tables for `triangles.py`.

A node has up to `FAN` children and a leaf has `FAN` triangles, so that a CPU tests all of either against a ray at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

FAN = 8
_HALVINGS = 3  # from a node to its children
_FREE_LEVELS = 8  # deeper nodes split evenly, so that 2^27 triangles take at most the 16 levels of the walk's stack
_PADDING = 2e-6  # of a mesh's reach, around each box, so that rounding loses no triangle


@dataclass(frozen=True)
class Tree:
    """Over one mesh. Node 0 is the root."""

    order: NDArray[np.intp]  # the given triangles' indices, leaf by leaf; the last is repeated to fill a leaf
    leaves: NDArray[np.float32]  # (leaves, 9, FAN): the coordinates of three corners
    boxes: NDArray[np.float32]  # (nodes, 6, FAN): each child's lowest corner and its highest; inside out for none
    links: NDArray[np.int32]  # (nodes, FAN): a node, or -1 - a leaf


def build_tree(corners: NDArray[Any]) -> Tree:
    """From (at least one triangle, 3, 3) corners. Each level of the tree is split at once."""
    corners = corners.astype(np.float32)
    a, b, c = corners.transpose(1, 2, 0)
    # With the highest corner negated, a box around boxes is their minimum.
    bounds = np.vstack([np.minimum(np.minimum(a, b), c), -np.maximum(np.maximum(a, b), c)])
    order = np.minimum(np.arange(-(-len(corners) // FAN) * FAN), len(corners) - 1)
    starts, counts = np.array([0]), np.array([len(order) // FAN])  # of a level's nodes, in leaves
    levels: list[tuple[NDArray[Any], ...]] = []
    while len(starts):
        starts, counts = starts[:, None], counts[:, None]
        for _ in range(_HALVINGS):
            lower = counts.copy()
            if (big := counts > 1).any():
                # A node that can hold all its leaves should, and only even splits are sure to get there.
                even = np.broadcast_to(counts.sum(1, keepdims=True) <= FAN, big.shape) | (len(levels) >= _FREE_LEVELS)
                lower[big] = _split(bounds, order, starts[big], counts[big], even[big])
            starts, counts = np.hstack([starts, starts + lower]), np.hstack([lower, counts - lower])
        levels.append((starts, counts))
        starts, counts = starts[counts > 1], counts[counts > 1]

    starts, counts = map(np.concatenate, zip(*levels, strict=True))
    links = np.where(counts > 1, np.cumsum(counts > 1).reshape(-1, FAN), -1 - starts * (counts > 0))
    of_leaves = _of_leaves(bounds, order) - _PADDING * abs(corners).max()
    boxes = np.full((6, len(links), FAN), 1e30, np.float32)
    boxes[:, counts == 1] = of_leaves[:, starts[counts == 1]]
    end = len(links)
    for first, _ in reversed(levels):
        level = slice(end - len(first), end)
        inner = counts[level] > 1
        boxes[:, level][:, inner] = boxes[:, links[level][inner]].min(axis=2)
        end = level.start
    boxes[3:] *= -1
    leaves = corners[order].reshape(-1, FAN, 9).swapaxes(1, 2)
    return Tree(order, leaves.copy(), boxes.swapaxes(0, 1).copy(), links.astype(np.int32))


def _of_leaves(bounds: NDArray[Any], triangles: NDArray[Any]) -> NDArray[Any]:
    return bounds.take(triangles.reshape(-1, FAN).T, axis=1).min(axis=1)


def _split(
    bounds: NDArray[Any], order: NDArray[Any], starts: NDArray[Any], counts: NDArray[Any], even: NDArray[Any]
) -> NDArray[Any]:
    """Sort stretches of `order` along their longest axes. Gives the leaves in the lower part of each.

    Unless it is to be even, the cut is where the parts' surfaces times their counts are least.
    """
    offsets = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(starts)), counts)
    rank = np.arange(len(owner)) - offsets[owner]
    places = (FAN * (starts[owner] + rank)[:, None] + np.arange(FAN)).ravel()
    members = order[places]
    own = bounds.take(members, axis=1)
    centers = own[:3] - own[3:]
    spans = np.maximum.reduceat(centers, FAN * offsets, axis=1) - np.minimum.reduceat(centers, FAN * offsets, axis=1)
    along = np.choose(np.repeat(spans.argmax(axis=0), FAN * counts), centers)
    apart = (8 * float(abs(own).max()) or 1.0) * owner  # added to values, it keeps the stretches from mixing
    order[places] = members = members[np.argsort(along + np.repeat(apart, FAN))]

    leaves = _of_leaves(bounds, members)
    before = np.minimum.accumulate(leaves - apart, axis=1) + apart
    after = np.minimum.accumulate((leaves + apart)[:, ::-1], axis=1)[:, ::-1] - apart
    costs = _surface(np.roll(before, 1, axis=1)) * rank + _surface(after) * (counts[owner] - rank)
    costs[offsets] = np.inf
    cheapest = np.maximum.reduceat(rank * (costs == np.minimum.reduceat(costs, offsets)[owner]), offsets)
    return np.where(even, counts // 2, np.maximum(cheapest, 1))


def _surface(bounds: NDArray[Any]) -> NDArray[Any]:
    x, y, z = bounds[:3] + bounds[3:]
    return x * y + y * z + z * x


def outer_box(boxes: NDArray[Any]) -> NDArray[Any]:
    """The lowest and the highest corner of the first tree."""
    return np.array([boxes[0, :3].min(axis=1), boxes[0, 3:].max(axis=1)])


def forest(trees: Sequence[Tree]) -> dict[str, NDArray[Any]]:
    """The kernel's tables, in which mesh i is `trees[i]` and their triangles follow one another."""
    trees = trees or [build_tree(np.zeros((1, 3, 3)))]  # a table cannot be empty
    roots = np.cumsum([0, *(len(tree.boxes) for tree in trees)], dtype=np.int32)
    firsts = np.cumsum([0, *(len(tree.leaves) for tree in trees)], dtype=np.int32)
    links = [
        tree.links + np.where(tree.links >= 0, root, -first)
        for tree, root, first in zip(trees, roots, firsts, strict=False)
    ]
    return {
        "roots": roots[:-1, None],
        "boxes": np.concatenate([tree.boxes for tree in trees]),
        "links": np.concatenate(links),
        "leaves": np.concatenate([tree.leaves for tree in trees]),
    }
