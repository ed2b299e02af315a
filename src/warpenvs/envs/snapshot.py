"""Snapshots: everything that determines the future of a batch of envs, and its file format."""

import os
from dataclasses import dataclass
from typing import Any

from warpenvs.compiler.runtime.buffers import to_numpy
from warpenvs.files import read_archive, write_archive

VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `snapshot()` returns. It stays on the env's device, and later steps do not change it."""

    _header: dict[str, Any]  # fit for JSON
    _arrays: dict[str, Any]  # each (num_envs, items)

    @property
    def num_envs(self) -> int:
        return int(self._header["num_envs"])

    def __repr__(self) -> str:
        return f"<snapshot of {self.num_envs} {self._header['task']} envs>"

    def _on_host(self) -> dict[str, Any]:
        return {name: to_numpy(array) for name, array in self._arrays.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._header, self._on_host())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `restore` takes. It holds no pickle, and replaces an old one only once it is whole."""
        write_archive(path, "snapshot", VERSION, self._header, self._on_host())


def read_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    return Snapshot(*read_archive(path, "snapshot", VERSION))
