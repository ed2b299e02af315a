"""The joints, equalities, frames and contacts of one env, as `Sim` hands them to a rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from warpenvs.compiler import Bool, Int, Matrix, Real, Vector
from warpenvs.physics.derived.contact_totals import ContactTotals, Sides
from warpenvs.physics.importer.common import describe
from warpenvs.physics.model.bodies import JointType
from warpenvs.physics.switching import relpose
from warpenvs.task.values import fitted

if TYPE_CHECKING:
    from warpenvs.task.sim import Sim

_ATTACHMENTS = (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD))
# A joint's entries in qpos and in qvel.
_JOINT_WIDTHS = {JointType.FREE: (7, 6), JointType.BALL: (4, 3), JointType.SLIDE: (1, 1), JointType.HINGE: (1, 1)}


class _Slice:
    """A part's own slice of one of the env's arrays."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, part: Any, owner: type) -> Vector:
        return getattr(part._sim, self._name)[part._places[self._name]]

    def __set__(self, part: Any, value: Any) -> None:
        values = self.__get__(part, type(part))
        values[...] = part._sim._arithmetic.lift(fitted(f"this {part._kind}'s {self._name}", value, values))


class JointView:
    """What `sim.joint` returns. Each attribute is a vector, even for one dof, and changing it changes the env.

    Attributes:
        qpos: The joint's position. It has 7 entries for a free joint, 4 for a ball and 1 for a hinge or a slide.
        qvel: The joint's velocity, with 6, 3 or 1 entries.
        qfrc_applied: The forces on its dofs, which last for one step.
    """

    __slots__ = ("_places", "_sim")
    _kind = "joint"
    qpos = _Slice()
    qvel = _Slice()
    qfrc_applied = _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        nq, nv = _JOINT_WIDTHS[JointType(sim.model.jnt_type[index])]
        qposadr, dofadr = int(sim.model.jnt_qposadr[index]), int(sim.model.jnt_dofadr[index])
        dofs = slice(dofadr, dofadr + nv)
        self._sim = sim
        self._places = {"qpos": slice(qposadr, qposadr + nq), "qvel": dofs, "qfrc_applied": dofs}


class EqualityView:
    """What `sim.equality` returns. A change lasts until the next one, or until a reset restores the model's value."""

    __slots__ = ("_index", "_sim")

    def __init__(self, sim: Sim, index: int) -> None:
        self._sim = sim
        self._index = index

    @property
    def active(self) -> Bool:
        """Whether the equality is on, as one bool that can be assigned."""
        return self._sim.eq_active[self._index]

    @active.setter
    def active(self, value: Any) -> None:
        self._sim.eq_active[self._index] = self._one_bool(value)

    def _one_bool(self, value: Any) -> Bool:
        return self._sim._arithmetic.lift(fitted("an equality's active", value, False), "b")

    def hold(self, active: Any) -> None:
        """Set `active`. If that turns a connect or a weld on, it takes hold of its bodies where they now are.

        Args:
            active: One bool, which may depend on the state.

        Raises:
            ValueError: If the equality is not a connect or a weld between two bodies.
        """
        sim = self._sim
        model = sim.model
        index = self._index
        if model.eq_type[index] not in _ATTACHMENTS or model.eq_objtype[index] != int(mujoco.mjtObj.mjOBJ_BODY):
            raise ValueError(
                f"only a connect or a weld between body1 and body2 can take hold, and "
                f"{describe(model, 'eq', index)} is none. Set its active instead."
            )
        active = self._one_bool(active)
        frames = [sim._readings().frame("body", int(ids[index])) for ids in (model.eq_obj1id, model.eq_obj2id)]
        relposes = sim._values["_eq_relpose"]
        takes_hold = np.logical_and(active, np.logical_not(self.active))
        relposes[index] = np.where(takes_hold, sim._arithmetic.lift(relpose(*frames), "f"), relposes[index])
        self.active = active


class PartView:
    """What `sim.site` and `sim.geom` return: a frame that is fixed to a body. All values are in the world's axes."""

    __slots__ = ("_index", "_kind", "_sim")

    def __init__(self, sim: Sim, kind: str, index: int) -> None:
        self._sim = sim
        self._kind = kind
        self._index = index

    def _frame(self) -> Any:
        return self._sim._readings().frame(self._kind, self._index)

    @property
    def xpos(self) -> Vector:
        """The (3,) position of the frame's origin, in m."""
        return self._sim._lent("xpos", self._frame().position)

    @property
    def xmat(self) -> Matrix:
        """The (3, 3) matrix whose columns are the frame's axes, so `v @ xmat` is a vector in those axes."""
        return self._sim._lent("xmat", self._frame().rotation)

    @property
    def xquat(self) -> Vector:
        """The (4,) orientation, as a quaternion (w, x, y, z)."""
        return self._sim._lent("xquat", self._frame().quaternion)

    @property
    def angvel(self) -> Vector:
        """The (3,) angular velocity, in rad/s."""
        return self._sim._lent("angvel", self._frame().velocity[0])

    @property
    def linvel(self) -> Vector:
        """The (3,) velocity of the frame's origin, in m/s."""
        return self._sim._lent("linvel", self._frame().velocity[1])

    @property
    def jacr(self) -> Matrix:
        """The (3, nv) Jacobian of the orientation, so that `jacr @ qvel` is `angvel`."""
        return self._sim._lent("jacr", self._frame().jacobian[0])

    @property
    def jacp(self) -> Matrix:
        """The (3, nv) Jacobian of the position, so that `jacp @ qvel` is `linvel`."""
        return self._sim._lent("jacp", self._frame().jacobian[1])


class BodyView(PartView):
    """What `sim.body` returns. It has all members of `PartView`, and changing these attributes changes the env.

    Attributes:
        xfrc_applied: The (6,) force and then torque on the body's centre of mass, in N and N m. They last for one step.
        mocap_pos: The (3,) position of a mocap body, in m. For another body it raises `ValueError`.
        mocap_quat: The (4,) orientation of a mocap body, likewise.
    """

    __slots__ = ("_places",)
    xfrc_applied = _Slice()
    mocap_pos = _Slice()
    mocap_quat = _Slice()

    def __init__(self, sim: Sim, index: int) -> None:
        super().__init__(sim, "body", index)
        self._places = _BodyPlaces(xfrc_applied=index)
        if (mocapid := int(sim.model.body_mocapid[index])) >= 0:
            self._places |= dict.fromkeys(("mocap_pos", "mocap_quat"), mocapid)

    @property
    def subtree_com(self) -> Vector:
        """The (3,) centre of mass of the body and all bodies below it, in m."""
        return self._sim._lent("subtree_com", self._sim._readings().field("subtree_com")[self._index])

    @property
    def contact_force(self) -> Vector:
        """The (3,) sum of the contact forces on the body, in N. A body that no joint moves raises `ValueError`."""
        model = self._sim.model
        if not model.body_dofnum[model.body_weldid[self._index]]:
            raise ValueError("a body that has no joints above it has no contact_force; read that of the other body")
        return self._sim._lent("contact_force", self._sim._readings().contact_force(self._index))


class _BodyPlaces(dict[str, int]):
    def __missing__(self, name: str) -> int:
        raise ValueError(f'only a body with mocap="true" has {name}')


class ContactView:
    """What `sim.contact` returns: totals over the contacts between two sets of geoms.

    After a step, they are the contacts of its last timestep. In `reset`, in `apply_action`, in a timestep's rule and in
    an episode's first observation, they are those of the current state.
    """

    __slots__ = ("_sides", "_sim")

    def __init__(self, sim: Sim, sides: Sides) -> None:
        self._sim = sim
        self._sides = sides

    def _totals(self, with_forces: bool = False) -> ContactTotals:
        return self._sim._readings().contacts(self._sides, with_forces)

    @property
    def count(self) -> Int:
        """The number of points of contact."""
        return self._sim._arithmetic.lift(self._totals().count)

    @property
    def found(self) -> Bool:
        """Whether there is any contact."""
        return self.count > 0

    @property
    def dist(self) -> Real:
        """The least of the contacts' distances, in m. It is negative where geoms overlap, and 0 without contacts."""
        return self._sim._lent("dist", self._totals().dist)

    @property
    def force(self) -> Vector:
        """The (3,) net force of the first side on the second, in N and in the world's axes.

        Forces between geoms that are in both sides cancel, so that of a robot on itself is zero.
        """
        return self._sim._lent("force", self._totals(True).force)

    @property
    def normal_force(self) -> Real:
        """The sum of how hard each point of contact presses along its normal, in N."""
        return self._sim._lent("normal_force", self._totals(True).normal_force)
