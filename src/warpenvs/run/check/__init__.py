"""Whether a model file can be simulated, and how closely and how fast, with MuJoCo as the reference.

steps: error and speed, a few timesteps at a time.      trials, placing: resting, dropping and pushing the free bodies.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from warpenvs.checks import checked_count
from warpenvs.physics.importer import problems
from warpenvs.physics.importer.pairs import candidates
from warpenvs.physics.importer.reading import caught_warnings, read_model_file
from warpenvs.physics.importer.sensors import unreadable_sensors
from warpenvs.physics.importer.support import too_large, unsupported_features
from warpenvs.run.check.steps import Comparison, compare
from warpenvs.run.check.trials import Trial, try_free_bodies


@dataclass(frozen=True)
class Report:
    model: str
    dofs: int
    geoms: int
    unsupported: list[str]
    unreadable_sensors: list[str]  # these stop only `sensordata`
    comparison: Comparison | None = None  # None if nothing was stepped
    trials: list[Trial] | None = None  # likewise


def check_features(path: str | os.PathLike[str], package_dir: str | None = None) -> Report:
    """List what is unsupported in an MJCF or URDF file. Nothing is stepped or compiled."""
    return _features(path, read_model_file(path, package_dir=package_dir))


def check(
    path: str | os.PathLike[str],
    states: int = 1000,
    substeps: int = 1,
    on_progress: Callable[[str], None] = lambda doing: None,
    full_range: bool = False,
    package_dir: str | None = None,
) -> Report:
    """As `check_features`. If all is supported, compare `substeps` timesteps with MuJoCo's, and try the free bodies."""
    checked_count(states, "states", 1, 1_000_000)
    checked_count(substeps, "substeps", 1, 10_000)
    model = read_model_file(path, package_dir=package_dir)
    report = _features(path, model)
    if report.unsupported:
        return report
    with caught_warnings():
        comparison = compare(model, states, substeps, full_range, on_progress)
        on_progress("resting, dropping and pushing")
        return replace(report, comparison=comparison, trials=try_free_bodies(model))


def _features(path: str | os.PathLike[str], model: mujoco.MjModel) -> Report:
    return Report(os.fspath(path), model.nv, model.ngeom, _unsupported(model), unreadable_sensors(model))


def _unsupported(model: mujoco.MjModel) -> list[str]:
    """`problems` stops at a model's size, which would hide the rest until the model was cut down."""
    if too_large(model):  # its pairs may be too many to list, so each geom that collides stands for its own
        colliding = np.r_[
            np.flatnonzero(model.geom_contype | model.geom_conaffinity), model.pair_geom1, model.pair_geom2
        ]
        pairs = np.c_[colliding, colliding]
    else:
        pairs = candidates(model)
    return list(dict.fromkeys(problems(model) + unsupported_features(model, pairs)))
