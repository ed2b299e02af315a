"""Scripted rollouts, their configs, and the trajectories that they save."""

from warpenvs.run.config import RolloutConfig, load_config
from warpenvs.run.minari_export import export_minari
from warpenvs.run.runner import rollout
from warpenvs.run.trajectories import load_episodes

__all__ = ["RolloutConfig", "export_minari", "load_config", "load_episodes", "rollout"]
