"""Draws for Warp kernels, from the same C++ as those of traced tasks.

Each takes `PerEnvSeededRNG.states_warp` and an env's index. Within a launch, only one thread may draw for an env.
"""

import warp as wp

from warpenvs.rng.streams import stream_source


def _snippet(call: str) -> str:
    """`call` may use `streams`, the address of `states`."""
    return f"{stream_source()}\nconst Stream::u64 streams = (Stream::u64)states.data;\n{call}"


@wp.func_native(_snippet("Stream::seed(streams, env, 0, seed - env, first_key, second_key, key_length);"))
def seed_stream(
    states: wp.array2d[wp.uint64], env: int, seed: wp.uint64, first_key: int, second_key: int, key_length: int
) -> None:
    """With a spawn key of the first `key_length` keys."""


@wp.func_native(_snippet("return Stream::uniform(streams, env, low, high);"))
def uniform64(states: wp.array2d[wp.uint64], env: int, low: wp.float64, high: wp.float64) -> wp.float64:
    """From `low` to `high`."""


@wp.func_native(_snippet("return Stream::normal(streams, env);"))
def normal64(states: wp.array2d[wp.uint64], env: int) -> wp.float64:
    """Standard."""


@wp.func_native(_snippet("return Stream::integer(streams, env, low, high);"))
def integer64(states: wp.array2d[wp.uint64], env: int, low: wp.float64, high: wp.float64) -> wp.int32:
    """The bounds are whole numbers; as doubles, because `high` may be 2**31."""


@wp.func_native(_snippet("return Stream::poisson(streams, env, lam);"))
def poisson64(states: wp.array2d[wp.uint64], env: int, lam: wp.float64) -> wp.int32:
    """With the mean `lam`."""


@wp.func
def draw_uniform(states: wp.array2d[wp.uint64], env: int, low: float, high: float) -> float:
    """In a Warp kernel, draw a float32 uniformly between two bounds.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
        low: The lower bound.
        high: The upper bound.
    """
    return wp.float32(uniform64(states, env, wp.float64(low), wp.float64(high)))


@wp.func
def draw_normal(states: wp.array2d[wp.uint64], env: int, mean: float, std: float) -> float:
    """In a Warp kernel, draw a float32 from a normal distribution.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
        mean: The distribution's mean.
        std: Its standard deviation.
    """
    return wp.float32(wp.float64(mean) + wp.float64(std) * normal64(states, env))


@wp.func
def draw_integer(states: wp.array2d[wp.uint64], env: int, low: int, high: int) -> int:
    """In a Warp kernel, draw an int32 uniformly from a range.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
        low: The lowest value.
        high: One more than the highest value.
    """
    return integer64(states, env, wp.float64(low), wp.float64(high))


@wp.func
def draw_poisson(states: wp.array2d[wp.uint64], env: int, lam: float) -> int:
    """In a Warp kernel, draw an int32 from a Poisson distribution.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
        lam: The distribution's mean.
    """
    return poisson64(states, env, wp.float64(lam))


@wp.func
def draw_sign(states: wp.array2d[wp.uint64], env: int) -> int:
    """In a Warp kernel, draw the int -1 or 1, with equal chances.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
    """
    return 2 * draw_integer(states, env, 0, 2) - 1


@wp.func
def draw_quaternion(states: wp.array2d[wp.uint64], env: int) -> wp.quat:
    """In a Warp kernel, draw a uniform rotation in Warp's order (x, y, z, w), from four normal draws.

    Args:
        states: A generator's `states_warp`.
        env: The index of the env whose stream moves on.
    """
    x = draw_normal(states, env, 0.0, 1.0)
    y = draw_normal(states, env, 0.0, 1.0)
    z = draw_normal(states, env, 0.0, 1.0)
    w = draw_normal(states, env, 0.0, 1.0)
    return wp.normalize(wp.quat(x, y, z, w))
