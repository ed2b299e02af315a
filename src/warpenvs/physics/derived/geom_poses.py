"""Where geoms are, by a traced index, so that their number does not lengthen a kernel."""

from collections.abc import Callable, Sequence

from warpenvs.compiler import Int, Table
from warpenvs.geometry.spatial import Pose
from warpenvs.physics.collision.clusters import clusters
from warpenvs.physics.model import Model
from warpenvs.physics.smooth.kinematics import Frames


def geom_poses(
    model: Model, frames: Frames, geoms: Sequence[int], of_body: Callable[[int], Pose]
) -> Callable[[Int], Pose]:
    """Each geom's pose by its place among these, in the frame in which `of_body` gives a body's."""
    carriers = clusters(model, frames, geoms)
    bodies = Table([of_body(body) for body, _ in carriers])
    riding = {geom: (carrier, pose) for carrier, (_, riders) in enumerate(carriers) for geom, pose in riders.items()}
    table = Table([riding[geom] for geom in geoms])

    def pose(place: Int) -> Pose:
        carrier, local = table.at(place)
        return bodies.at(carrier) @ local

    return pose
