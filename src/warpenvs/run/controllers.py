"""Controllers that solve a few tasks at their default keywords. Each maps a batch of observations to actions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = NDArray[Any]


def cartpole(observations: Batch) -> Batch:
    """Push toward where the pole is falling, and lean a little toward the middle."""
    return (observations @ [0.1, 0.25, 3.0, 0.8] > 0).astype(np.int64)


def pendulum(observations: Batch) -> Batch:
    """Pump the rod's energy to that of rest at the top, and catch it there."""
    cosine, sine, velocity = observations.T
    lacking = 15 * (1 - cosine) - velocity**2 / 2
    pump = lacking * np.where(velocity < 0, -1.0, 1.0)
    hold = -10 * np.arctan2(sine, cosine) - 2 * velocity
    return np.clip(np.where(cosine > 0.85, hold, pump), -2, 2)[:, None].astype(np.float32)


def reacher(observations: Batch) -> Batch:
    """A spring and a damper on each joint, toward the nearer of the two poses that reach the target."""
    upper = 0.1
    fore = 0.11
    elbow_limit = 3.0
    angles = np.arctan2(observations[:, 2:4], observations[:, :2])
    x, y = observations[:, 4:6].T
    bend = np.arccos(np.clip((x**2 + y**2 - upper**2 - fore**2) / (2 * upper * fore), np.cos(elbow_limit), 1))
    elbows = np.stack([bend, -bend])
    shoulders = np.arctan2(y, x) - np.arctan2(fore * np.sin(elbows), upper + fore * np.cos(elbows))
    errors = np.stack([(shoulders - angles[:, 0] + np.pi) % (2 * np.pi) - np.pi, elbows - angles[:, 1]], axis=-1)
    nearer = np.take_along_axis(errors, (errors**2).sum(-1, keepdims=True).argmin(0, keepdims=True), axis=0)[0]
    return np.clip(0.28 * nearer - 0.05 * observations[:, 6:8], -1, 1).astype(np.float32)


CONTROLLERS = {"CartPole-v1": cartpole, "Pendulum-v1": pendulum, "Reacher-v5": reacher}
