"""What steps a task: its physics, the parameters of that, and how it is drawn. A system knows no rules."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import NDArray

from warpenvs.compiler import FLOAT64, Array, Bool, DType, Int, Matrix, Real, Vector, zeros
from warpenvs.compiler.runtime.buffers import Buffers
from warpenvs.physics.adjustable import Parameter
from warpenvs.physics.derived.contact_totals import ContactTotals, Sides
from warpenvs.render.camera import Camera
from warpenvs.render.view import Orbit
from warpenvs.task.parameters import Settings
from warpenvs.task.state import AppliedForces, PhysicalState

MOTION = ("qpos", "qvel", "act")  # the arrays that a step moves


@dataclass(frozen=True)
class Advance:
    """What a system's step gives."""

    state: PhysicalState
    solved: Any = None  # what its last timestep left for `System.readings`, in the system's own form
    contact_overflow: Bool = False


class Controller(ABC):
    """Decides the controls, mocap poses and applied forces of each timestep anew."""

    @abstractmethod
    def inputs(self, timestep: Int, state: PhysicalState) -> tuple[PhysicalState, AppliedForces]:
        """For the timestep that starts from this state's `MOTION`."""

    @abstractmethod
    def last_inputs(self) -> tuple[PhysicalState, AppliedForces]:
        """Those of the last timestep, but for the `MOTION`. It is called once, after them all."""


class Readings(ABC):
    """What follows from one state of a model. Parts are given by id, and all is in the world's axes."""

    @abstractmethod
    def frame(self, kind: str, index: int) -> Any:
        """Of a "body", "site" or "geom": `position`, `rotation`, `quaternion`, `velocity` and `jacobian`.

        The last two are angular, then linear.
        """

    @abstractmethod
    def field(self, name: str) -> Any:
        """One of `MjData`'s arrays that positions, velocities and controls decide."""

    @abstractmethod
    def forces(self, name: str) -> Any:
        """One of those that need the solver."""

    @abstractmethod
    def sensor(self, index: int) -> Vector: ...

    @abstractmethod
    def contact_force(self, body: int) -> Vector: ...

    @abstractmethod
    def terrain_height(self, geom: int, offset: Vector, axes: Matrix) -> Real:
        """Of a level height field with these 2x2 axes, at an x and a y from its middle; past its edge, of the edge."""

    @abstractmethod
    def contacts(self, sides: Sides, with_forces: bool) -> ContactTotals:
        """Those of the last timestep, if one has been taken. Without forces, the totals of those mean nothing."""

    @abstractmethod
    def ray_distances(self, origins: Matrix, directions: Matrix, geoms: Collection[int]) -> Vector:
        """To the nearest of these visible geoms, in multiples of each direction, or -1."""


class System(ABC):
    dt: float  # s, per step
    initial: PhysicalState  # the constant state that a reset starts from
    lanes: int | None = None  # the CPU's SIMD width; None for the widest

    switched: frozenset[int] = frozenset()  # the equalities that are state; the others are as in `initial`

    # A system that has a model has `readings` and a `camera`. One that has none has a `painter`.
    mj_model: mujoco.MjModel | None = None
    orbit = Orbit()  # the free camera
    painted: tuple[str, ...] = ()  # the arrays of the state that its painter takes, by name

    # If the reference has a `state`: for each of its entries, the place in qpos followed by qvel.
    state_order: tuple[int, ...] = ()

    @abstractmethod
    def step(self, state: PhysicalState, forces: AppliedForces) -> Advance:
        """Advance by `dt`."""

    def step_under(self, state: PhysicalState, forces: AppliedForces, controller: Controller) -> Advance:
        raise NotImplementedError

    def settle(
        self, state: PhysicalState, forces: AppliedForces, timesteps: int, controller: Controller | None
    ) -> Advance:
        """Advance by that many timesteps. If that diverges, the result is not finite, or out of range."""
        raise NotImplementedError

    def can_touch(self, sides: Sides) -> bool:
        """Whether a geom of one side ever collides with one of the other."""
        raise NotImplementedError

    def readings(self, state: PhysicalState, forces: AppliedForces, solved: Any) -> Readings:
        """`solved` is None unless a step has just been taken."""
        raise NotImplementedError

    def require_gradients(self) -> None:  # noqa: B027
        """Raise `ValueError` if its steps have none."""

    def precision(self) -> DType:
        """Of the floats that nothing else decides."""
        return FLOAT64

    def identity(self) -> Hashable:
        """Equal for systems that trace alike, given equal keywords."""
        return None

    def signature(self) -> dict[str, list[float]]:
        """Numbers that tell this model from others. Snapshots store them, so a name keeps its meaning."""
        return {}

    def tables(self) -> dict[str, NDArray[Any]]:
        """What the kernel may look up at run time, by name. All envs share these."""
        return {}

    def attributes(self) -> dict[str, Any]:
        """What scripts can read from the env."""
        return {}

    def parameters(self) -> dict[str, Parameter]:
        return {}

    @cached_property
    def parameter_values(self) -> dict[str, Vector]:
        return {name: each.nominal for name, each in self.parameters().items()}

    def constant_count(self, names: Collection[str]) -> int:
        return 0

    def constants(self, values: Mapping[str, Vector]) -> Vector:
        """What is worth working out once for an env's parameters, and not at every step."""
        return zeros(0)

    def with_parameters(self, values: Mapping[str, Vector], constants: Vector) -> Self:
        """A copy with one env's traced values, each a vector, in place of the nominal ones."""
        changed = copy.copy(self)
        changed.parameter_values = self.parameter_values | dict(values)
        return changed

    def looking_up(self, arrays: Mapping[str, Array[Real]]) -> Self:
        """One that reads these of its parameters by a traced index, where it would otherwise copy them whole."""
        return self

    def with_settings(self, settings: Settings) -> Self:
        """With all that a task's rules have set, over the values that this has."""
        if settings:
            raise ValueError("only a task on a model file can set parameters")
        return self

    def with_meshes(self, lists: Mapping[int, tuple[int, ...]]) -> Self:
        """A copy in which each of these bodies may have any mesh of its list."""
        raise NotImplementedError

    def switching(self, switched: frozenset[int]) -> Self:
        """A copy in which these equalities are state."""
        changed = copy.copy(self)
        changed.switched = switched
        return changed

    @property
    def render_fps(self) -> int:
        return max(round(1 / self.dt), 1)

    def camera(self, *arguments: Any) -> Camera:
        """The arguments are those of `Camera`, after the model."""
        raise NotImplementedError

    def painter(self, task_name: str, buffers: Buffers, threads: int | None) -> Callable[..., NDArray[np.uint8]]:
        """A function from one env's `painted` arrays to its frame."""
        raise NotImplementedError
