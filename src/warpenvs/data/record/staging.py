"""A dataset's folder, in which things appear whole or not at all, however many processes write or die."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from warpenvs.data import layout
from warpenvs.data.record.writing import write_json
from warpenvs.files import Draft, read_json, require_keys

_STAGING = ".staging"
_WORKSPACE = re.compile("[0-9a-f]{32}")


class Folder:
    def __init__(self, root: Path, workspace: Path) -> None:
        self.root = root
        self._workspace = workspace

    def has(self, name: str) -> bool:
        return (self.root / name).exists()

    def scenes(self) -> list[int]:
        """The numbers of those that are there, in order."""
        numbers = map(layout.scene_number, os.listdir(self.root))
        return sorted(number for number in numbers if number is not None)

    def lock(self) -> FileLock:
        """It keeps the other ranks waiting."""
        return FileLock(self.root / _STAGING / "lock")

    @contextmanager
    def publishing(self, name: str) -> Iterator[Path]:
        """A path to make. It becomes `name` when the block ends, unless another process has made that folder since."""
        draft = Draft(self.root / name, self._workspace)
        yield draft.path
        draft.target.parent.mkdir(exist_ok=True)
        try:
            draft.publish()
        except OSError:
            if not (draft.path.is_dir() and draft.target.is_dir()):
                raise
            draft.discard()


@contextmanager
def claimed(root: Path, manifest: dict[str, Any]) -> Iterator[Folder]:
    """The folder must be new, empty, or a recording with this manifest."""
    if root.exists():
        with os.scandir(root) as entries:
            occupied = any(entry.name != _STAGING for entry in entries)
        if occupied and not (root / layout.MANIFEST).exists():
            raise ValueError(f"{root} is not empty, and is not a recording to resume; give a new folder")
    (staging := root / _STAGING).mkdir(parents=True, exist_ok=True)
    workspace = staging / uuid.uuid4().hex
    try:
        # The system frees a dead process's lock, which tells its leftovers from another rank's work.
        with FileLock(workspace.with_suffix(".lock")):
            folder = Folder(root, workspace)
            with folder.lock():
                _sweep(staging)
                workspace.mkdir()
                _agree(folder, json.loads(json.dumps(manifest), parse_constant=str))  # JSON has no Infinity
            yield folder
    finally:
        _remove(workspace)


def _remove(workspace: Path) -> None:
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.with_suffix(".lock").unlink(missing_ok=True)


def _sweep(staging: Path) -> None:
    for workspace in [path for path in staging.iterdir() if _WORKSPACE.fullmatch(path.name)]:
        try:
            with FileLock(workspace.with_suffix(".lock"), timeout=0):
                pass
        except Timeout:
            continue
        _remove(workspace)


def _agree(folder: Folder, manifest: dict[str, Any]) -> None:
    if not folder.has(layout.MANIFEST):
        with folder.publishing(layout.MANIFEST) as draft:
            write_json(draft, manifest)
        return
    found = read_json(path := str(folder.root / layout.MANIFEST))
    if found.get("version") != manifest["version"]:
        raise ValueError(f"{path} has version {found.get('version')!r}, and this release writes {manifest['version']}")
    require_keys(found, manifest, path)
    for key, old, new in _differences(found, manifest):
        raise ValueError(
            f"{folder.root} was recorded with {key}={old!r}, not {new!r}; give the same settings, or a new folder"
        )


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """A setting that a later release added is not one."""
    for key, value in old.items():
        if isinstance(value, dict) and isinstance(new.get(key), dict):
            yield from ((f"{key}.{inner}", was, now) for inner, was, now in _differences(value, new[key]))
        elif value != new.get(key):
            yield key, value, new.get(key)
