"""Wrappers for warpenvs' vector envs that stay on the device, and are right in all three autoreset modes.

The modules `sb3`, `cleanrl` and `rsl_rl` each have a `make_vec_env` for that trainer. They are not imported here, since
the trainers are optional.
"""

from warpenvs.adapters.episodes import EpisodeStatistics
from warpenvs.adapters.normalize import NormalizeObservation, NormalizeReward

__all__ = ["EpisodeStatistics", "NormalizeObservation", "NormalizeReward"]
