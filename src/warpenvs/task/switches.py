"""Finding the equalities that a task's rules switch. The others stay constants, which cost a kernel nothing."""

from warpenvs.compiler.trace.scalar import same
from warpenvs.physics.switching import RELPOSE_SIZE
from warpenvs.task.state import PhysicalState
from warpenvs.task.system import System


class NewSwitches(BaseException):
    """Ends a trace, which must be made again on `System.switching(ids)`. No `except Exception` in a rule stops it."""

    def __init__(self, ids: frozenset[int]) -> None:
        self.ids = ids


def require_switchable(system: System, state: PhysicalState) -> None:
    """Raise `NewSwitches` if the state has changed an equality that the system takes for a constant."""
    relposes = state.eq_relpose.reshape(-1, RELPOSE_SIZE)
    changed = {
        index
        for index, first in enumerate(system.initial.eq_active)
        if not same(state.eq_active[index], first) or not all(same(x, 0) for x in relposes[index])
    }
    if not changed <= system.switched:
        raise NewSwitches(system.switched | changed)
