"""MuJoCo's noslip pass: after the solver, friction is solved again without its softness, and all else is left as it is.

sweeps: the pass.      blocks: the best friction of one contact.      paths: how a contact moves the dofs.
islands: when to stop.
"""

from warpenvs.physics.constraint.noslip.sweeps import Sweeps

__all__ = ["Sweeps"]
