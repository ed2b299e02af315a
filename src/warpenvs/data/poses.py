"""Rigid motion. A pose is a position and a (w, x, y, z) quaternion, along the last axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data.files import FrameFile


def _rotation_terms() -> NDArray[np.float64]:
    """A rotation matrix is linear in the 16 products of a quaternion's components."""
    eye = np.eye(3)
    terms = np.zeros((4, 4, 3, 3))
    terms[0, 0] = eye
    terms[0, 1:] = 2 * np.cross(eye[None], eye[:, None])
    terms[1:, 1:] = 2 * np.einsum("ai,bj->abij", eye, eye) - np.einsum("ab,ij->abij", eye, eye)
    return terms.reshape(16, 9)


_TERMS = _rotation_terms()


def rotations(poses: NDArray[Any]) -> NDArray[np.float64]:
    """From body to world, as (..., 3, 3)."""
    q = poses[..., 3:].astype(np.float64)
    products = (q[..., :, None] * (q / (q * q).sum(axis=-1, keepdims=True))[..., None, :]).reshape(-1, 16)
    return (products @ _TERMS).reshape(*poses.shape[:-1], 3, 3)


def to_bodies(clouds: Sequence[NDArray[Any]], poses: NDArray[Any]) -> list[NDArray[np.float64]]:
    """Each object's world points in its own frame, given (objects, 7) poses."""
    origins = poses[:, :3].astype(np.float64)
    return [(cloud - origin) @ turn for cloud, origin, turn in zip(clouds, origins, rotations(poses), strict=True)]


def to_world(clouds: Sequence[NDArray[Any]], poses: NDArray[Any]) -> NDArray[np.float32]:
    """(frames, all objects' points, 3), from each object's own points and (frames, objects, 7) poses."""
    turns = rotations(poses).swapaxes(-1, -2)
    parts = [cloud @ turns[:, index] + poses[:, index, None, :3] for index, cloud in enumerate(clouds)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def velocities(poses: FrameFile, frames: range, frame_rate: float) -> NDArray[np.float32]:
    """(frames, objects, 6): m/s and rad/s in the world's axes, since the stored frame before.

    Looking back tells a model nothing of the frame that it is to predict. Only frame 0 has to look ahead.
    """
    first = max(frames.start - 1, 0)
    span = poses.read(range(first, max(frames[-1], 1) + 1)).astype(np.float64)
    ends = np.maximum(frames, 1) - first
    before = span[ends - 1]
    after = span[ends]
    w0 = before[..., 3:4]
    v0 = before[..., 4:]
    w1 = after[..., 3:4]
    v1 = after[..., 4:]
    cosine = w1 * w0 + (v1 * v0).sum(axis=-1, keepdims=True)
    axis = w0 * v1 - w1 * v0 - np.cross(v1, v0)
    sine = np.linalg.norm(axis, axis=-1, keepdims=True)
    turn = axis * np.copysign(2 * np.arctan2(sine, abs(cosine)) / np.maximum(sine, 1e-30), cosine)
    return (np.concatenate([after[..., :3] - before[..., :3], turn], axis=-1) * frame_rate).astype(np.float32)
