"""Snapshots: everything that determines the future of a batch of envs, and its file format."""

import json
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from warpenvs.compiler.buffers import to_numpy

FORMAT, VERSION = "warpenvs snapshot", 1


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
        header = json.dumps({"format": FORMAT, "version": VERSION, **self._header})
        partial = Path(path).with_name(f".{Path(path).name}.{os.getpid()}.partial")
        if not partial.parent.is_dir():
            raise FileNotFoundError(f"cannot save {os.fspath(path)}: there is no folder {partial.parent}")
        try:
            with partial.open("wb") as file:
                np.savez(file, header=np.array(header), **self._on_host())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def read_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    with open(path, "rb") as file:
        try:
            # NumPy may stop short of a member's end, where its checksum is compared.
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise ValueError(f"{damaged} is damaged")
            file.seek(0)
            with np.load(file, allow_pickle=False) as saved:
                arrays = {name: saved[name] for name in saved.files}
            header = json.loads(str(arrays.pop("header")))
            kind, version = header.pop("format"), header.pop("version")
        except MemoryError:
            raise
        except Exception as error:  # a wrong byte comes out of these readers as any of a dozen types
            reason = f"{type(error).__name__}: {error}"
            raise ValueError(f"{os.fspath(path)} is not a whole snapshot file ({reason})") from None
    if (kind, version) != (FORMAT, VERSION):
        raise ValueError(
            f"{os.fspath(path)} is a {kind} of version {version}; this release reads a {FORMAT} of {VERSION}"
        )
    return Snapshot(header, arrays)
