"""The ray caster's kernel. Its batch is of bands of images, where the physics' is of envs.

Sixteen lanes make a square tile, and move it along a band. Rays that run together are then close together, and mostly
meet the same things.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Bool,
    Int,
    Interface,
    Kernel,
    Matrix,
    Native,
    Real,
    Variable,
    Vector,
    array,
    cast,
    distinct,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.trace.addressed import store_at
from warpenvs.compiler.trace.elementary import bounded_index
from warpenvs.render.casting import Ray, Things
from warpenvs.render.records import Eye, reader
from warpenvs.render.shading import Shader

_TILE = 4  # pixels along a side
_STORE_ID = Native("store_id", "auto store_id = [](u64 image, i32 pixel, i32 id) { ((i32*)image)[pixel] = id; };")
_STORE_RGB = Native(
    "store_rgb",
    """
auto store_rgb = [](u64 image, vi32 pixel, vi32 packed) {
#if LANES == 16
    if (pixel[3] - pixel[0] == 3) {  // the tile is not cut by the image's edge
        typedef unsigned char Row __attribute__((ext_vector_type(16)));
        UNROLLED for (i32 row = 0; row < 4; ++row) {
            const Row bytes = ((const Row*)&packed)[row].s01245689acde0000;
            __builtin_memcpy((char*)image + (i64)pixel[4 * row] * 3, &bytes, 12);
        }
        return;
    }
#endif
    EVERY_LANE for (i32 k = 0; k < 3; ++k) ((unsigned char*)image)[(i64)LANE(pixel) * 3 + k] = LANE(packed) >> 8 * k;
};""",
    whole=True,
)


def pixel_kernel() -> Kernel:
    # A whole tile at once on any CPU: a ray is one long chain of operations, and several registers' chains overlap.
    return cached_trace(_pixel_program, lambda: Kernel("the ray caster", _pixel_program, lanes=_TILE**2))


def lanes_per_image(height: int) -> int:
    return _TILE**2 * math.ceil(height / _TILE)


def ray_places(samples: int) -> NDArray[np.float32]:
    """In a pixel: a tilted grid, which smooths level and upright edges better than a square one; then the middle."""
    i, j = np.indices((samples, samples)).reshape(2, -1)
    grid = np.c_[i + (j + 0.5) / samples, j + 1 - (i + 0.5) / samples] / samples
    return np.vstack([grid, [0.5, 0.5]], dtype=np.float32)


def _pixel_program(interface: Interface) -> None:
    """Writes those of `rgb`, `depth` and `segmentation` for which the launch gives `with_rgb` and so on."""
    width, height = (interface.parameter(name, INT) for name in ("width", "height"))
    gives = {name: interface.parameter(f"with_{name}", INT) != 0 for name in ("rgb", "depth", "segmentation")}
    bands = (height + _TILE - 1) // _TILE
    for band in distinct(interface.env // _TILE**2):
        index = band // bands
        down = band - index * bands
        lane = cast(interface.env - _TILE**2 * band, FLOAT32)
        line = np.floor(lane * (1 / _TILE))
        # Lanes past an edge repeat its pixels.
        row = np.minimum(line + _TILE * down, height - 1)
        first_pixel = (index * height + cast(row, INT)) * width
        is_wanted = interface.lookup("wanted", INT, 1)(index)[0] != 0
        image = _Image(interface, index, width, height)
        for tile in repeat((width + _TILE - 1) // _TILE):
            column = (lane - _TILE * line) + _TILE * tile
            column = select(column < width - 1, column, width - 1)
            pixel = first_pixel + bounded_index(column, width)
            seen = Variable(_Pixel(zeros(3), 0.0, 0))
            with when(is_wanted):
                outline = image.tile(tile, down)
                image.look(column, row, outline, gives["rgb"], gives["depth"] | gives["segmentation"], seen)
            with when(gives["rgb"]):
                packed = np.rint(seen.get().rgb) @ array([1.0, 2.0**8, 2.0**16])
                _STORE_RGB(interface.address("rgb"), pixel, bounded_index(packed, 2.0**24 - 1))
            with when(gives["depth"]):
                store_at(interface.address("depth"), pixel, seen.get().depth)
            with when(gives["segmentation"]):
                _STORE_ID(interface.address("segmentation"), pixel, seen.get().geom)


@dataclass(frozen=True)
class _Pixel:
    rgb: Vector
    depth: Real
    geom: Int


class _Image:
    """One image, which is the same for all running lanes."""

    def __init__(self, interface: Interface, index: Int, width: Int, height: Int) -> None:
        self._near, self._far = (interface.parameter(name, FLOAT32) for name in ("near", "far"))
        self._samples = interface.parameter("samples", INT)  # along each side of a pixel
        self._places = interface.lookup("ray_places", FLOAT32, 2, checked=False)
        self._things = Things(interface, index)
        self._eye = eye = reader(interface, "eyes", Eye)(index)
        self._pitch = 2 * eye.half_height / height
        self._column_pitch = select(eye.half_width > 0, 2 * eye.half_width / width, self._pitch)
        self._middle = 0.5 * width, 0.5 * height
        self._shader = Shader(interface, index, self._things, self._pitch / self._samples)

    def _ahead(self, right: Real, down: Real) -> Vector:
        """The point that is so many pixels from the image's corner, as if that stood one metre ahead."""
        x = self._eye.middle_right + (right - self._middle[0]) * self._column_pitch
        return array([x, self._eye.middle_up + (self._middle[1] - down) * self._pitch])

    def tile(self, across: Int, down: Int) -> Matrix:
        """The rectangle around its rays."""
        center = self._ahead(_TILE * (across + 0.5), _TILE * (down + 0.5))
        return np.stack([center, (0.5 * _TILE - 0.49 / self._samples**2) * array([self._column_pitch, self._pitch])], 1)

    def look(
        self, column: Real, row: Real, tile: Matrix, for_colour: Bool, for_geometry: Bool, seen: Variable[_Pixel]
    ) -> None:
        """The rays for colour are followed by one through the middle, which meets only geoms."""
        coloured = self._samples * self._samples
        for index in repeat(select(for_colour, coloured, 0) + select(for_geometry, 1, 0)):
            is_middle = ~for_colour | (index == coloured)
            right, down = self._places(select(is_middle, coloured, index))
            # Distances along it are depths.
            direction = self._eye.rotation @ array([*self._ahead(column + right, row + down), -1.0])
            ray = Ray(zeros(3), direction, self._near, self._far, tile=tile)
            hit = self._things.nearest(ray, geoms_only=is_middle)
            with when(~is_middle):
                rgb = self._shader.colour(ray, hit) * (255 / coloured)
                seen.set(replace(seen.get(), rgb=seen.get().rgb + rgb))
            with when(is_middle):
                geom = select(hit.thing < 0, -1, cast(self._things.look(np.maximum(hit.thing, 0)).id, INT))
                seen.set(replace(seen.get(), depth=hit.distance, geom=geom))
