"""Wrappers for warpenvs' vector envs that stay on the device, and are right in all three autoreset modes."""

from warpenvs.adapters.episodes import EpisodeStatistics
from warpenvs.adapters.normalize import NormalizeObservation, NormalizeReward

__all__ = ["EpisodeStatistics", "NormalizeObservation", "NormalizeReward"]
