"""Keeping Warp's kernel cache from failing a program: it may be damaged, or not writable."""

import atexit
import contextlib
import hashlib
import shutil
import tempfile
import warnings
from pathlib import Path

import warp as wp

_LOADED = (".o", ".meta", ".ptx", ".cubin")


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.suffix in _LOADED]


def _seal_of(path: Path) -> Path:
    """An empty file whose name has the digest, so that it is either there whole or not at all."""
    return path.with_name(f"{path.name}.{hashlib.sha256(path.read_bytes()).hexdigest()[:32]}.seal")


def seal(folder: Path) -> None:
    """Note the digests of a module that has loaded."""
    with contextlib.suppress(OSError):
        for path in _files(folder):
            if not (mark := _seal_of(path)).exists():
                mark.touch()


def is_damaged(folder: Path) -> bool:
    """Loading a damaged module could crash the process, or compute something else."""
    try:
        return any(
            not path.stat().st_size or (any(folder.glob(f"{path.name}.*.seal")) and not _seal_of(path).exists())
            for path in _files(folder)
        )
    except FileNotFoundError:  # another process is mending it
        return False


def move_to_temporary(reason: object) -> None:
    """Compile into a folder of this process's own from now on."""
    wp.config.kernel_cache_dir = folder = tempfile.mkdtemp(prefix="warpenvs-kernels-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    advice = "Set WARP_CACHE_PATH to a folder that can be written."
    warnings.warn(f"the kernel cache cannot be used ({reason}), so each run compiles anew. {advice}", stacklevel=2)
