"""Arrays on the host's side of a launch: allocating them, and taking in those of NumPy, torch and Warp.

torch is recognised but never imported here: an array can only be a tensor if its owner has imported torch.
"""

import ctypes
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import warp as wp
from numpy.typing import DTypeLike, NDArray

from warpenvs.compiler.runtime.streams import torch_is_capturing, torch_side_stream, torch_uses

# The element types that kernels read and write, numbered as in prelude.h.
_CODES = {"bool": 0, "uint8": 0, "int32": 1, "int64": 2, "uint64": 2, "float32": 3, "float64": 4}
_NUMPY_CODES = {np.dtype(name): code for name, code in _CODES.items()}
_READABLE = ("bool", "int32", "int64", "float32", "float64")
_NUMPY_READABLE = set(map(np.dtype, _READABLE))
_address_of = ctypes.addressof
_as_bytes = ctypes.c_char.from_buffer
_KIND_NAMES = {"b": "bools", "iu": "integers", "iub": "integers", "fiu": "real numbers"}


def is_tensor(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(array: Any) -> bool:
    return isinstance(array, (np.ndarray, wp.array)) or is_tensor(array)


def dtype_name(array: Any) -> str:
    if isinstance(array, wp.array):
        return str(array.dtype.__name__)
    return str(array.dtype).removeprefix("torch.")


def is_float32(array: Any) -> bool:
    return array.dtype == np.float32 if isinstance(array, np.ndarray) else dtype_name(array) == "float32"


def _kind(array: Any) -> str:
    """NumPy's letter for the kind of an array's elements."""
    if isinstance(array, np.ndarray):
        return array.dtype.kind
    name = dtype_name(array)
    return "f" if "float" in name else name[0] if name.startswith(("bool", "int", "uint")) else "V"


def checked(value: Any, name: str, shape: tuple[int, ...], kinds: str = "fiu") -> Any:
    """`value` as an array of its own library, or an error that names what is wrong with it. No data is read."""
    if not is_array(value):
        try:
            value = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise ValueError(f"{name} must be an array of shape {shape}: {error}") from None
    elif not isinstance(value, (np.ndarray, wp.array)) and str(value.layout) != "torch.strided":
        raise TypeError(f"{name} must be a dense tensor, got {value.layout}")
    fits = _kind(value) in kinds
    if not fits and value.ndim == 0:
        raise TypeError(f"{name} must hold {_KIND_NAMES[kinds]}, got {value.tolist()!r}")
    if value.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {tuple(value.shape)}")
    if not fits:
        raise TypeError(f"{name} must hold {_KIND_NAMES[kinds]}, got dtype {dtype_name(value)}")
    return value


def checked_mask(mask: Any, name: str, num_envs: int) -> Any:
    if not is_array(mask):
        raise TypeError(f"{name} must be a NumPy, torch or Warp array of bools, got {type(mask).__name__}")
    return checked(mask, name, (num_envs,), "b")


def to_numpy(array: Any) -> NDArray[Any]:
    """The array on the host. This waits for its device."""
    if is_tensor(array):
        array = array.detach().resolve_neg().cpu()
        return (array.float() if dtype_name(array) == "bfloat16" else array).numpy()
    return array.numpy() if isinstance(array, wp.array) else array


def describe(array: Any) -> tuple[int, int, int, int]:
    """The four words that give a kernel an (envs,) or (envs, items) array."""
    if isinstance(array, np.ndarray):
        try:  # several times quicker than NumPy's own ways to the address
            address = _address_of(_as_bytes(array))  # type: ignore[arg-type]
        except (TypeError, ValueError):
            address = array.ctypes.data
        strides = array.strides
        return address, strides[0], strides[-1], _NUMPY_CODES[array.dtype]
    if isinstance(array, wp.array):
        return array.ptr or 0, array.strides[0], array.strides[-1], _CODES[dtype_name(array)]
    size, strides = array.element_size(), array.stride()
    return array.data_ptr(), strides[0] * size, strides[-1] * size, _CODES[dtype_name(array)]


class Buffers:
    """Warp's memory on one device. It is used on torch's stream if the program has chosen one, and else on Warp's."""

    def __init__(self, device: wp.Device) -> None:
        self.device = device

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "this holds device memory and cannot be pickled or copied; build another, and copy its state over"
        )

    @property
    def is_capturing(self) -> bool:
        """Whether launches now go into a graph, be it Warp's or torch's."""
        return bool(self.device.is_capturing) or torch_is_capturing(self.device)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For Warp's calls: they take the right stream, and do not make this torch's current device."""
        if self.device.is_cpu:
            yield
            return
        stream = None if self.device.is_capturing else torch_side_stream(self.device)
        # Warp reads and frees its arrays in the order of its own stream. A graph may not wait for a stream outside it.
        ordered = stream is not None and not stream.is_capturing
        with self.device.context_guard, wp.ScopedStream(stream, sync_enter=ordered, sync_exit=ordered):
            yield

    def launch(self, launch: wp.Launch) -> None:
        """On a GPU."""
        with self.scope():
            launch.launch()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        if torch_is_capturing(self.device):  # only torch's memory lasts as long as its graph
            return self._from_torch(shape, dtype)
        with self.scope():
            return wp.empty(shape, dtype=wp.dtype_from_numpy(np.dtype(dtype)), device=self.device)

    def result(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """An empty array that a caller may drop during torch's capture, which freeing Warp's memory would break."""
        if torch_uses(self.device) and not self.device.is_capturing:
            return self._from_torch(shape, dtype)
        return self.empty(shape, dtype)

    def _from_torch(self, shape: tuple[int, ...], dtype: DTypeLike) -> wp.array:
        element = wp.dtype_from_numpy(np.dtype(dtype))
        tensor = sys.modules["torch"].empty(shape, dtype=wp.dtype_to_torch(element), device=self.device.alias)
        return wp.from_torch(tensor, dtype=element)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        array = self.empty(shape, dtype)
        with self.scope():
            array.zero_()
        return array

    def upload(self, array: NDArray[Any]) -> Any:
        return array if self.device.is_cpu else self.from_host(array)

    def from_host(self, values: NDArray[Any]) -> Any:
        """A copy in this library, where `upload` may leave NumPy's as they are."""
        copy = self.empty(values.shape, values.dtype.type)
        self.assign(copy, values)
        return copy

    def assign(self, target: Any, values: NDArray[Any]) -> None:
        self._require_eager_copy()
        with self.scope():
            target.assign(np.ascontiguousarray(values))

    def _require_eager_copy(self) -> None:
        if self.device.is_cuda and self.is_capturing:
            raise TypeError(
                f"a graph would not record a copy from the host to {self.device}; make this call outside it"
            )

    def contiguous(self, array: Any) -> Any:
        """A readable array that can be reshaped. NumPy and torch copy by themselves where they must."""
        if not isinstance(array, wp.array) or array.is_contiguous:
            return array
        copy = self.empty(array.shape, wp.dtype_to_numpy(array.dtype))
        with self.scope():
            wp.copy(copy, array)
        return copy

    def synchronize(self) -> None:
        if self.device.is_cuda:
            with self.device.context_guard:  # or this would become torch's current device
                wp.synchronize_device(self.device)

    def readable(self, array: Any) -> Any:
        """The array where a kernel can read it: the same memory, unless its device or element type forbids that."""
        if isinstance(array, np.ndarray):
            if self.device.is_cpu and array.dtype in _NUMPY_READABLE:
                return array
        elif str(array.device) == self.device.alias and dtype_name(array) in _READABLE and not _is_negated(array):
            return array
        torch_converts = is_tensor(array) and str(array.device) == self.device.alias
        if self.device.is_capturing or (torch_is_capturing(self.device) and not torch_converts):
            raise TypeError(
                f"a graph would not record the copy that this {dtype_name(array)} array needs. "
                f"Pass an array on {self.device} of {', '.join(_READABLE)}."
            )
        if torch_converts:
            return array.detach().resolve_neg().double()
        array = to_numpy(array)
        return self.upload(array if array.dtype in _NUMPY_READABLE else array.astype(np.float64))

    def readable_mask(self, mask: Any, num_envs: int) -> Any:
        """A user's `mask=`, checked. None, for all envs, stays None."""
        return None if mask is None else self.readable(checked_mask(mask, "mask", num_envs))


def _is_negated(array: Any) -> bool:
    """torch can keep a sign outside of a tensor's memory."""
    return not isinstance(array, wp.array) and array.is_neg()


class HostBuffers(Buffers):
    """NumPy's memory, for the CPU."""

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """Starting on a cache line, or every load of a vector of state would straddle two."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        block = np.zeros(size + 64, np.uint8)
        return block[-block.ctypes.data % 64 :][:size].view(dtype).reshape(shape)

    def assign(self, target: Any, values: NDArray[Any]) -> None:
        target[...] = values
