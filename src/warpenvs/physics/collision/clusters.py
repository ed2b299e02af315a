"""Which geoms ride on one carrier, so that a kernel's length does not grow with their number."""

from collections.abc import Iterable

import numpy as np

from warpenvs.compiler import traced
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.model import WORLD, Model
from warpenvs.physics.smooth.kinematics import Frames

_MOST_STATIC_CLUSTERS = 32  # a power of two; each takes about 60 lines of a kernel


def clusters(model: Model, frames: Frames, geoms: Iterable[int]) -> list[tuple[int, dict[int, Pose]]]:
    """Each as a body, and the pose in its frame of each geom.

    The geoms of a link or a mocap body are one cluster. Those that never move are alone, or with their neighbours if
    they are many.
    """
    riders: dict[int, list[int]] = {}
    for geom in sorted(geoms):
        riders.setdefault(_mover(model, model.geoms[geom].body), []).append(geom)
    static = riders.pop(WORLD, [])
    found = [(body, {geom: _on_mover(model, body, geom) for geom in own}) for body, own in riders.items()]
    points = {x: frames.bodies[model.geoms[x].body].point(model.geoms[x].pose.position) for x in static}
    placed = [x for x in static if any(map(traced, points[x]))]  # by each env, so they have no known neighbours
    found += [(model.geoms[x].body, {x: model.geoms[x].pose}) for x in placed]
    static = [x for x in static if x not in placed]
    centers = np.array([points[x] for x in static], float)
    for places in _neighbours(centers, np.arange(len(static)), _MOST_STATIC_CLUSTERS):
        body = model.geoms[static[places[0]]].body
        found.append((body, {static[place]: _on_static(model, frames, body, static[place]) for place in places}))
    return sorted(found, key=lambda cluster: min(cluster[1]))


def _mover(model: Model, index: int) -> int:
    """The link or mocap body that a body is fixed to, or else the world."""
    body = model.bodies[index]
    return body.root if body.weld == WORLD and body.root in model.mocaps else body.weld


def _on_mover(model: Model, mover: int, geom: int) -> Pose:
    return model.pose_in(mover, model.geoms[geom].body, model.geoms[geom].pose)


def _on_static(model: Model, frames: Frames, body: int, index: int) -> Pose:
    geom = model.geoms[index]
    if geom.body == body:
        return geom.pose
    frame = frames.bodies[body]
    pose = frames.bodies[geom.body] @ geom.pose
    return Pose((pose.position - frame.position) @ frame.rotation, frame.rotation.T @ pose.rotation)


def _neighbours(points: np.ndarray, places: np.ndarray, most: int) -> list[list[int]]:
    """The places in at most so many groups, by halving them across their longest extent."""
    if len(places) <= most:
        return [[place] for place in places.tolist()]
    if most == 1:
        return [sorted(places.tolist())]
    along = points[places, np.ptp(points[places], axis=0).argmax()]
    halves = np.array_split(places[np.argsort(along, kind="stable")], 2)
    return [group for half in halves for group in _neighbours(points, half, most // 2)]
