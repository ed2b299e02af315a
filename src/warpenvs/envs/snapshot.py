"""Snapshots: everything that determines the future of a batch of envs, and its file format."""

import os
from dataclasses import dataclass, field
from typing import Any

from warpenvs.compiler.runtime.buffers import to_numpy
from warpenvs.files import read_archive, write_archive

VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """What `snapshot()` returns. It stays on the env's device, and later steps do not change it."""

    _header: dict[str, Any]  # fit for JSON
    _arrays: dict[str, Any]  # each (num_envs, items)
    _tables: dict[str, Any] = field(default_factory=dict)  # those of the task's that have been replaced

    @property
    def num_envs(self) -> int:
        """The number of envs that it holds."""
        return int(self._header["num_envs"])

    def __repr__(self) -> str:
        return f"<snapshot of {self.num_envs} {self._header['task']} envs>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._header, _on_host(self._arrays), _on_host(self._tables))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file that `restore` takes. It holds no pickle.

        Args:
            path: The file's path. An old file is replaced only once the new one is whole.
        """
        header = self._header | ({"tables": list(self._tables)} if self._tables else {})
        tables = {f"table_{number}": table for number, table in enumerate(self._tables.values())}
        write_archive(path, "snapshot", VERSION, header, _on_host(self._arrays | tables))


def _on_host(arrays: dict[str, Any]) -> dict[str, Any]:
    return {name: to_numpy(array) for name, array in arrays.items()}


def read_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    header, arrays = read_archive(path, "snapshot", VERSION)
    try:
        tables = {name: arrays.pop(f"table_{number}") for number, name in enumerate(header.pop("tables", ()))}
    except (KeyError, TypeError):
        raise ValueError(f"{os.fspath(path)} is damaged: it lacks a table that it lists") from None
    return Snapshot(header, arrays, tables)
