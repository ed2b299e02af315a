"""Reading a dataset's files, with errors that name them. Nothing is unpickled, mapped, or left open."""

import functools
import io
import math
import os
import tokenize
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KINDS = {"f": "floats", "iu": "integers", "biuf": "numbers"}
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_GAP_WORTH_READING = 8192  # bytes between two frames, which take less time than another call to the system


class DamagedFile(ValueError, RuntimeError):
    """RigidFormer's loader raises either of these for a vertex file that it cannot use, and callers catch both."""


def inside(root: str, name: Any, source: str) -> str:
    """The path of what the file `source` calls `name`. Links are followed; a name that leads out is refused."""
    path = PureWindowsPath(name) if isinstance(name, str) and "\0" not in name else None  # either kind of slash
    if path is None or not path.parts or path.anchor or ".." in path.parts:
        raise ValueError(f"{source}: {name!r} is not the name of a folder inside {root}")
    return os.path.join(root, name)


def numbers(value: Any, shape: tuple[int, ...], what: str) -> NDArray[np.float64]:
    """Finite numbers from a JSON file."""
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "iuf" or array.shape != shape or not np.isfinite(array).all():
        wanted = f"{' x '.join(map(str, shape))} finite numbers" if shape else "a finite number"
        raise ValueError(f"{what} must be {wanted}, got {value!r}")
    return array.astype(np.float64)


@functools.lru_cache(maxsize=4096)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """NumPy's parser takes longer than the reading of a small array, and a dataset has few distinct headers."""
    stream = io.BytesIO(header)
    first = np.lib.format.read_magic(stream) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(stream)


def _read_header(file: io.FileIO, path: str, kinds: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether it is in Fortran's order, and the type. Leaves the file at its data, which is all there."""
    header = file.read(12)
    width = 2 if header[6:7] == b"\x01" else 4
    header += file.read(min(max(int.from_bytes(header[8 : 8 + width], "little") + width - 4, 0), 1 << 16))
    try:
        shape, fortran, dtype = _parse_header(header)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise DamagedFile(f"{path} is truncated, or is not a .npy file: {error}") from None
    if dtype.kind not in kinds or min(shape, default=0) < 0:
        raise DamagedFile(f"{path} must hold {_KINDS[kinds]}, got {dtype} of shape {shape}")
    needed = len(header) + math.prod(shape) * dtype.itemsize
    size = os.fstat(file.fileno()).st_size
    if size < needed:
        raise DamagedFile(f"{path} is truncated: it has {size} bytes, and shape {shape} needs {needed}")
    return shape, fortran, dtype


def stored_shape(path: str) -> tuple[int, ...]:
    """Of a .npy file whose numbers are all there."""
    with open(path, "rb", buffering=0) as file:
        return _read_header(file, path, "biuf")[0]


def read_array(path: str, kinds: str) -> NDArray[Any]:
    """A whole .npy file of floats ("f") or integers ("iu"), read-only."""
    with open(path, "rb", buffering=0) as file:
        shape, fortran, dtype = _read_header(file, path, kinds)
        return np.frombuffer(file.readall(), dtype, math.prod(shape)).reshape(shape, order="F" if fortran else "C")


@dataclass(frozen=True, slots=True)
class FrameFile:
    """A .npy file of floats, read a few frames at a time. A frame is its last two axes."""

    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int | None  # of the data, in bytes; None if a frame's numbers do not lie together

    @classmethod
    def open(cls, path: str) -> "FrameFile":
        with open(path, "rb", buffering=0) as file:
            shape, fortran, dtype = _read_header(file, path, "f")
            return cls(path, shape, dtype, None if fortran else file.tell())

    def read(self, frames: range) -> NDArray[np.float32]:
        """The result may be read-only."""
        if self.offset is None:
            return read_array(self.path, "f").reshape(-1, *self.shape[-2:])[frames].astype(np.float32, order="C")
        rows, columns = self.shape[-2:]
        size = rows * columns * self.dtype.itemsize
        together = (frames.step - 1) * size <= _GAP_WORTH_READING
        starts, run = (frames[:1], frames[-1] + 1 - frames.start) if together else (frames, 1)
        parts = []
        file = os.open(self.path, _READ_ONLY)  # a file object takes as long to make as a window to read
        try:
            for frame in starts:
                os.lseek(file, self.offset + frame * size, os.SEEK_SET)
                parts.append(os.read(file, run * size))
        finally:
            os.close(file)
        data = b"".join(parts)
        count = len(starts) * run
        if len(data) != count * size:
            raise DamagedFile(f"{self.path} was truncated after the dataset was opened")
        values: NDArray[Any] = np.ndarray((count, rows, columns), self.dtype, data)
        return np.asarray(values[:: frames.step] if together else values, np.float32)
