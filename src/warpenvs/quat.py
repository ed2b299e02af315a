"""Rotations as unit quaternions (w, x, y, z), for a task's rules and for NumPy's numbers alike.

Every function works along the last axis, or the last two of a matrix, and broadcasts over the others. Angles are in
radians.
"""

from typing import Any

import numpy as np

from warpenvs.compiler import differentiating
from warpenvs.compiler.strict import as_array, is_known, known

__all__ = [
    "angle",
    "difference",
    "from_axis_angle",
    "from_euler",
    "from_matrix",
    "from_rotvec",
    "inverse",
    "multiply",
    "normalize",
    "random",
    "rotate",
    "rotate_inverse",
    "slerp",
    "to_euler",
    "to_matrix",
    "to_rotvec",
    "yaw",
]

_TINY = 1e-15  # a length below it has no direction; its square still fits float32


def _floats(values: Any) -> Any:
    return np.asarray(known(values), float) if is_known(values) else as_array(values, "f")


def _checked(values: Any, what: str, *shape: int) -> Any:
    values = _floats(values)
    if values.shape[-len(shape) :] != shape:
        raise ValueError(f"{what} must have a shape that ends in {shape}, got {values.shape}")
    return values


def _quaternion(values: Any) -> Any:
    return _checked(values, "a quaternion", 4)


def _parts(values: Any) -> list[Any]:
    return [values[..., index] for index in range(values.shape[-1])]


def _joined(*parts: Any) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, parts))
    return _floats(np.stack([np.broadcast_to(_floats(part), shape) for part in parts], -1))


def _length(vectors: Any) -> Any:
    return np.sqrt(np.sum(vectors * vectors, -1, keepdims=True))


def normalize(q: Any) -> Any:
    """Scale quaternions to length one.

    Args:
        q: Quaternions of any length, (..., 4).

    Returns:
        Unit quaternions, (..., 4). One that is all zeros becomes (1, 0, 0, 0).
    """
    q = _quaternion(q)
    length = _length(q)
    return np.where(length < _TINY, [1.0, 0.0, 0.0, 0.0], q / np.maximum(length, _TINY))


def multiply(a: Any, b: Any) -> Any:
    """Compose two rotations: first `a`, and then `b` about the axes that `a` has turned.

    Args:
        a: The left quaternion, (..., 4).
        b: The right quaternion, (..., 4).

    Returns:
        Their product, (..., 4).
    """
    aw, ax, ay, az = _parts(_quaternion(a))
    bw, bx, by, bz = _parts(_quaternion(b))
    return _joined(
        aw * bw - ax * bx - ay * by - az * bz,
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
    )


def inverse(q: Any) -> Any:
    """Find the rotation that undoes another.

    Args:
        q: A unit quaternion, (..., 4).

    Returns:
        Its conjugate, (..., 4).
    """
    w, x, y, z = _parts(_quaternion(q))
    return _joined(w, -x, -y, -z)


def rotate(q: Any, vector: Any) -> Any:
    """Take a vector from a frame's axes to the world's.

    Args:
        q: The frame's orientation, (..., 4).
        vector: The vector in the frame's axes, (..., 3).

    Returns:
        The vector in the world's axes, (..., 3).
    """
    matrix = to_matrix(q)
    x, y, z = (part[..., None] for part in _parts(_checked(vector, "a vector", 3)))
    return matrix[..., 0] * x + matrix[..., 1] * y + matrix[..., 2] * z


def rotate_inverse(q: Any, vector: Any) -> Any:
    """Take a vector from the world's axes to a frame's.

    Args:
        q: The frame's orientation, (..., 4).
        vector: The vector in the world's axes, (..., 3).

    Returns:
        The vector in the frame's axes, (..., 3).
    """
    return rotate(inverse(q), vector)


def from_axis_angle(axis: Any, angle: Any) -> Any:
    """Make the rotation by an angle about an axis.

    Args:
        axis: The axis, (..., 3), of any length but zero.
        angle: The angle in radians, (...), by the right-hand rule.

    Returns:
        The quaternion, (..., 4).
    """
    axis = _checked(axis, "an axis", 3)
    half = 0.5 * _floats(angle)[..., None]
    return _joined(np.cos(half)[..., 0], *_parts(np.sin(half) * (axis / np.maximum(_length(axis), _TINY))))


def from_rotvec(vector: Any) -> Any:
    """Convert a rotation vector to a quaternion.

    Args:
        vector: The unit axis times the angle in radians, (..., 3).

    Returns:
        The quaternion, (..., 4).
    """
    vector = _checked(vector, "a rotation vector", 3)
    angle = _length(vector)[..., 0]
    # The slope at zero is that of a tiny angle.
    return from_axis_angle(vector, np.maximum(angle, _TINY) if differentiating() else angle)


def to_rotvec(q: Any) -> Any:
    """Convert a quaternion to a rotation vector.

    Args:
        q: The quaternion, (..., 4).

    Returns:
        The unit axis times the angle, (..., 3). The angle is at most pi.
    """
    q = _quaternion(q)
    sine = np.maximum(_length(q[..., 1:]), _TINY)
    cosine = q[..., :1]
    size = 2 * np.arctan2(sine, abs(cosine)) / sine
    return q[..., 1:] * np.where(cosine < 0, -size, size)


def difference(a: Any, b: Any) -> Any:
    """Find the rotation that turns `b` into `a`, as `mju_subQuat` does.

    Args:
        a: The final orientation, (..., 4).
        b: The initial orientation, (..., 4).

    Returns:
        A rotation vector in the axes of `b`, (..., 3).
    """
    return to_rotvec(multiply(inverse(b), a))


def angle(a: Any, b: Any) -> Any:
    """Find the angle of the shortest rotation between two orientations.

    Args:
        a: One orientation, (..., 4).
        b: The other, (..., 4).

    Returns:
        The angle in radians, (...), from 0 to pi.
    """
    return _length(difference(a, b))[..., 0][()]


def slerp(a: Any, b: Any, fraction: Any) -> Any:
    """Interpolate between two orientations, along the shortest way.

    Args:
        a: The orientation at a fraction of 0, (..., 4).
        b: The orientation at a fraction of 1, (..., 4).
        fraction: How much of the way to go, (...).

    Returns:
        The quaternion, (..., 4).
    """
    return multiply(a, from_rotvec(_floats(fraction)[..., None] * difference(b, a)))


def from_euler(angles: Any) -> Any:
    """Make the rotation by roll about the world's x, then pitch about its y, then yaw about its z.

    Args:
        angles: Roll, pitch and yaw in radians, (..., 3).

    Returns:
        The quaternion, (..., 4).
    """
    half = 0.5 * _checked(angles, "roll, pitch and yaw", 3)
    cr, cp, cy = _parts(np.cos(half))
    sr, sp, sy = _parts(np.sin(half))
    return _joined(
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def to_euler(q: Any) -> Any:
    """Convert a quaternion to the angles that `from_euler` takes.

    Args:
        q: The quaternion, (..., 4).

    Returns:
        Roll, pitch and yaw in radians, (..., 3). Pitch is from -pi/2 to pi/2, and the others from -pi to pi.
    """
    # The half sum and half difference of yaw and roll stay right at a pitch of a right angle, where each is arbitrary.
    w, x, y, z = _parts(_quaternion(q))
    half_sum = np.arctan2(z + x, w - y)
    half_difference = np.arctan2(z - x, w + y)
    pitch = 2 * np.arctan2(np.hypot(z - x, w + y), np.hypot(z + x, w - y)) - np.pi / 2
    return _joined(_wrapped(half_sum - half_difference), pitch, _wrapped(half_sum + half_difference))


def _wrapped(angles: Any) -> Any:
    return angles - 2 * np.pi * np.rint(angles / (2 * np.pi))


def yaw(q: Any) -> Any:
    """Find the heading of a frame's x axis about the world's z.

    Args:
        q: The frame's orientation, (..., 4).

    Returns:
        The angle from the world's x in radians, (...), from -pi to pi.
    """
    w, x, y, z = _parts(_quaternion(q))
    return np.arctan2(2 * (x * y + w * z), 1 - 2 * (y * y + z * z))


def to_matrix(q: Any) -> Any:
    """Convert a quaternion to a rotation matrix.

    Args:
        q: A frame's orientation, (..., 4).

    Returns:
        The matrix, (..., 3, 3). Its columns are the frame's axes, as in `xmat`.
    """
    w, x, y, z = _parts(_quaternion(q))
    entries = _joined(
        *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
    return entries.reshape((*entries.shape[:-1], 3, 3))


def from_matrix(matrix: Any) -> Any:
    """Convert a rotation matrix to a quaternion.

    Args:
        matrix: The matrix, (..., 3, 3), whose columns are a frame's axes.

    Returns:
        The quaternion whose w is not negative, (..., 4).
    """
    matrix = _checked(matrix, "a rotation matrix", 3, 3)
    xx, xy, xz, yx, yy, yz, zx, zy, zz = _parts(matrix.reshape((*matrix.shape[:-2], 9)))
    # Each is a multiple of the quaternion, and the longest is the most precise.
    multiples = [
        _joined(1 + xx + yy + zz, zy - yz, xz - zx, yx - xy),
        _joined(zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx),
        _joined(xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy),
        _joined(yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz),
    ]
    best = multiples[0]
    for other in multiples[1:]:
        best = np.where(_length(other) > _length(best), other, best)
    return normalize(np.where(best[..., :1] < 0, -best, best))


def random(rng: Any, size: int | None = None) -> Any:
    """Draw orientations uniformly.

    Args:
        rng: A rule's `rng`, or one of NumPy's generators.
        size: How many to draw, or None for one.

    Returns:
        Quaternions of shape (size, 4), or one of shape (4,).
    """
    return normalize(rng.standard_normal(4 if size is None else (size, 4)))
