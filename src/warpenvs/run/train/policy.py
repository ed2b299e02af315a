"""A training run's policy, for rollouts, recordings and checks."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpenvs.envs.registry import is_stored_task
from warpenvs.envs.rendering import CAMERA_KEYWORDS
from warpenvs.run import load_policy
from warpenvs.run.train.checkpoint import Checkpoint
from warpenvs.run.train.training import torch_threads

_BLOCK = 64  # observations at a time


class TrainedPolicy:
    """Its likeliest actions, which are the same in a batch of any size."""

    def __init__(self, run: str, task: str) -> None:
        saved = Checkpoint.read(run)
        if not is_stored_task(task, saved.task):
            raise ValueError(f"the policy in {run} was trained on {saved.task}, not {task}")
        config = saved.config()
        self.keywords = {name: value for name, value in config.keywords.items() if name not in CAMERA_KEYWORDS}
        # Named by its weights, since a run may move, or be trained further, before a recording is resumed.
        weights = (saved.arrays[name].tobytes() for name in sorted(saved.arrays) if name.startswith("agent/"))
        self.name = f"trained/{hashlib.sha256(b''.join(weights)).hexdigest()}"
        self._run = run
        self._act = load_policy(run)

    def __call__(self, observations: NDArray[Any]) -> NDArray[Any]:
        # torch rounds differently in products of other shapes, and a robot's motion would magnify that.
        count = len(observations)
        blocks = np.pad(observations, ((0, -count % _BLOCK), (0, 0))).reshape(-1, _BLOCK, observations.shape[1])
        try:
            with torch_threads(1):
                return np.concatenate([self._act(block) for block in blocks])[:count]
        except (RuntimeError, ValueError) as error:
            wrong = f"observations of {observations.shape[1]} numbers"
            raise ValueError(f"the policy in {self._run} cannot act on {wrong}: {error}") from None
