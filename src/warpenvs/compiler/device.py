"""Starting Warp quietly, choosing a device, and loading code onto it."""

import functools
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import warp as wp

from warpenvs.compiler import cache

_SECONDS_BEFORE_NOTICE = 0.4

# Warp's log level and its tables of modules are global.
_warp_lock = threading.RLock()


def _new_lock() -> None:
    global _warp_lock
    _warp_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


@contextmanager
def quiet() -> Iterator[None]:
    """Use Warp from one thread at a time, without its greeting and module timings unless it is set to debug."""
    with _warp_lock:
        level = wp.config.log_level
        with wp.ScopedLogLevel(wp.LOG_WARNING if level == wp.LOG_INFO else level):
            yield


@contextmanager
def _without_driver_warning() -> Iterator[None]:
    """Warp's C++ reports a missing CUDA driver straight to the process's stderr. Pass on all else."""
    try:
        stderr = os.dup(2)
    except OSError:  # there is no stderr to keep clean
        yield
        return
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            captured.seek(0)
            os.write(2, b"".join(line for line in captured if b"NVIDIA CUDA driver" not in line))


@functools.cache
def start_warp() -> None:
    if sys.stderr is not None:
        sys.stderr.flush()
    try:
        with quiet(), _without_driver_warning():
            wp.init()
    except OSError as error:
        cache.move_to_temporary(error)
        with quiet(), _without_driver_warning():
            wp.init()


def resolve_device(device: Any) -> wp.Device:
    """The Warp device for "auto", "cpu", "cuda", "cuda:1", or a device of Warp or torch."""
    start_warp()
    available = {"cpu": wp.get_device("cpu")} | {cuda.alias: cuda for cuda in wp.get_cuda_devices()}
    name = str(device)
    if name == "auto":
        name = "cuda" if len(available) > 1 else "cpu"
    if name == "cuda":
        name = _current_cuda_device()
    if name not in available:
        reason = " Warp found no CUDA device or driver." if name.startswith("cuda") and len(available) == 1 else ""
        raise ValueError(f"device {device!r} is not available.{reason} Choose from: auto, {', '.join(available)}.")
    return available[name]


def _current_cuda_device() -> str:
    """The one that the program has chosen through torch, as each rank of a job does, or else through Warp."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return wp.get_device().alias if wp.get_device().is_cuda else "cuda:0"


def load_module(module: Any, device: wp.Device, block: int, label: str) -> None:
    """Compile for the device, unless Warp's cache has the result. On a terminal, a wait is explained."""
    message = f"warpenvs: compiling {label} for {device}; later runs load it from the cache"
    notice = threading.Timer(_SECONDS_BEFORE_NOTICE, lambda: print(message, file=sys.stderr, flush=True))
    with quiet():
        if sys.stderr is not None and sys.stderr.isatty():
            notice.start()
        try:
            _load_checked(module, device, block)
        except OSError as error:
            cache.move_to_temporary(error)
            module.mark_modified()  # or Warp would repeat the error
            _load_checked(module, device, block)
        finally:
            notice.cancel()


def _load_checked(module: Any, device: wp.Device, block: int) -> None:
    folder = Path(wp.config.kernel_cache_dir, module.get_module_identifier(block))
    if cache.is_damaged(folder):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    wp.load_module(module, device, block_dim=block)
    cache.seal(folder)
