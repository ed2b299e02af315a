"""MuJoCo's dynamics, written over traced values for one env. `forward.py` is the table of contents."""

from warpenvs.physics.simulation import Simulation
from warpenvs.physics.support import UnsupportedModel

__all__ = ["Simulation", "UnsupportedModel"]
