"""MuJoCo's dynamics, written over traced values for one env. `forward.py` is the table of contents."""

from warpenvs.physics.derived.queries import Contacts
from warpenvs.physics.importer.support import UnsupportedModel
from warpenvs.physics.rollouts import Rollouts, rollout
from warpenvs.physics.simulation import Simulation

__all__ = ["Contacts", "Rollouts", "Simulation", "UnsupportedModel", "rollout"]
