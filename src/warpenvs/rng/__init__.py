"""Per-env random streams on the device. Env i's stream is `numpy.random.default_rng(seed + i)`. Internal."""
