"""The keywords of the scene tasks, checked, and the shapes that they name."""

import os
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from warpenvs.checks import convert, suggestion
from warpenvs.compiler.launch import checked_count
from warpenvs.physics.scenes.builtin import GENERATORS, builtin_shape
from warpenvs.physics.scenes.library import Library
from warpenvs.physics.scenes.shapes import Shape, read_shape

LEAST_SLOTS, MOST_SLOTS = 10, 32

# Within these, float32 holds every product that the solver forms.
_RANGES = {
    "density": (1e-3, 1e5),
    "friction": (0.0, 100.0),
    "restitution": (0.0, 1.0),
    "size": (0.01, 100.0),
    "floor_friction": (0.0, 100.0),
    "floor_restitution": (0.0, 1.0),
    "gravity": (0.0, 1e3),
    "frame_rate": (1.0, 1e5),
    "max_force": (1e-6, 1e9),
}
_MATERIAL_KEYS = ("density", "friction", "restitution")
_MOVI_MATERIALS = {"metal": (2.7, 0.4, 0.3), "rubber": (1.1, 0.8, 0.7)}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")  # it becomes a folder's name in a recorded dataset

_library = lru_cache(maxsize=8)(Library)


def _movi_materials() -> dict[str, Any]:
    return {name: dict(zip(_MATERIAL_KEYS, values, strict=True)) for name, values in _MOVI_MATERIALS.items()}


class SceneKeywords:
    has_roving_camera: ClassVar[bool] = False  # in a recording: whether each scene is seen from anywhere above

    min_objects: int = 3
    max_objects: int = 10
    shapes: str = "cube cylinder sphere"  # of the generated ones
    meshes: dict[str, Any] = {}  # noqa: RUF012  # more shapes: a path for each name
    size: tuple[float, float] | float = (0.7, 1.4)  # m: the longest side of a body's bounding box
    size_steps: int = 2  # so many evenly spaced sizes; 0 for any in the range
    materials: dict[str, Any] = _movi_materials()
    floor_friction: float = 0.3
    floor_restitution: float = 0.5
    gravity: float = 10.0  # m/s^2
    frame_rate: float = 240.0  # Hz, of the env's steps
    substeps: int = 0  # timesteps in each; 0 for as many as make them a millisecond or so
    max_force: float = 100.0  # N

    def check_keywords(self) -> None:
        """And bring them to their usual form."""
        checked_count(self.max_objects, "max_objects", 1, MOST_SLOTS)
        checked_count(self.min_objects, "min_objects", 1, self.max_objects)
        checked_count(self.size_steps, "size_steps", 0, 2**20)
        for name in ("floor_friction", "floor_restitution", "gravity", "frame_rate", "max_force"):
            _within(name, getattr(self, name), name)
        for size in self.size_range:
            _within("size", size, "size")
        self.substeps = checked_count(self.substeps, "substeps", 0, 2**20) or int(-(-960 // self.frame_rate))
        if not self.materials:
            raise ValueError("materials must have at least one entry")
        self.materials = {str(name): _material(name, given) for name, given in self.materials.items()}
        self.meshes = {name: convert(f"the mesh {name!r}", path, str) for name, path in self.meshes.items()}
        self._check_names()

    def _check_names(self) -> None:
        for name in self._generated:
            if name not in GENERATORS:
                known = f"{suggestion(name, GENERATORS)} There are: {', '.join(GENERATORS)}; add files with meshes."
                raise ValueError(f"there is no shape {name!r}.{known}")
        for name in self.meshes:
            if not isinstance(name, str) or not _NAME.fullmatch(name):
                raise ValueError(f"a mesh's name must be letters, digits, - and _, got {name!r}")
        names = [name.lower() for name in self.shape_names]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"shapes and meshes name {repeated[0]!r} twice")
        if not names:
            raise ValueError("shapes and meshes are both empty")

    @property
    def _generated(self) -> list[str]:
        return self.shapes.replace(",", " ").split()

    @property
    def shape_names(self) -> tuple[str, ...]:
        return (*self._generated, *self.meshes)

    @property
    def size_range(self) -> tuple[float, float]:
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    @property
    def slots(self) -> int:
        return max(self.max_objects, LEAST_SLOTS)

    @cached_property
    def geometry(self) -> tuple[Shape, ...]:
        """In the order of `shape_names`."""
        own = (read_shape(os.path.expanduser(path)) for path in self.meshes.values())
        return (*map(builtin_shape, self._generated), *own)

    @cached_property
    def library(self) -> Library:
        return _library(self.geometry)


def _within(kind: str, value: Any, what: str) -> float:
    low, high = _RANGES[kind]
    if not low <= (number := convert(what, value, float)) <= high:
        raise ValueError(f"{what} must be from {low:g} to {high:g}, got {value}")
    return float(number)


def _material(name: Any, given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping) or set(given) != set(_MATERIAL_KEYS):
        raise ValueError(f"the material {name!r} must have exactly {', '.join(_MATERIAL_KEYS)}, got {given!r}")
    return {key: _within(key, given[key], f"the {key} of {name!r}") for key in _MATERIAL_KEYS}
