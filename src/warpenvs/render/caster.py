"""The two launches that take images' rows to their pixels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from warpenvs.compiler import Batch, Call
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.compiler.trace.addressed import MOST_ENTRIES
from warpenvs.render.bounds import bounds_kernel
from warpenvs.render.pixels import lanes_per_image, pixel_kernel, ray_places
from warpenvs.render.records import Envelope
from warpenvs.render.records import width as row_width


class Caster:
    """`inputs` has a scene's tables and parameters, the rows of `posing.row_counts`, and which images are `wanted`."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        samples: int,
        buffers: Buffers,
        threads: int | None,
        inputs: Mapping[str, Any],
    ) -> None:
        count, height, width = shape
        things, groups = (count * max(inputs[name], 1) for name in ("thing_count", "group_count"))
        if things * row_width(Envelope) > MOST_ENTRIES:
            raise ValueError(f"{count} images of {inputs['thing_count']} shapes are more than a launch can hold")
        given = {**inputs, "image_count": count, "width": width, "height": height, "samples": samples}
        given["ray_places"] = buffers.upload(ray_places(samples))
        for name, rows in (("bounds", things), ("group_bounds", groups)):
            given[name] = buffers.empty((rows, row_width(Envelope)), np.float32)
        self._bound, self._draw = (
            Call(Batch(kernel, lanes, buffers, threads), **{k: x for k, x in given.items() if k in kernel.arguments})
            for kernel, lanes in ((bounds_kernel(), groups), (pixel_kernel(), count * lanes_per_image(height)))
        )

    def __call__(self, **images: Any) -> None:
        """Fill these arrays, named by their channels."""
        self._bound()
        self._draw(**images, **{f"with_{name}": 1 for name in images})
