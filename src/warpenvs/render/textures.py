"""Textures: packed into tables on the host, and sampled in the kernel.

Each has a pyramid of coarser levels, so that a distant floor does not shimmer. Those are stored smoothly at twice their
resolution, so that the one nearest texel is close to the blend of four that OpenGL takes.
"""

import hashlib

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.cache import Cache
from warpenvs.compiler import (
    FLOAT32,
    INT,
    Int,
    Interface,
    Real,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    select,
    when,
    zeros,
)
from warpenvs.compiler.trace.elementary import binary_exponent, bounded_index

# Its first texel; a face's width and height; whether it is a cube; how many levels follow; its texels, less one.
_LEVEL_WIDTH = 6
_LEAST_SIDE = 128  # smaller textures are enlarged smoothly
_REMEMBERED_TEXELS = 16_000_000

_Layout = tuple[Int, Real, Real, Real]  # of a level: its first texel, width and height, and its texels, less one

_pyramids = Cache(_REMEMBERED_TEXELS, lambda levels: sum(level.size for level in levels))


class Textures:
    """Those that a scene draws."""

    def __init__(self, source: mujoco.MjModel) -> None:
        self._source = source
        self._first_levels: dict[int, int] = {}
        self._levels: list[list[int]] = [[0, 1, 1, 0, 0, 0]]
        self._texels: list[NDArray[np.float32]] = [np.zeros(1, dtype=np.float32)]

    def add(self, index: int) -> int:
        """The row of the texture's finest level."""
        if index not in self._first_levels:
            source = self._source
            self._first_levels[index] = len(self._levels)
            height, width, channels = source.tex_height[index], source.tex_width[index], source.tex_nchannel[index]
            is_cube = source.tex_type[index] != int(mujoco.mjtTexture.mjTEXTURE_2D)
            faces = 6 if is_cube and height == 6 * width else 1
            data = source.tex_data[source.tex_adr[index] :][: height * width * channels]
            image = data.reshape(faces, -1, width, channels)
            levels = _pyramids.get_as((hashlib.sha256(data).digest(), image.shape, is_cube), _pyramid, image, is_cube)
            for place, level in enumerate(levels, start=1):
                first = sum(map(len, self._texels))
                self._levels.append(
                    [first, level.shape[2], level.shape[1], is_cube, len(levels) - place, level.size - 1]
                )
                self._texels.append(level.ravel())
        return self._first_levels[index]

    def tables(self) -> dict[str, NDArray[np.generic]]:
        return {"levels": np.array(self._levels, dtype=np.int32), "texels": np.concatenate(self._texels)}


def _pyramid(image: NDArray[np.uint8], is_cube: bool) -> list[NDArray[np.float32]]:
    """From (faces, height, width, channels). A texel is red + 256 green + 65536 blue, which a float32 holds exactly."""
    planes = np.moveaxis(image, -1, 0)[[0, 1, 2] if image.shape[-1] >= 3 else [0, 0, 0]].astype(np.float32)
    planes = _as_sampled(planes) if is_cube else planes
    planes = _enlarged(planes, -(-_LEAST_SIDE // max(planes.shape[2:])), is_cube)
    levels = [_packed(planes)]
    while planes[0, 0].size > 1:
        planes = _halved(_halved(planes, 2), 3)
        levels.append(_packed(_enlarged(planes, 2, is_cube)))
    return levels


def _as_sampled(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """OpenGL's six faces, turned so that columns and rows go with the other two coordinates over the face's own."""
    right, left, up, down, front, back = np.broadcast_to(planes, (3, 6, *planes.shape[2:])).swapaxes(0, 1)
    turned = [right[:, ::-1, ::-1].swapaxes(1, 2), left[:, :, ::-1].swapaxes(1, 2)]
    return np.stack([*turned, up, down[:, :, ::-1], front[:, ::-1], back], axis=1)


def _packed(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    red, green, blue = np.rint(planes)
    return red + 256 * (green + 256 * blue)


def _halved(image: NDArray[np.float32], axis: int) -> NDArray[np.float32]:
    """Half as many rows, each the mean over exactly the stretch that it covers, even if the count was odd."""
    image = image.swapaxes(0, axis)
    rows = len(image)
    if rows % 2 == 0:
        return (0.5 * (image[::2] + image[1::2])).swapaxes(0, axis)
    halves = max(rows // 2, 1)
    edges = np.linspace(0, rows, halves + 1)
    whole = np.minimum(edges.astype(int), rows - 1)
    part = (edges - whole).reshape(-1, 1, 1, 1) * image[whole]
    before = (np.cumsum(image, axis=0, dtype=float) - image)[whole] + part
    return (np.diff(before, axis=0) * (halves / rows)).astype(np.float32).swapaxes(0, axis)


def _enlarged(planes: NDArray[np.float32], factor: int, has_edges: bool) -> NDArray[np.float32]:
    """By linear interpolation."""
    if factor == 1:
        return planes
    for axis in (3, 2):
        before, share = np.divmod((np.arange(factor * planes.shape[axis]) + 0.5) / factor - 0.5, 1)
        first, second = (
            planes.take(before.astype(int) + k, axis, mode="clip" if has_edges else "wrap") for k in (0, 1)
        )
        planes = first + (second - first) * share.astype(np.float32).reshape(-1, *[1] * (3 - axis))
    return planes


class Sampler:
    """Reads textures in the kernel. A `blur` is the area of a point's coordinates that one sample covers."""

    def __init__(self, interface: Interface) -> None:
        self._levels = interface.lookup("levels", INT, _LEVEL_WIDTH, checked=False)
        self._texels = interface.lookup("texels", FLOAT32, 1, checked=False)

    def level(self, texture: Int, blur: Real) -> Int:
        """The row of the one whose texels are nearest to that size."""
        _, finest, _, _, coarser, _ = self._levels(texture)
        return texture + bounded_index(0.5 * binary_exponent((0.5 * finest * finest) * blur), coarser)

    def colour(self, texture: Int, point: Vector, blur: Real) -> Vector:
        found = Variable((zeros(2), 0.0, 0.0))
        is_cube = self._levels(texture)[3] > 0
        with when(is_cube):
            found.set((*_on_cube(point), blur / (point * point).max()))
        with when(~is_cube):
            flat = 0.5 * point[:2] * (1, -1) - 0.5
            found.set((flat - np.floor(flat), 0.0, blur))
        place, face, blur = found.get()
        layout = Variable[_Layout]((0, 0.0, 0.0, 0.0))
        for level in distinct(self.level(texture, blur)):
            layout.set(self._layout(level))
        return self._texel(layout.get(), place, face)

    def sky(self, level: Int, direction: Vector) -> Vector:
        return self._texel(self._layout(level), *_on_cube(direction[[0, 2, 1]] * (1, 1, -1)))

    def _layout(self, level: Int) -> _Layout:
        first, width, height, _, _, last = self._levels(level)
        return first, cast(width, FLOAT32), cast(height, FLOAT32), cast(last, FLOAT32)

    def _texel(self, layout: _Layout, place: Vector, face: Real) -> Vector:
        first, width, height, last = layout
        column, row = (np.floor(x * (n * (1 - 1e-6))) for x, n in zip(place, (width, height), strict=True))
        (packed,) = self._texels(first + bounded_index((face * height + row) * width + column, last))
        upper, blue = np.floor(packed * 2.0**-8), np.floor(packed * 2.0**-16)
        return array([packed - 256 * upper, upper - 256 * blue, blue]) * (1 / 255)


def _on_cube(direction: Vector) -> tuple[Vector, Real]:
    """A place on a face, and that face."""
    x, y, z = direction
    size = abs(direction)
    on_x = size[0] >= select(size[1] > size[2], size[1], size[2])
    on_z = size[2] > select(size[0] > size[1], size[0], size[1])
    along = select(on_x, x, select(on_z, z, y))
    place = array([select(on_x, y, x), select(on_z, y, z)]) * (0.5 / along) + 0.5
    return place, select(on_x, 0.0, select(on_z, 4.0, 2.0)) + select(along < 0, 1.0, 0.0)
