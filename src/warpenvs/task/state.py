"""The state of one env, as a value. Its numbers are traced in a kernel, and NumPy's outside one."""

from dataclasses import dataclass, field
from typing import Any

from warpenvs.compiler import Bool, Int, Matrix, Vector, zeros
from warpenvs.task.parameters import Settings

MAX_STATE = 1e10  # beyond it an env has diverged, as in MuJoCo


@dataclass(frozen=True)
class PhysicalState:
    """What a system steps. An array that it has no use for is empty."""

    qpos: Vector
    qvel: Vector
    warm_start: Vector = field(default_factory=lambda: zeros(0))  # the solver's; zero when an episode starts
    act: Vector = field(default_factory=lambda: zeros(0))
    ctrl: Vector = field(default_factory=lambda: zeros(0))
    mocap: Vector = field(default_factory=lambda: zeros(0))  # a position and a quaternion for each mocap body
    bodies: Vector = field(default_factory=lambda: zeros(0))  # what each slot of a scene holds
    eq_active: Vector = field(default_factory=lambda: zeros(0))  # bools
    eq_relpose: Vector = field(default_factory=lambda: zeros(0))  # a `relpose` for each equality


@dataclass(frozen=True)
class AppliedForces:
    """They last for one step, so they are no part of the state."""

    qfrc_applied: Vector  # (nv,)
    xfrc_applied: Matrix  # (nbody, 6)


@dataclass(frozen=True)
class EpisodeStatus:
    """The env's bookkeeping. Snapshots hold these in this order."""

    steps: Int = 0  # against the time limit; a trainer may move it, to spread the ends of episodes
    ended: Bool = False  # at the last step
    has_terminated: Bool = False  # at any step, which a later one only sees without autoreset
    diverged: Bool = False


@dataclass(frozen=True)
class EnvState:
    physics: PhysicalState
    vars: dict[str, Any]  # the task's, each a number or an array, in the order of their names
    steps: Int = 0  # since the episode began
    episode: EpisodeStatus = EpisodeStatus()
    parameters: Settings = field(default_factory=dict)  # where they are not as the system has them
