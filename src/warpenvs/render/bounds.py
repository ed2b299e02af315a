"""The kernel that finds what a ray must pass through to meet each thing, or any of a group. It serves all models."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from warpenvs.compiler import (
    FLOAT32,
    INT,
    Interface,
    Kernel,
    Matrix,
    Real,
    Variable,
    Vector,
    array,
    repeat,
    select,
    when,
    zeros,
)
from warpenvs.compiler.runtime.kernel import cached_trace
from warpenvs.compiler.trace.addressed import store_at
from warpenvs.geometry.geoms import GeomType
from warpenvs.render.records import Envelope, Eye, Lamp, Light, Look, Thing, flattened, reader, width

_SUNS_DISTANCE = 1e4  # m: a directional light casts a shadow within that of a lamp so far away


def bounds_kernel() -> Kernel:
    return cached_trace(_bounds_program, lambda: Kernel("the ray caster's bounds", _bounds_program))


def _bounds_program(interface: Interface) -> None:
    """Its batch has each group of each image."""
    things, groups, lights = (interface.parameter(f"{name}_count", INT) for name in ("thing", "group", "light"))
    # Lanes past the end of the batch read the last image.
    image = np.minimum(interface.env // np.maximum(groups, 1), interface.parameter("image_count", INT) - 1)
    first, count = interface.lookup("groups", INT, 2)(interface.env - image * groups)
    thing, eye = reader(interface, "things", Thing, image * things), reader(interface, "eyes", Eye)(image)

    def casters(center: Vector) -> Iterator[Vector]:
        for index in repeat(lights):
            light, lamp = (
                reader(interface, "lights", Light)(index),
                reader(interface, "lamps", Lamp)(image * lights + index),
            )
            with when(light.casts_shadows != 0):
                yield np.where(light.directional != 0, center + _SUNS_DISTANCE * lamp.back, lamp.position)

    whole = _Ranges(width(Envelope) // 2)
    for index in repeat(count):
        row = np.minimum(first + index, things - 1)
        look = reader(interface, "looks", Look)(row)
        values = flattened(_envelope(thing(row), look, thing(0), casters, eye, interface.parameter("near", FLOAT32)))
        for item, value in enumerate(values):
            store_at(interface.address("bounds"), (image * things + row) * width(Envelope) + item, value)
        centers, sizes = values.reshape(-1, 2).T
        whole.widen(np.stack([centers - sizes, centers + sizes], axis=1))
    interface.write("group_bounds", whole.spans())


class _Ranges:
    """Of several values, which a loop widens."""

    def __init__(self, count: int) -> None:
        self._ends = Variable((zeros(count) + math.inf, zeros(count) - math.inf))

    def widen(self, values: Matrix) -> None:
        low, high = self._ends.get()
        self._ends.set((np.minimum(low, values.min(axis=1)), np.maximum(high, values.max(axis=1))))

    def spans(self) -> Matrix:
        return _spans(np.stack(self._ends.get(), axis=1))


def _envelope(
    thing: Thing, look: Look, floor: Thing, casters: Callable[[Vector], Iterator[Vector]], eye: Eye, near: Real
) -> Envelope:
    """Of anything but a plane, with room for rounding. `casters` loops over the places of the lights with shadows."""
    radius, half_length, _ = thing.size
    is_capsule, is_sphere = look.type == int(GeomType.CAPSULE), look.type == int(GeomType.SPHERE)
    core = np.where(look.mesh >= 0, thing.size * look.box_size, np.where(is_sphere, 0.0, thing.size))
    core = np.where(look.type == int(GeomType.CYLINDER), array([radius, radius, half_length]), core)
    core = np.where(is_capsule, array([0.0, 0.0, half_length]), core)
    center = thing.position + thing.rotation @ (thing.size * look.box_center)
    margin = select(is_capsule | is_sphere, radius, 0.0) + 1e-5 * (abs(center) + core).sum()

    def seen(center: Vector, rotation: Matrix, size: Vector = core) -> Matrix:
        *across, back = center @ eye.rotation
        *halves, depth = abs(eye.rotation.T @ rotation) @ size + margin
        depths = np.maximum(array([-back - depth, -back + depth]), near)
        return _spans(np.hstack([np.outer(array(across) + k * array(halves), 1 / depths) for k in (-1, 1)]))

    # In the floor's frame.
    middle = (center - floor.position) @ floor.rotation
    reach = abs(floor.rotation.T @ thing.rotation) @ core + margin
    covered = _Ranges(2)
    for place in casters(center):
        source = (place - floor.position) @ floor.rotation
        for side, up in itertools.product((-1, 1), repeat=2):
            point, height = middle[:2] + side * reach[:2], np.maximum(middle[2] + up * reach[2], 1e-9)
            spread = height / np.maximum(source[2] - height, 1e-6 * height)
            covered.widen((point + (point - source[:2]) * spread)[:, None])
    shadow_center, shadow_size = np.vstack([covered.spans(), zeros(2)]).T
    shadow_center, shadow_size = floor.position + floor.rotation @ shadow_center, shadow_size + margin
    # A rectangle that is wholly ahead is seen within its corners.
    steps = itertools.product((-1, 1), (-1, 1), [0])
    points = np.stack([(shadow_center + floor.rotation @ (shadow_size * step)) @ eye.rotation for step in steps], 1)
    tight = _spans(points[:2] * (-1 / points[2]))
    shadow = np.where(points[2].max() < -near, tight, seen(shadow_center, floor.rotation, shadow_size))

    normal = floor.rotation[:, 2]
    flip = np.eye(3) - 2 * np.outer(normal, normal)
    return Envelope(
        np.stack([center, abs(thing.rotation) @ core + margin], axis=1),
        seen(center, thing.rotation),
        seen(center - 2 * middle[2] * normal, flip @ thing.rotation),
        shadow,
    )


def _spans(values: Matrix) -> Matrix:
    """The centre and half the size of each row's range."""
    low, high = values.min(axis=1), values.max(axis=1)
    return np.stack([0.5 * (high + low), 0.5001 * (high - low)], axis=1)
