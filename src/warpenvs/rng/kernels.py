"""The Warp kernels behind `PerEnvSeededRNG`."""

import warp as wp

from warpenvs.rng.functions import draw_quaternion, draw_sign, integer64, normal64, poisson64, seed_stream, uniform64

wp.set_module_options({"enable_backward": False, "fuse_fp": False})

UNIFORM, NORMAL, INTEGER, POISSON, SIGN, QUATERNION = range(6)


@wp.func_native("""
const char* item = (const char*)array[0] + index * array[1];
if (!array[0]) return absent;
switch (array[3]) {
    case 0: return *(const unsigned char*)item;
    case 1: return *(const wp::int32*)item;
    case 2: return (double)*(const wp::int64*)item;
    case 3: return *(const wp::float32*)item;
    default: return *(const double*)item;
}""")
def entry(array: wp.vec4l, index: int, absent: wp.float64) -> wp.float64:
    """Of an array of any type, given as the words of `compiler.runtime.buffers.describe`."""


@wp.kernel
def seed(states: wp.array2d[wp.uint64], seeds: wp.array[wp.uint64], seeded: wp.array[wp.bool], key: wp.vec3i) -> None:
    env = wp.tid()
    if seeded[env]:
        seed_stream(states, env, seeds[env], key[0], key[1], key[2])


@wp.kernel
def sample(
    states: wp.array2d[wp.uint64],
    kind: int,
    scalars: wp.vec2d,
    first: wp.vec4l,
    second: wp.vec4l,
    ids: wp.vec4l,
    mask: wp.vec4l,
    count: int,
    reals: wp.array2d[wp.float32],
    integers: wp.array2d[wp.int32],
) -> None:
    """Fills one row of whichever output is given. A row that draws nothing is zeros."""
    row = wp.tid()
    wanted = entry(ids, row, wp.float64(row))
    active = wanted >= wp.float64(0.0) and wanted < wp.float64(states.shape[0])
    env = wp.where(active, wp.int32(wanted), 0)
    active = active and entry(mask, env, wp.float64(1.0)) != wp.float64(0.0)
    a, b = entry(first, env, scalars[0]), entry(second, env, scalars[1])
    for item in range(count):
        if kind == QUATERNION:
            turn = wp.quat(0.0, 0.0, 0.0, 0.0)
            if active:
                turn = draw_quaternion(states, env)
            for axis in range(4):
                reals[row, 4 * item + axis] = turn[axis]
            continue
        value = wp.float64(0.0)
        if active:
            if kind == UNIFORM:
                value = uniform64(states, env, a, b)
            elif kind == NORMAL:
                value = a + b * normal64(states, env)
            elif kind == INTEGER:
                value = wp.float64(integer64(states, env, a, b))
            elif kind == POISSON:
                value = wp.float64(poisson64(states, env, a))
            else:
                value = wp.float64(draw_sign(states, env))
        if reals:
            reals[row, item] = wp.float32(value)
        else:
            integers[row, item] = wp.int32(value)
