"""Scripted rollouts and the trajectories that they save; training, and the policies that it makes."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from warpenvs.run.config import RolloutConfig, load_config
from warpenvs.run.rollouts.minari_export import export_minari
from warpenvs.run.rollouts.runner import rollout
from warpenvs.run.rollouts.trajectories import load_episodes

__all__ = ["RolloutConfig", "export_minari", "load_config", "load_episodes", "load_policy", "rollout"]


def load_policy(run: str | PathLike[str], device: str = "cpu") -> Callable[[Any], Any]:
    """Load a training run's policy, as a function from raw observations to its likeliest actions.

    If the run's task is not registered, this imports the module that the run names, and says so on stderr.

    Args:
        run: The folder that `warpenvs train` wrote, or its checkpoint file.
        device: The device on which the policy computes.

    Returns:
        A function that takes one observation or a batch, in NumPy or torch, and answers in the same library. An
        observation is a vector, or a dict with the groups that the actor reads.
    """
    from warpenvs.run.train.evaluation import saved_policy  # rollouts need not wait for torch to load

    return saved_policy(run, device)
