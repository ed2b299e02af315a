"""A random stream for each env, on the device."""

import math
from typing import Any

import numpy as np
import warp as wp

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import Buffers, checked, checked_mask, describe, is_array, to_numpy
from warpenvs.compiler.runtime.device import load_modules, resolve_device
from warpenvs.compiler.runtime.launch import MAX_ENVS
from warpenvs.rng import kernels
from warpenvs.rng.seeds import MAX_SEED, fresh_seeds, seeds_per_env
from warpenvs.rng.streams import SEED_WORD, STREAM_WORDS

Shape = int | tuple[int, ...]

_MAX_LAMBDA = 2e9  # so that a draw fits in int32
_SIGN_TYPES = {wp.float32: wp.float32, float: wp.float32, wp.int32: wp.int32, int: wp.int32}
_BLOCK = 64


class PerEnvSeededRNG:
    """A random stream for each env, on the device.

    Env i's stream is `numpy.random.default_rng(seed_i)`, and its draws are NumPy's, rounded to 32 bits. Every
    `sample_*_warp` method returns a new Warp array on the device, and reads nothing back:

    - The parameters of a distribution are numbers, or arrays with one entry for each of the `num_envs` envs.
    - `shape` is that of one env's draws, as an int or a tuple of up to three.
    - With `ids`, which must differ from each other, the result is `(len(ids), *shape)`. Otherwise it is
      `(num_envs, *shape)`, with zeros outside `mask`. The other envs' streams stay where they are.
    - Values are checked in numbers, lists and NumPy arrays only. In a tensor or a Warp array, an id out of range gives
      zeros, an empty range of integers its `low`, and a `lam` out of range 0.

    Args:
        seeds: An int, which gives env i `seeds + i`; a list or a NumPy, torch or Warp array of one seed for each env,
            each under 2**64; or None for seeds from the operating system.
        num_envs: The number of streams.
        device: "cpu", "cuda", "cuda:1", or "auto" for CUDA where there is one.
        spawn_key: Up to two ints, which give other streams for the same seeds, as in `numpy.random.SeedSequence`.
    """

    def __init__(self, seeds: Any, num_envs: int, device: Any = "auto", *, spawn_key: tuple[int, ...] = ()) -> None:
        self.num_envs = checked_count(num_envs, "num_envs", 1, MAX_ENVS)
        if not isinstance(spawn_key, (tuple, list)) or len(spawn_key) > 2:
            raise ValueError(f"spawn_key must be a tuple of at most two ints, got {spawn_key!r}")
        key = [checked_count(word, "spawn_key", 0, 2**31 - 1) for word in spawn_key]
        self._key = wp.vec3i(*[*key, 0, 0][:2], len(key))
        self.device = resolve_device(device)
        self._buffers = Buffers(self.device)
        self._kept = list[Any]()
        self._block = _BLOCK if self.device.is_cuda else 1
        self._states = self._buffers.zeros((self.num_envs, STREAM_WORDS), np.uint64)
        load_modules([kernels.sample.module], self.device, self._block, "the random streams")
        self._seed(*seeds_per_env(fresh_seeds(self.num_envs), self.num_envs))
        self.set_seeds_warp(seeds)

    def __getstate__(self) -> tuple[Any, ...]:
        """For `pickle` and `copy.deepcopy`, whose copy goes on with the same draws."""
        *key, length = self._key
        return self._states.numpy().copy(), self.device.alias, tuple(key[:length])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        states, device, key = state
        PerEnvSeededRNG.__init__(self, None, len(states), device, spawn_key=key)
        self._buffers.assign(self._states, states)

    @property
    def seeds_warp(self) -> wp.array:
        """A live (num_envs,) uint64 view of each env's latest seed."""
        return self._states[:, SEED_WORD]

    @property
    def states_warp(self) -> wp.array:
        """The live (num_envs, 6) uint64 states, for the `draw_*` functions. Copy it to save the streams.

        A row is PCG64's state and increment, each with its high word first; the seed; and a spare half word.
        """
        return self._states

    def set_seeds_warp(self, seeds: Any, ids: Any = None) -> None:
        """Restart streams from new seeds.

        Args:
            seeds: An int, which gives env i `seeds + i`, or an array with a seed for each chosen env. None changes
                nothing.
            ids: The indices of the envs; by default, all.
        """
        if seeds is None:
            return
        envs = np.arange(self.num_envs) if ids is None else self._ids(to_numpy(ids) if is_array(ids) else ids)
        if np.ndim(seeds := to_numpy(seeds)[()] if is_array(seeds) else seeds) == 0:
            first = checked_count(seeds, "seed", 0, MAX_SEED - int(envs.max(initial=0)))
            seeds = np.uint64(first) + envs.astype(np.uint64)
        values = np.zeros(self.num_envs, np.uint64)
        seeded = np.zeros(self.num_envs, bool)
        values[envs], seeded[envs] = seeds_per_env(seeds, len(envs))
        self._seed(values, seeded)

    def _seed(self, values: Any, seeded: Any) -> None:
        arrays = [self._buffers.from_host(each) for each in (values, seeded)]
        self._launch(kernels.seed, self.num_envs, [self._states, *arrays, self._key])

    def _launch(self, kernel: wp.Kernel, threads: int, inputs: list[Any]) -> None:
        with self._buffers.scope():
            wp.launch(kernel, threads, inputs, device=self.device, block_dim=self._block)

    def sample_uniform_warp(self, low: Any, high: Any, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw float32 uniformly between two bounds.

        Args:
            low: The lower bound.
            high: The upper bound.
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        low, high = self._parameter(low, "low"), self._parameter(high, "high")
        _require("low must not exceed high", lambda low, high: low <= high, low, high)
        return self._sample(kernels.UNIFORM, wp.float32, shape, ids, mask, low, high)

    def sample_normal_warp(self, mean: Any, std: Any, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw float32 from a normal distribution.

        Args:
            mean: The distribution's mean.
            std: Its standard deviation.
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        mean, std = self._parameter(mean, "mean"), self._parameter(std, "std")
        _require("std must not be negative", lambda std: std >= 0, std)
        return self._sample(kernels.NORMAL, wp.float32, shape, ids, mask, mean, std)

    def sample_integer_warp(self, low: Any, high: Any, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw int32 uniformly from a range.

        Args:
            low: The lowest value.
            high: One more than the highest value.
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        low, high = self._parameter(low, "low", "iub"), self._parameter(high, "high", "iub")
        _require("low must be less than high", lambda low, high: low < high, low, high)
        _require("low must be at least -2**31", lambda low: low >= -(2**31), low)
        _require("high must be at most 2**31", lambda high: high <= 2**31, high)
        return self._sample(kernels.INTEGER, wp.int32, shape, ids, mask, low, high)

    def sample_poisson_warp(self, lam: Any, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw int32 from a Poisson distribution.

        Args:
            lam: The distribution's mean, from 0 to 2e9.
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        lam = self._parameter(lam, "lam")
        _require(f"lam must be from 0 to {_MAX_LAMBDA:g}", lambda lam: (lam >= 0) & (lam <= _MAX_LAMBDA), lam)
        return self._sample(kernels.POISSON, wp.int32, shape, ids, mask, lam)

    def sample_sign_warp(self, dtype: Any, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw -1 or 1, with equal chances.

        Args:
            dtype: The type of the result, `wp.float32` or `wp.int32`.
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        if not isinstance(dtype, type) or dtype not in _SIGN_TYPES:
            raise TypeError(f"dtype must be wp.float32 or wp.int32, got {dtype!r}")
        return self._sample(kernels.SIGN, _SIGN_TYPES[dtype], shape, ids, mask)

    def sample_quaternion_warp(self, shape: Shape, ids: Any = None, mask: Any = None) -> wp.array:
        """Draw uniform rotations as `wp.quat`, whose order is (x, y, z, w). MuJoCo's, in `qpos`, is (w, x, y, z).

        Args:
            shape: The shape of one env's draws.
            ids: The indices of the envs that draw; by default, all.
            mask: In place of `ids`, the (num_envs,) bools that choose them.
        """
        return self._sample(kernels.QUATERNION, wp.quat, shape, ids, mask)

    def _parameter(self, value: Any, name: str, kinds: str = "fiu") -> Any:
        per_env = isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0
        value = checked(value, name, (self.num_envs,) if per_env else (), kinds)
        _require(f"{name} must be finite", np.isfinite, value)
        return value if per_env or isinstance(value, np.ndarray) else value.expand(self.num_envs)

    def _ids(self, ids: Any) -> Any:
        if not is_array(ids):
            ids = np.asarray(ids) if np.size(ids) else np.zeros(0, dtype=int)
        if "bool" in str(ids.dtype):
            raise TypeError("ids must hold integers; pass bools as mask=")
        ids = checked(ids, "ids", (math.prod(ids.shape),), "iub")
        _require(f"ids must be from 0 to {self.num_envs - 1}", lambda ids: (ids >= 0) & (ids < self.num_envs), ids)
        _require("ids must differ from each other", lambda ids: len(np.unique(ids)) == len(ids), ids)
        return ids

    def _sample(self, kind: int, dtype: Any, shape: Shape, ids: Any, mask: Any, *parameters: Any) -> wp.array:
        sizes = [
            checked_count(size, "shape", 0, MAX_ENVS)
            for size in (shape if isinstance(shape, (tuple, list)) else [shape])
        ]
        if len(sizes) > 3:
            raise ValueError(f"shape must have at most 3 sizes, since a Warp array has at most 4, got {shape}")
        if ids is not None and mask is not None:
            raise ValueError("give ids or mask, not both")
        ids = None if ids is None else self._ids(ids)
        mask = None if mask is None else checked_mask(mask, "mask", self.num_envs)
        rows = self.num_envs if ids is None else ids.shape[0]
        count = math.prod(sizes)
        width = 4 * count if dtype is wp.quat else count
        flat = self._buffers.result((rows, width), np.int32 if dtype is wp.int32 else np.float32)
        result = (flat.reshape((rows * count, 4)).view(wp.quat) if dtype is wp.quat else flat).reshape((rows, *sizes))
        if not rows * count:
            return result

        first, second = [*parameters, None, None][:2]
        scalars = [float(x) if x is not None and x.ndim == 0 else 0.0 for x in (first, second)]
        arrays = [None if x is None or x.ndim == 0 else self._buffers.readable(x) for x in (first, second, ids, mask)]
        if self._buffers.is_capturing:  # a graph holds only their addresses
            self._kept.append((arrays, result))
        words = [wp.vec4l(0, 0, 0, 0) if array is None else wp.vec4l(*describe(array)) for array in arrays]
        outputs = [None, flat] if dtype is wp.int32 else [flat, None]
        inputs = [self._states, kind, wp.vec2d(*scalars), *words, count, *outputs]
        self._launch(kernels.sample, rows, inputs)
        return result


def _require(rule: str, holds: Any, *values: Any) -> None:
    """Check a rule if all its values are on the host."""
    if all(isinstance(value, np.ndarray) for value in values) and not np.all(holds(*values)):
        raise ValueError(f"{rule}, got {' and '.join(np.array2string(value, threshold=8) for value in values)}")
