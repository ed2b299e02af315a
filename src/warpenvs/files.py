"""Writing files and folders whole or not at all, and reading JSON and archives with errors that name the file."""

import errno
import json
import os
import re
import secrets
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

AnyPath = str | os.PathLike[str]

_STEM = 50  # characters of a name that its draft repeats: at four bytes each, the draft's name still fits in 255
_SYNC_THREADS = 8  # a disk serves waiting requests together, and a scene may have thousands of files
_CANNOT_SYNC = (errno.EACCES, errno.EBADF, errno.EINVAL)  # what Windows and some network disks say of any folder


class Draft:
    """A `path` at which to make a file or a folder, which becomes `target` once it is whole and on the disk."""

    def __init__(self, target: AnyPath, folder: Path | None = None) -> None:
        """The draft lies beside the target, or in a `folder` on the same disk."""
        self.target = Path(target)
        self.path = (folder or self.target.parent) / f".{self.target.name[:_STEM]}.{secrets.token_hex(8)}.partial"

    def publish(self) -> None:
        """A file takes the place of an old one. A folder takes only that of an empty one."""
        if self.path.is_dir():
            _sync_tree(self.path)
        else:
            _sync(self.path, os.O_RDWR)
        self.path.replace(self.target)
        _sync_folder(self.target.parent)

    def discard(self) -> None:
        """Remove whatever is unfinished. It never raises, which would hide the failure that led here."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            self.path.unlink()


def _sync(path: AnyPath, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_folder(path: AnyPath) -> None:
    try:
        _sync(path, os.O_RDONLY)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def _sync_tree(root: Path) -> None:
    def sync_all(share: list[tuple[str, list[str], list[str]]]) -> None:
        for folder, _, names in share:
            for name in names:
                _sync(os.path.join(folder, name), os.O_RDWR)
            _sync_folder(folder)

    tree = list(os.walk(root))
    if len(tree) < _SYNC_THREADS:  # starting threads would cost more than they save
        sync_all(tree)
        return
    with ThreadPoolExecutor(_SYNC_THREADS) as pool:
        list(pool.map(sync_all, [tree[first::_SYNC_THREADS] for first in range(_SYNC_THREADS)]))


def remove_drafts(target: Path) -> None:
    """Remove the drafts of a file that killed processes have left. No other process may be writing it."""
    pattern = re.compile(rf"\.{re.escape(target.name[:_STEM])}\.[0-9a-f]+\.partial")
    for path in target.parent.iterdir():
        if pattern.fullmatch(path.name):
            path.unlink()


@contextmanager
def writing(path: AnyPath) -> Iterator[None]:
    """The system's errors name this path. Their own would be a draft's, or none at all for a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {os.fspath(path)}: {error.strerror}") from None


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Where to write a file, which takes the place of `path` if the block ends without an error."""
    draft = Draft(path)
    if not draft.path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {os.fspath(path)}: there is no folder {draft.path.parent}")
    try:
        with writing(path):
            yield draft.path
            draft.publish()
    finally:
        draft.discard()


@contextmanager
def blaming(path: AnyPath) -> Iterator[None]:
    """For a block that uses what a file held: its errors become a `ValueError` that names the file."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RuntimeError) as error:
        raise ValueError(f"cannot use {os.fspath(path)}: {reason(error)}") from None


def reason(error: Exception) -> str:
    """A `KeyError`'s own text is only the key."""
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def require_keys(table: Any, keys: Iterable[str], what: str) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"{what} must be a JSON object, got {table!r}")
    for key in keys:
        if key not in table:
            raise ValueError(f"{what} has no {key!r}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep only the last of them."""
    table = dict(pairs)
    if len(table) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is there twice")
    return table


def read_json(path: AnyPath) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            # From bytes, it finds the encoding and skips a byte-order mark.
            content = json.loads(file.read(), object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{os.fspath(path)} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{os.fspath(path)} must hold a JSON object, not a {type(content).__name__}")
    return content


def write_archive(path: AnyPath, kind: str, version: int, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Named arrays under a JSON header, with no pickle: the form of snapshots and checkpoints."""
    text = json.dumps({"format": f"warpenvs {kind}", "version": version, **header})
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, header=np.array(text), **arrays)


def read_archive(path: AnyPath, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Any]]:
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
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"{os.fspath(path)} is not a whole {kind} file ({cause})") from None
    if found != (f"warpenvs {kind}", version):
        raise ValueError(
            f"{os.fspath(path)} is a {found[0]} of version {found[1]}; this release reads a {kind} of {version}"
        )
    return header, arrays
