"""The sensors of joints' and tendons' limits. Each reads zero unless its limit is within the margin."""

from collections.abc import Sequence

from warpenvs.compiler import Real, Vector, select, sqrt
from warpenvs.geometry.spatial import normalized, rotation_vector
from warpenvs.physics.model import Model
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.model.constraints import Limit
from warpenvs.physics.model.sensors import Sensor
from warpenvs.physics.smooth.kinematics import joint_quaternion
from warpenvs.physics.smooth.tendons import Coordinate, joint_coordinate

Side = tuple[Real, Real]  # of a range: the distance from its margin, negative past it, and how fast that grows


def limit_sides(model: Model, sensor: Sensor, qpos: Vector, qvel: Vector, tendons: list[Coordinate]) -> list[Side]:
    """The lower side comes first. A ball joint has only an upper one."""
    if sensor.type.startswith("TENDON"):
        return _range_sides(model.tendons[sensor.target].limit, tendons[sensor.target], qvel)
    joint = model.joints[sensor.target]
    if joint.limit is None:
        return []
    if joint.type != JointType.BALL:
        return _range_sides(joint.limit, joint_coordinate(model, qpos, sensor.target), qvel)
    turn = rotation_vector(joint_quaternion(joint, qpos))
    opening = normalized(turn, (1.0, 0.0, 0.0)) @ qvel[joint.spin]
    return [(joint.limit.high - joint.limit.margin - sqrt(turn @ turn), -opening)]


def _range_sides(limit: Limit | None, at: Coordinate, qvel: Vector) -> list[Side]:
    if limit is None:
        return []
    speed = at.jacobian @ qvel
    return [(at.value - (limit.low + limit.margin), speed), (limit.high - limit.margin - at.value, -speed)]


def of_first_reached(sides: list[Side], values: Sequence[Real]) -> Real:
    """Of one value for each side. Both are reached only where the margins overlap."""
    chosen = 0.0
    for (distance, _), value in reversed(list(zip(sides, values, strict=True))):
        chosen = select(distance < 0, value, chosen)
    return chosen


def limit_force(model: Model, sensor: Sensor, sides: list[Side], forces: Sequence[Real]) -> Real:
    """`forces` are those of all the `limit_rows`."""
    counts = [_row_count(joint.limit, joint.type == JointType.BALL) for joint in model.joints]
    counts += [_row_count(tendon.limit, False) for tendon in model.tendons]
    place = sensor.target + len(model.joints) * sensor.type.startswith("TENDON")
    own = forces[sum(counts[:place]) :][: counts[place]]
    return own[0] if len(own) == 1 else of_first_reached(sides, own)


def _row_count(limit: Limit | None, of_ball: bool) -> int:
    if limit is None:
        return 0
    return 1 if of_ball or limit.is_wide else 2
