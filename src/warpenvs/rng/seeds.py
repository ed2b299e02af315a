"""From the seeds that users give to the arguments that seed the streams on the device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.checks import checked_count
from warpenvs.compiler.runtime.buffers import Buffers, is_array, to_numpy

MAX_SEED = 2**64 - 1

# Spawn keys. In rebuild k, an env's episodes have (k,), or none if k is 0, and its other streams (k, purpose).
RANDOMIZATION = 1
POLICY = 2
STEPS = 6
BUILD_KEYS = [(0, 3), (0, 4), (0, 5), (0, 7)]  # under the build seed: lights, colours, sizes, terrain


def spread_seed(run: int) -> int:
    """Turn a run's number into a seed that is far from those of other runs.

    Env i gets `seed + i`, so runs that were seeded 1 and 2 would share all but one stream.

    Args:
        run: The run's number, from 0.

    Returns:
        A seed under 2**62, which depends only on `run`.
    """
    return int(np.random.SeedSequence(checked_count(run, "run", 0, MAX_SEED)).generate_state(1, np.uint64)[0] >> 2)


def fresh_seeds(num_envs: int) -> NDArray[np.uint64]:
    """Unrelated seeds from the operating system's entropy."""
    return np.random.default_rng().integers(MAX_SEED, size=num_envs, dtype=np.uint64, endpoint=True)


def seed_arguments(seed: Any, num_envs: int, buffers: Buffers) -> dict[str, Any]:
    """The launch arguments that `Generator.seed_on_request` reads.

    An int gives env i the seed `seed + i`. A sequence or array has one seed per env. None, alone or as an entry,
    leaves a stream as it is.
    """
    if seed is None:
        return {}
    if is_array(seed):
        seed = to_numpy(seed)[()]
    if not isinstance(seed, (list, tuple, range, np.ndarray)):
        return {"seeding": 1, "first_seed": checked_count(seed, "seed", 0, MAX_SEED - (num_envs - 1))}
    seeds, seeded = seeds_per_env(seed, num_envs)
    # Not every library has unsigned 64-bit arrays, and the kernel only wants the bits.
    return {"seeding": 1, "seeds": buffers.upload(seeds.view(np.int64)), "seeded": buffers.upload(seeded)}


def seeds_per_env(given: Any, num_envs: int) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Each env's seed, and which envs have one."""
    # As objects, because NumPy would turn a list that holds both small and 64-bit ints into floats.
    seeds = given if isinstance(given, np.ndarray) else np.fromiter(given, dtype=object)
    if seeds.shape != (num_envs,):
        raise ValueError(f"seed must be an int or one seed for each of the {num_envs} envs, got shape {seeds.shape}")
    kinds = set(map(type, seeds)) if seeds.dtype == object else {seeds.dtype.type}
    for kind in kinds - {type(None)}:
        if kind is bool or not issubclass(kind, (int, np.integer)):
            raise TypeError(f"each seed must be an int or None, got {kind.__name__}")
    seeded = np.ones(num_envs, dtype=bool)
    if type(None) in kinds:
        seeded = seeds != None  # noqa: E711
        seeds = np.where(seeded, seeds, 0)
    for extreme in (seeds.min(initial=0), seeds.max(initial=0)):
        checked_count(extreme, "each seed", 0, MAX_SEED)
    return np.ascontiguousarray(seeds, dtype=np.uint64), seeded
