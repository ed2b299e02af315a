"""Textures: packed into tables on the host, and sampled in the kernel."""

from collections.abc import Callable

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT32, INT, Int, Interface, Real, Variable, Vector, cast, iterate, select, when, zeros

LEVEL_WIDTH = 5  # first texel, width, height, whether it is a cube, whether a coarser level follows


class Textures:
    """Each flat texture comes with a pyramid of coarser levels, so that a distant floor does not shimmer."""

    def __init__(self, source: mujoco.MjModel) -> None:
        self._source = source
        self._first_levels: dict[int, int] = {}
        self._levels: list[list[int]] = [[0, 1, 1, 0, 0]]
        self._texels: list[NDArray[np.float32]] = [np.ones((1, 3), dtype=np.float32)]

    def add(self, index: int) -> int:
        """The row of the texture's finest level."""
        if index not in self._first_levels:
            source = self._source
            self._first_levels[index] = len(self._levels)
            shape = source.tex_height[index], source.tex_width[index], source.tex_nchannel[index]
            image = source.tex_data[source.tex_adr[index] :][: np.prod(shape)].reshape(shape) / np.float32(255)
            image = image[..., :3] if shape[2] >= 3 else image[..., [0, 0, 0]]
            cube = source.tex_type[index] != int(mujoco.mjtTexture.mjTEXTURE_2D)
            coarser = True
            while coarser:
                height, width, _ = image.shape
                coarser = not cube and height * width > 1
                self._levels.append([sum(map(len, self._texels)), width, height, cube, coarser])
                self._texels.append(image.reshape(-1, 3))
                image = _halved(_halved(image).swapaxes(0, 1)).swapaxes(0, 1)
        return self._first_levels[index]

    def tables(self) -> dict[str, NDArray[np.generic]]:
        return {
            "levels": np.array(self._levels, dtype=np.int32),
            "texels": np.concatenate(self._texels, dtype=np.float32),
        }


def _halved(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Half as many rows, each the mean over exactly the stretch that it covers, even if the count was odd."""
    rows = len(image)
    halves = max(len(image) // 2, 1)
    edges = np.linspace(0, rows, halves + 1)
    whole = np.minimum(edges.astype(int), rows - 1)
    before = (np.cumsum(image, axis=0, dtype=float) - image)[whole] + (edges - whole)[:, None, None] * image[whole]
    return (np.diff(before, axis=0) * (halves / rows)).astype(np.float32)


def sampler(interface: Interface) -> Callable[[Int, Vector, Real], Vector]:
    """Gives a texture's colour at a point, where one sample covers about `blur` of the texture's coordinates."""
    levels, texels = interface.lookup("levels", INT, LEVEL_WIDTH), interface.lookup("texels", FLOAT32, 3)

    def sample(texture: Int, point: Vector, blur: Real) -> Vector:
        level = Variable(texture)
        place = Variable(zeros(2))
        _, width, height, cube, _ = levels(texture)
        with when(cube != 0):
            place.set(_on_cube(point, faces=select(height == 6 * width, 6.0, 1.0)))
        with when(cube == 0):
            flat = 0.5 * point[:2] * (1, -1) - 0.5
            place.set(flat - np.floor(flat))
            for step, keep_going in iterate(16):
                _, width, _, _, coarser = levels(texture + step)
                keep_going((coarser != 0) & (0.5 * blur * width > 1))
                level.add(1)
        first, width, height, _, _ = levels(level.get())
        column, row = (np.minimum(cast(x * n, INT), n - 1) for x, n in zip(place.get(), (width, height), strict=True))
        return texels(first + row * width + column)

    return sample


def _on_cube(direction: Vector, faces: Real) -> Vector:
    """Where a direction falls in a column of square faces, in OpenGL's order and orientations."""
    x, y, z = direction
    size = abs(direction)
    on_x = (size[0] >= size[1]) & (size[0] >= size[2])
    on_y = size[1] >= size[2]
    face = np.where(on_x, 0.0 + (x < 0), np.where(on_y, 2.0 + (y < 0), 4.0 + (z < 0)))
    across = np.where(on_x, -z * np.sign(x), np.where(on_y, x, x * np.sign(z)))
    down = np.where(on_x | ~on_y, -y, z * np.sign(y))
    across, down = np.clip(0.5 + np.hstack([across, down]) * (0.5 / size.max()), 0.0, 0.9999)
    return np.hstack([across, (np.where(faces > 1, face, 0.0) + down) / faces])
