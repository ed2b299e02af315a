"""Sensors."""

from dataclasses import dataclass

from warpenvs.compiler import Vector
from warpenvs.geometry.spatial import Pose


@dataclass(frozen=True)
class Sensor:
    """As `MjModel` has it. A frame is the body that carries it, its pose there, and that pose's quaternion."""

    label: str  # for messages
    type: str  # the name of its `mjtSensor`, without the prefix
    target: int
    frame: tuple[int, Pose, Vector] | None
    reference: tuple[int, Pose, Vector] | None
    size: int
    cutoff: float  # 0 for none
    needs_forces: bool
    refusal: str  # why it cannot be read, if so
