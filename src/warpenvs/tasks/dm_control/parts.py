"""Starts and readings that several domains have."""

from collections.abc import Callable, Iterable
from typing import Any

import mujoco
import numpy as np

from warpenvs import Rng, Sim

_FREE, _HINGE = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_HINGE)
_TRIES = 10_000


def unit(vector: Any) -> Any:
    return vector / np.linalg.norm(vector)


def joint_ranges(model: mujoco.MjModel) -> Any:
    """A whole turn for those without limits."""
    return np.where(model.jnt_limited[:, None], model.jnt_range, (-np.pi, np.pi))


def scatter_joints(sim: Sim, rng: Rng) -> None:
    """Each hinge and limited slide goes anywhere in its range, and a free joint takes four draws for its turn."""
    model = sim.model
    ranges: dict[int, Any] = {}
    turns = []
    for joint, (start, ends) in enumerate(zip(model.jnt_qposadr, joint_ranges(model), strict=True)):
        if model.jnt_type[joint] == _FREE:
            turns.append(slice(start + 3, start + 7))
            ranges |= dict.fromkeys(range(start + 3, start + 7), (0.0, 1.0))
        elif model.jnt_limited[joint] or model.jnt_type[joint] == _HINGE:
            ranges[start] = ends
    sim.qpos[list(ranges)] = rng.uniform(*np.transpose(list(ranges.values())))
    for turn in turns:
        sim.qpos[turn] = unit(sim.qpos[turn])


def until_clear(sim: Sim, draw: Callable[[], None], undo: bool = True) -> None:
    """Draw again while anything touches."""
    sim.redraw_until(draw, lambda: ~sim.contact(sim.subtree(0)).found, _TRIES, undo=undo)


def heading(angle: Any) -> Any:
    """The quaternion of a turn about z."""
    return np.hstack([np.cos(angle / 2), 0.0, 0.0, np.sin(angle / 2)])


def sensors(sim: Sim, names: Iterable[str | int]) -> Any:
    return np.hstack([sim.sensor(name) for name in names])


def hinges(sim: Sim) -> tuple[Any, Any]:
    """Their angles, and their speeds."""
    model = sim.model
    chosen = model.jnt_type == _HINGE
    return sim.qpos[model.jnt_qposadr[chosen]], sim.qvel[model.jnt_dofadr[chosen]]


def distance(first: Any, second: Any, axes: int = 3) -> Any:
    """Between two bodies, sites or geoms. With two axes, as seen from above."""
    return np.linalg.norm((first.xpos - second.xpos)[:axes])
