"""The keywords of the scene tasks, checked, and the shapes that they name."""

import os
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any, ClassVar

from warpenvs.checks import between, convert, suggestion
from warpenvs.scenes.builtin import GENERATORS, builtin_shape
from warpenvs.scenes.library import Library
from warpenvs.scenes.shapes import BodyShape, read_shape

LEAST_SLOTS = 10
MOST_SLOTS = 32

# Within these, float32 holds every product that the solver forms.
_Friction = Annotated[float, between(0.0, 100.0)]
_Restitution = Annotated[float, between(0.0, 1.0)]
_SIZES = between(0.01, 100.0)
_MATERIAL_KEYS: dict[str, Any] = {
    "density": Annotated[float, between(1e-3, 1e5)],
    "friction": _Friction,
    "restitution": _Restitution,
}
_MOVI_MATERIALS = {"metal": (2.7, 0.4, 0.3), "rubber": (1.1, 0.8, 0.7)}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")  # it becomes a folder's name in a recorded dataset

_library = lru_cache(maxsize=8)(Library)


def _movi_materials() -> dict[str, Any]:
    return {name: dict(zip(_MATERIAL_KEYS, values, strict=True)) for name, values in _MOVI_MATERIALS.items()}


class SceneKeywords:
    has_roving_camera: ClassVar[bool] = False  # in a recording: whether each scene is seen from anywhere above

    min_objects: int = 3
    max_objects: Annotated[int, between(1, MOST_SLOTS)] = 10
    shapes: str = "cube cylinder sphere"  # of the generated ones
    meshes: dict[str, Any] = {}  # noqa: RUF012  # more shapes: a path for each name
    size: tuple[float, float] | float = (0.7, 1.4)  # m: the longest side of a body's bounding box
    size_steps: Annotated[int, between(0, 2**20)] = 2  # so many evenly spaced sizes; 0 for any in the range
    materials: dict[str, Any] = _movi_materials()
    floor_friction: _Friction = 0.3
    floor_restitution: _Restitution = 0.5
    gravity: Annotated[float, between(0.0, 1e3)] = 10.0  # m/s^2
    frame_rate: Annotated[float, between(1.0, 1e5)] = 240.0  # Hz, of the env's steps
    substeps: Annotated[int, between(0, 2**20)] = 0  # timesteps in each; 0 for as many as make them a millisecond or so
    max_force: Annotated[float, between(1e-6, 1e9)] = 100.0  # N

    def check_keywords(self) -> None:
        """For what their annotations cannot say. It also brings them to their usual form."""
        between(1, self.max_objects)(self.min_objects, "min_objects")
        for size in self.size_range:
            _SIZES(size, "size")
        self.substeps = self.substeps or int(-(-960 // self.frame_rate))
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
    def geometry(self) -> tuple[BodyShape, ...]:
        """In the order of `shape_names`."""
        own = (read_shape(os.path.expanduser(path)) for path in self.meshes.values())
        return (*map(builtin_shape, self._generated), *own)

    @cached_property
    def library(self) -> Library:
        return _library(self.geometry)


def _material(name: Any, given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping) or set(given) != set(_MATERIAL_KEYS):
        raise ValueError(f"the material {name!r} must have exactly {', '.join(_MATERIAL_KEYS)}, got {given!r}")
    return {key: convert(f"the {key} of {name!r}", given[key], hint) for key, hint in _MATERIAL_KEYS.items()}
