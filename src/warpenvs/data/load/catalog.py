"""The files that describe a whole dataset: its splits, and its objects' sizes."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import choice
from warpenvs.data import layout
from warpenvs.data.files import inside, numbers
from warpenvs.files import read_json

_SCALE_TOLERANCE = 1e-4  # m
_scene_set = choice(layout.SCENE_SETS)


def check_scene_set(config: Mapping[str, Any]) -> str:
    """Check that a training config and its split file are for the same set of scenes.

    Args:
        config: A mapping whose "data" has a "split_file", and a "scene_set" that is by default "benchmark".

    Returns:
        The set's name, "benchmark" or "complete".

    Raises:
        ValueError: If the config names no split file, or the file declares the other set.
    """
    data = config.get("data") or {}
    wanted = _scene_set(data.get("scene_set", layout.SCENE_SETS[0]), "data.scene_set")
    if not data.get("split_file"):
        raise ValueError("the config names no data.split_file")
    path = os.fspath(data["split_file"])
    declared = read_json(path).get("scene_set", layout.SCENE_SETS[0])
    if declared != wanted:
        raise ValueError(f"{path} is of scene set {declared!r}, and the config's data.scene_set is {wanted!r}")
    return wanted


def locate(root: str, path: Any) -> Any:
    """A relative path starts from the working directory, or else from the dataset's root."""
    if path and isinstance(path, (str, os.PathLike)) and not os.path.exists(path):
        return beside if os.path.exists(beside := os.path.join(root, path)) else path
    return path


def read_split(path: str, root: str, split: str) -> list[str]:
    """The names of one split's scenes. A list may repeat a scene, but no scene may be in two lists."""
    content = read_json(path)
    _scene_set(content.get("scene_set", layout.SCENE_SETS[0]), f"{path}: scene_set")
    if layout.SPLIT_KEYS[split] not in content:
        raise KeyError(f"{path} has no {layout.SPLIT_KEYS[split]}")
    owners: dict[str, str] = {}
    for key in layout.SPLIT_KEYS.values():
        names = content.get(key, [])
        if not isinstance(names, list):
            raise ValueError(f"{path}: {key} must be a list of scene names, got {names!r}")
        for name in names:
            if (owner := owners.setdefault(os.path.normpath(inside(root, name, path)), key)) != key:
                raise ValueError(f"{path}: the splits overlap; scene {name!r} is in both {owner} and {key}")
    return content[layout.SPLIT_KEYS[split]]


class Scales:
    """A scale file. It describes the vertices that it was made for, so that no dataset is scaled twice."""

    def __init__(self, path: str, root: str) -> None:
        self._path = path
        self._content = read_json(path)
        converted = self._content.get("converted")
        folder = os.path.basename(os.path.realpath(root))
        if str(converted).lower() != folder.lower():
            raise ValueError(f"{path} is for a dataset folder named {converted!r} (its `converted`), not {folder!r}")
        for key in ("scales", "fingerprint", "radius0"):
            if not isinstance(self._content.get(key), dict):
                raise ValueError(f"{path} has no map {key!r}")

    def _entry(self, key: str, scene: str, count: int) -> NDArray[np.float64]:
        if scene not in self._content[key]:
            raise ValueError(f"{self._path}: {key} has no scene {scene!r}")
        values = numbers(self._content[key][scene], (count,), f"{self._path}: {key} of {scene}")
        if key != "fingerprint" and values.min() <= 0:
            raise ValueError(f"{self._path}: {key} of {scene} must be positive, got {values.tolist()}")
        return values

    def sizes(self, scene: str, origins: NDArray[Any], radii: NDArray[Any] | None) -> NDArray[np.float64]:
        """Of the objects that have these origins at frame 0, and whose stored vertices reach so far from them."""
        sizes = self._entry("scales", scene, len(origins))
        for key, found in (("fingerprint", origins[0]), ("radius0", radii)):
            listed = self._entry(key, scene, len(origins if found is None else found))
            if found is not None and abs(listed - found).max() > _SCALE_TOLERANCE:
                raise ValueError(
                    f"{self._path}: {key} of {scene} is {listed.tolist()}, and the scene's is {found.tolist()}. "
                    "The file is for other data, or these vertices are already scaled."
                )
        return sizes
