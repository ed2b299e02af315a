"""MuJoCo's noslip, which takes the softness out of friction.

sweeps: its usual form, a pass after the solver.      blocks, paths: one contact's best friction, and what that moves.
shifts: its primal form, a loop around the solver.      islands: when either stops.
"""

from warpenvs.physics.constraint.noslip.islands import Islands
from warpenvs.physics.constraint.noslip.shifts import Shifts
from warpenvs.physics.constraint.noslip.sweeps import Sweeps

__all__ = ["Islands", "Shifts", "Sweeps"]
