"""Per-env random streams on the device. Env i's stream is `numpy.random.default_rng(seed + i)`."""

from warpenvs.rng.functions import draw_integer, draw_normal, draw_poisson, draw_quaternion, draw_sign, draw_uniform
from warpenvs.rng.per_env import PerEnvSeededRNG
from warpenvs.rng.seeds import spread_seed

__all__ = [
    "PerEnvSeededRNG",
    "draw_integer",
    "draw_normal",
    "draw_poisson",
    "draw_quaternion",
    "draw_sign",
    "draw_uniform",
    "spread_seed",
]
