"""Scenes from the scene envs: bodies that are thrown and left alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.data.record.recorded_scene import (
    Asset,
    Failures,
    RecordedScene,
    SceneObject,
    camera_stream,
    upper_direction,
)
from warpenvs.tasks.movi.keywords import SceneKeywords

_MOVI_A_EYE = np.array([7.48113, -6.50764, 5.34367])  # m


class ThrownScenes:
    simulated_objects: int | None = None
    arrays: tuple[str, ...] = ()

    def __init__(self, task: SceneKeywords, keywords: dict[str, Any]) -> None:
        self._task = task
        self._keywords = keywords
        self.frame_rate = task.frame_rate
        named = zip(task.shape_names, task.geometry, strict=True)
        self.assets = [Asset(name, shape.surface, shape.parts) for name, shape in named]

    def settings(self) -> dict[str, Any]:
        """A mesh may move between a run and its resumption: its asset's digest stands for it."""
        materials = [{"name": name, **values} for name, values in self._task.materials.items()]  # their order counts
        return self._keywords | {"meshes": list(self._task.meshes), "materials": materials}

    def simulate(self, envs: Any, seeds: list[int], frames: int) -> Iterator[RecordedScene]:
        first, _ = envs.reset(seed=seeds)
        poses = np.empty((frames, *first["pose"].shape), np.float32)
        failures = Failures(len(seeds))
        poses[0] = first["pose"]
        forces = np.zeros(envs.action_space.shape, np.float32)
        for frame in range(1, frames):
            observation, *_, info = envs.step(forces)
            poses[frame] = observation["pose"]
            failures.note(info)
        for env, seed in enumerate(seeds):
            count = int(first["mask"][env].sum())
            objects = list(map(self._scene_object, *(first[key][env, :count] for key in ("shape", "size", "physics"))))
            flags = bool(failures.diverged[env]), bool(failures.overflowed[env])
            yield RecordedScene(
                seed, objects, poses[: failures.lengths[env], env, :count], self._eye(seed), np.zeros(3), *flags
            )

    def _scene_object(self, shape: Any, size: Any, physics: NDArray[np.float32]) -> SceneObject:
        asset = self.assets[int(shape)]
        materials = self._task.materials
        found = np.array([physics[0] / (self._task.geometry[int(shape)].volume * size**3), *physics[1:]])
        material = min(materials, key=lambda name: abs(found - list(materials[name].values())).sum())
        # By way of their shortest text, so that 0.7 is not written as 0.699999988.
        return SceneObject(asset, asset.name, material, *(float(str(x)) for x in (size, *physics)))

    def _eye(self, seed: int) -> NDArray[np.float64]:
        rng = camera_stream(seed)
        if self._task.has_roving_camera:
            return np.cbrt(rng.uniform(7**3, 9**3)) * upper_direction(rng)
        return _MOVI_A_EYE + rng.random(3)
