"""A simulated scene on its way to the disk, and what makes such scenes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from warpenvs.geometry.meshes import Mesh
from warpenvs.geometry.wavefront import obj_text

_CAMERA = 8  # the spawn key of a scene's camera, under its seed


@dataclass(frozen=True, eq=False)
class Asset:
    """A shape at size 1, about its centre of mass."""

    name: str  # safe as a folder's
    surface: Mesh
    parts: Sequence[Mesh]

    @cached_property
    def digest(self) -> str:
        """Of its geometry, to a millionth. Last bits, and how flat sides are cut into triangles, differ by machine."""
        moments = [each for mesh in (self.surface, *self.parts) for each in mesh.moments()]
        values = np.concatenate([np.ravel(each) for each in (self.surface.vertices, *moments)])
        # The odd offset keeps round numbers away from the edges between steps.
        return hashlib.sha256(np.floor(1e6 * values + 1 / np.pi).astype("<i8").tobytes()).hexdigest()

    @cached_property
    def visual_sha256(self) -> str:
        """Of the file of its surface."""
        return hashlib.sha256(obj_text([self.surface]).encode()).hexdigest()


@dataclass(frozen=True)
class SceneObject:
    """One object of a scene."""

    asset: Asset
    shape: str
    material: str
    size: float
    mass: float  # kg
    friction: float
    restitution: float


@dataclass(frozen=True)
class RecordedScene:
    seed: int  # of the env
    objects: list[SceneObject]
    poses: NDArray[np.float32]  # (frames, objects, 7)
    eye: NDArray[np.float64]  # m: where its camera is
    target: NDArray[np.float64]  # m: what that looks at
    diverged: bool  # and so was cut short
    contact_overflow: bool
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # more files, by name


class Source(Protocol):
    assets: list[Asset]
    frame_rate: float  # Hz
    simulated_objects: int | None  # if some are not recorded
    arrays: tuple[str, ...]  # the names of the files that its scenes add

    def settings(self) -> dict[str, Any]:
        """With the assets, all that decides a scene besides its seed; fit for JSON."""

    def simulate(self, envs: Any, seeds: list[int], frames: int) -> Iterator[RecordedScene]:
        """One scene in each env."""


def scene_seed(seed: int, scene: int) -> int:
    """Under the envs' rule of `seed + i`, datasets seeded 1 and 2 would share all but one scene."""
    return int(np.random.SeedSequence(seed, spawn_key=(scene,)).generate_state(1, np.uint64)[0] >> 1)


def camera_stream(seed: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0, _CAMERA)))


def upper_direction(rng: np.random.Generator) -> NDArray[np.float64]:
    """Uniform on the upper half of a sphere, but for a sliver at the horizon and one at the pole."""
    height = rng.uniform(0.015, 0.999)
    azimuth = rng.uniform(0, 2 * np.pi)
    return np.array([*np.sqrt(1 - height**2) * np.array([np.cos(azimuth), np.sin(azimuth)]), height])


class Failures:
    """What went wrong in each env of a batch."""

    def __init__(self, count: int) -> None:
        self.lengths = np.ones(count, int)  # in frames, up to a divergence
        self.diverged = np.zeros(count, bool)
        self.overflowed = np.zeros(count, bool)

    def note(self, info: Mapping[str, Any]) -> None:
        """After each step."""
        self.diverged |= info.get("diverged", False)
        self.overflowed |= info.get("contact_overflow", False)
        self.lengths += ~self.diverged
