"""Starting Warp quietly, choosing a device, and loading code onto it."""

import functools
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import warp as wp

from warpenvs.compiler.runtime import cache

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


def usable_gpus() -> list[wp.Device]:
    """Those that Warp can compile for."""
    start_warp()
    return [gpu for gpu in wp.get_cuda_devices() if gpu.arch >= min(wp.get_cuda_supported_archs())]


def resolve_device(device: Any) -> wp.Device:
    """The Warp device for "auto", "cpu", "cuda", "cuda:1", or a device of Warp or torch."""
    gpus = {gpu.alias: gpu for gpu in usable_gpus()}
    available = {"cpu": wp.get_device("cpu")} | gpus
    name = str(device)
    if name in ("auto", "cuda") and gpus:
        current = _current_cuda_device()
        return gpus[current if current in gpus else next(iter(gpus))]
    if name == "auto":
        if wp.get_cuda_devices():  # of an old driver, Warp itself has warned
            warnings.warn(f"running on the CPU.{_obstacle('cuda')}", stacklevel=2)
        return available["cpu"]
    if name not in available:
        reason = _obstacle(name) if name.startswith("cuda") else ""
        raise ValueError(f"device {device!r} is not available.{reason} Choose from: auto, {', '.join(available)}.")
    return available[name]


def _obstacle(name: str) -> str:
    """Why there is no usable GPU of this name, as sentences that each start with a space."""
    found, driver, toolkit = wp.get_cuda_devices(), wp.get_cuda_driver_version(), wp.get_cuda_toolkit_version()
    older_build = "install Warp's build for CUDA 12"
    if driver and toolkit and driver[0] < toolkit[0]:
        release = " (R580 or later)" if toolkit[0] == 13 else ""
        return (
            f" The NVIDIA driver is for CUDA {driver[0]}.{driver[1]}, and this Warp needs one for CUDA {toolkit[0]}"
            f"{release}. Update the driver, or {older_build}."
        )
    for gpu in found:
        if name in ("cuda", gpu.alias):
            return (
                f" {gpu.name} has compute capability {gpu.arch / 10}, and this Warp needs "
                f"{min(wp.get_cuda_supported_archs()) / 10} or more. For older cards, {older_build}."
            )
    return "" if found else " Warp found no CUDA device or driver."


def _current_cuda_device() -> str:
    """The one that the program has chosen through torch, as each rank of a job does, or else through Warp."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    return wp.get_device().alias if wp.get_device().is_cuda else "cuda:0"


def load_modules(modules: list[Any], device: wp.Device, block: int, label: str) -> None:
    """Compile for the device, unless Warp's cache has the result. On a terminal, a wait is explained."""
    message = f"warpenvs: compiling {label} for {device}; later runs load it from the cache"
    notice = threading.Timer(_SECONDS_BEFORE_NOTICE, lambda: print(message, file=sys.stderr, flush=True))
    with quiet(), device.context_guard if device.is_cuda else nullcontext():  # which keeps torch's current device
        if sys.stderr is not None and sys.stderr.isatty():
            notice.start()
        try:
            _load_checked(modules, device, block)
        except OSError as error:
            cache.move_to_temporary(error)
            for module in modules:
                module.mark_modified()  # or Warp would repeat the error
            _load_checked(modules, device, block)
        finally:
            notice.cancel()


def _load_checked(modules: list[Any], device: wp.Device, block: int) -> None:
    for module in modules:  # in turn, since each thread would spend seconds on Warp's headers
        folder = Path(wp.config.kernel_cache_dir, module.get_module_identifier(block))
        if cache.is_damaged(folder):
            with suppress(FileNotFoundError):
                shutil.rmtree(folder)
        wp.load_module(module, device, block_dim=block)
        cache.seal(folder)
