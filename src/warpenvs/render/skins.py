"""A skin as rigid patches, one on each bone. They overlap, so that joints can bend without opening gaps."""

from collections.abc import Iterator

import mujoco
import numpy as np

from warpenvs.render.meshes import Surface

_LEAST_SHARE = 0.6  # of the strongest bone's hold on a triangle, at which another bone has it too


def patches(source: mujoco.MjModel, index: int) -> Iterator[tuple[int, Surface]]:
    """Each with its body, in whose frame it is."""
    count = source.skin_vertnum[index]
    vertices = source.skin_vert[source.skin_vertadr[index] :][:count].astype(float)
    faces = source.skin_face[source.skin_faceadr[index] :][: source.skin_facenum[index]]
    first_mapped = source.skin_texcoordadr[index]
    a, b, c = vertices[faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    vertices += source.skin_inflate[index] * normals

    bones = source.skin_boneadr[index] + np.arange(source.skin_bonenum[index])
    weights = np.zeros((len(bones), count), np.float32)
    for row, first, held in zip(weights, source.skin_bonevertadr[bones], source.skin_bonevertnum[bones], strict=True):
        row[source.skin_bonevertid[first:][:held]] = source.skin_bonevertweight[first:][:held]
    holds = weights[:, faces.T].sum(axis=1)
    for bone, has in zip(bones, holds >= _LEAST_SHARE * holds.max(axis=0), strict=True):
        if has.any():
            own = faces[has]
            axes = np.empty((3, 3))
            mujoco.mju_quat2Mat(axes.reshape(9), source.skin_bonebindquat[bone].astype(float))
            corners = (vertices[own] - source.skin_bonebindpos[bone]) @ axes
            mapped = source.skin_texcoord[first_mapped + own] if first_mapped >= 0 else None
            yield int(source.skin_bonebodyid[bone]), (corners, normals[own] @ axes, mapped)
