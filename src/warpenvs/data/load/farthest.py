"""Farthest-point sampling, of all the objects of a scene at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[Any]  # (n, 3) floats
Indices = NDArray[np.integer]

# Of an object's squared size: more than posing it and rounding to float32 changes a squared distance.
_ROUNDING = 1e-4
_PICKS_CHECKED = 64


def _sample(
    clouds: Sequence[Points],
    count: int | None,
    starts: Sequence[int] | None,
    slack: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    dtype: type = np.float64,
) -> list[Indices]:
    """Up to `count` picks from each cloud, by default from the point farthest from its mean.

    Squared distances within `slack(best)` of the best are tied, and ties go to the lowest index.
    """
    sizes = [len(cloud) for cloud in clouds]
    rows = np.arange(len(clouds))
    points: NDArray[Any] = np.zeros((3, len(clouds), max(sizes)), dtype)
    gaps: NDArray[Any] = np.full(points.shape[1:], -np.inf, dtype)
    for row, cloud in enumerate(clouds):
        points[:, row, : len(cloud)] = cloud.T
        gaps[row, : len(cloud)] = np.inf
    offsets = np.empty_like(points)

    def distances(to: NDArray[Any]) -> NDArray[Any]:
        np.square(np.subtract(points, to[..., None], out=offsets), out=offsets)
        return offsets[0] + offsets[1] + offsets[2]

    def farthest(values: NDArray[Any]) -> Indices:
        if slack is None:
            return values.argmax(axis=1)
        best = values.max(axis=1)
        return (values >= (best - slack(best))[:, None]).argmax(axis=1)

    picks = np.empty((min(count or max(sizes), max(sizes)), len(clouds)), np.int32)
    means = (points.sum(axis=2) / sizes).astype(dtype)
    picks[0] = farthest(np.minimum(gaps, distances(means))) if starts is None else starts
    for step in range(1, len(picks)):
        last = picks[step - 1]
        np.minimum(gaps, distances(points[:, rows, last]), out=gaps)
        gaps[rows, last] = -np.inf
        picks[step] = farthest(gaps)
    return [picks[:size, row] for row, size in enumerate(sizes)]


def farthest_vertices(
    clouds: Sequence[Points], count: int | None, rule: str, invariant: bool, starts: Sequence[int] | None = None
) -> list[Indices]:
    """By the rule "index0" or "centroid_farthest". If `invariant`, rounding decides no tie, and so no pose does."""
    if starts is None and rule == "index0":
        starts = [0] * len(clouds)
    if invariant:
        slack = np.array([_ROUNDING * _squared_size(cloud) for cloud in clouds])
        return _sample(clouds, count, starts, lambda best: slack)
    if rule == "index0":
        return _sample(clouds, count, starts)
    # Once sorted by x, y and z, the lowest index among ties is the one that this rule wants.
    orders = [np.lexsort(cloud.T[::-1]).astype(np.int32) for cloud in clouds]
    if starts is not None:
        starts = [int((order == start).argmax()) for order, start in zip(orders, starts, strict=True)]
    ordered = [cloud[order] for cloud, order in zip(clouds, orders, strict=True)]
    picks = _sample(ordered, count, starts, lambda best: 1e-9 * np.maximum(best, 1))
    return [order[each] for order, each in zip(orders, picks, strict=True)]


def thinned(clouds: Sequence[Points], count: int) -> list[Points]:
    """At most `count` points of each cloud, in an order whose every prefix covers it."""
    picks = _sample(clouds, count, None, dtype=np.float32) if clouds else []
    return [cloud[each] for cloud, each in zip(clouds, picks, strict=True)]


def could_be_farthest(cloud: Points, picks: Indices) -> bool:
    """Whether some start and some breaking of ties gives the first of these picks, in any pose of the cloud."""
    picks = picks[:_PICKS_CHECKED]
    cloud = cloud - cloud.mean(axis=0, dtype=np.float64)
    squares = (cloud * cloud).sum(axis=1)
    gaps = np.minimum.accumulate(squares + squares[picks[:-1], None] - 2 * cloud[picks[:-1]] @ cloud.T)
    shortfall = gaps.max(axis=1) - gaps[np.arange(len(gaps)), picks[1:]]
    return bool((shortfall <= 10 * _ROUNDING * squares.max()).all())


def _squared_size(cloud: Points) -> float:
    return float(np.square(cloud - cloud.mean(axis=0, dtype=np.float64)).sum(axis=1).max())
