"""Files of named arrays under a JSON header, with no pickle: the form of snapshots and checkpoints."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of an old one only once it is whole and on the disk."""
    partial = Path(path).with_name(f".{Path(path).name}.{os.getpid()}.partial")
    if not partial.parent.is_dir():
        raise FileNotFoundError(f"cannot save {os.fspath(path)}: there is no folder {partial.parent}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_archive(
    path: str | os.PathLike[str], kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    text = json.dumps({"format": f"warpenvs {kind}", "version": version, **header})
    with replacing(path) as file:
        np.savez(file, header=np.array(text), **arrays)


def read_archive(path: str | os.PathLike[str], kind: str, version: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays."""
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
            found = header.pop("format"), header.pop("version")
        except MemoryError:
            raise
        except Exception as error:  # a wrong byte comes out of these readers as any of a dozen types
            reason = f"{type(error).__name__}: {error}"
            raise ValueError(f"{os.fspath(path)} is not a whole {kind} file ({reason})") from None
    if found != (f"warpenvs {kind}", version):
        raise ValueError(
            f"{os.fspath(path)} is a {found[0]} of version {found[1]}; this release reads a {kind} of {version}"
        )
    return header, arrays
